from importlib import resources
from pathlib import Path

import pytest

from tests.support.command import dqgate


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("sample", ["shop", "hello_with_pii"])
def test_a_sample_is_copied_whole_and_the_suggested_commands_pass(sample):
    result = dqgate("new", "--sample", sample)
    assert contents(Path(sample)) == contents(resources.files("dqgate") / "samples" / sample)
    suggested = [line.split()[1:] for line in result.out.splitlines()[1:]]
    assert [dqgate(*command).status for command in suggested] == [0, 0]


def test_it_writes_beside_other_files():
    Path("notes.txt").write_text("mine")
    assert dqgate("new", "--sample", "shop", ".").status == 0
    assert Path("pipeline.yml").is_file()
    assert Path("notes.txt").read_text() == "mine"


@pytest.mark.parametrize("obstacle", ["shop/policy.yml", "shop/records", "shop"])
def test_it_writes_nothing_when_anything_is_in_the_way(obstacle):
    Path(obstacle).parent.mkdir(exist_ok=True)
    Path(obstacle).write_text("mine")
    result = dqgate("new", "--sample", "shop")
    assert result.status == 2
    assert f"{obstacle} already exists" in result.err
    assert contents(Path()) == {Path(obstacle): b"mine"}


def test_an_unknown_sample_gets_a_suggestion():
    result = dqgate("new", "--sample", "hello")
    assert result.status == 2
    assert "did you mean 'hello_with_pii'" in result.err
