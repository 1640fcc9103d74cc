import json

import pytest

from dqgate.formats import json_structure
from dqgate.formats.json_structure import count_values, nests_deeper_than

TEXTS = ["[", '"[', "\\", '\\"[,', "\\\\", '""{', "", '\\\\\\"{[', "\n["]


@pytest.mark.parametrize("chunk", range(1, 12))
def test_an_escape_or_a_string_may_cross_chunks(monkeypatch, chunk):
    monkeypatch.setattr(json_structure, "_CHUNK", chunk)
    payload = json.dumps([{text: [text, text]} for text in TEXTS]).encode()
    assert count_values(payload) == 4 * len(TEXTS)
    assert (nests_deeper_than(payload, 2), nests_deeper_than(payload, 3)) == (True, False)
