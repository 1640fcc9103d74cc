"""Files as people save them."""

import codecs

import pytest

from dqgate.config.documents import read_documents
from dqgate.plugin import ConfigError

EXPECTED = [{"name": "Zoë 👩‍🎨", "config": {"on": False, "n": 100}}]
TEXTS = {
    "a.json": '{\n  "name": "Zoë 👩‍🎨",\n\t"config": {"on": false, "n": 100}\n}\n',
    "a.yml": "name: Zoë 👩‍🎨\nconfig:\n  on: false\n  n: 100\n",
}
SAVINGS = {
    "UTF-8": str.encode,
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "two marks": lambda text: codecs.BOM_UTF8 + text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 BE": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "unmarked UTF-16": lambda text: text.encode("utf-16-le"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "  \n\n")).encode(),
    "no final newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_reads_the_same_however_it_is_saved(tmp_path, name, saving):
    (tmp_path / name).write_bytes(SAVINGS[saving](TEXTS[name]))
    assert read_documents(tmp_path / name) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '{"a": 1,\n}', "remove the comma after the last item"),
        ("a.json", '// note\n{"a": 1}', "line 1, column 1: not valid JSON: found a comment"),
        ("a.json", "```json\n{}\n```", "a Markdown fence"),
        ("a.json", "{“a”: 1}", "a curly quote"),
        ("a.json", "{'a': 1}", "a single quote"),
        ("a.json", '{"a":\u00a01}', "a no-break space"),
        ("a.json", r'{"a": "\d"}', "write a backslash twice"),
        ("a.json", '{"a": [1', "it ends too early"),
        ("a.json", '{"a": 1, "a": 2}', "the key 'a' is given twice"),
        ("a.json", '{\n"a": "é"}'.encode("cp1252"), "line 2 is not valid UTF-8"),
        ("a.json", b"PK\3\4\0\0", "holds NUL bytes"),
        ("a.yml", "```yaml\na: 1\n```", "a Markdown fence"),
        ("a.yml", "a:\u00a01\nb: 2", "line 1 holds a no-break space"),
        ("a.yml", "a:\n\tb: 1", "line 2, column 1: not valid YAML: found a tab"),
        ("a.yml", "a: 1\na: 2", 'found duplicate key "a"'),
        ("a.yml", "a: !!python/name:os.getcwd", "needs quotes"),
        ("a.yml", "a: 2024-13-45", "an impossible date"),
    ],
)
def test_a_malformed_file_gets_its_cause(tmp_path, name, content, cause):
    file = tmp_path / name
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(ConfigError) as error:
        read_documents(file)
    assert str(error.value).startswith(f"{file}: ")
    assert cause in str(error.value)
