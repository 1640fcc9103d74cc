import pytest

from dqgate.formats.projection import Undecodable, check_text


@pytest.mark.parametrize("piece", range(4, 9))
def test_text_is_checked_in_pieces_that_may_split_a_character(monkeypatch, piece):
    monkeypatch.setattr("dqgate.formats.projection._PIECE_BYTES", piece)
    text = "a😀é€😀".encode()
    check_text(text)
    for damaged, offset in [(text[:-1], 10), (text + b"\xff", 14), (text[:8] + text[9:], 7)]:
        with pytest.raises(Undecodable, match=rf"\(byte {offset}\)"):
            check_text(damaged)
