"""Measures the depth and the number of values of JSON text, without parsing it."""

from array import array
from collections.abc import Iterator
from itertools import accumulate

_CHUNK = 1 << 16
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


def nests_deeper_than(payload: bytes, levels: int) -> bool:
    # This counts the opening brackets. Unlike `count`, `replace` searches with memchr.
    size = len(payload)
    if size <= _CHUNK and size - len(payload.replace(b"{", b"").replace(b"[", b"")) <= levels:
        return False
    depth = 0
    for brackets in _outside_strings(payload, b"[]{}"):
        steps = array("b", brackets.translate(_DEPTH_STEPS))
        if max(accumulate(steps, initial=depth)) > levels:
            return True
        depth += sum(steps)
    return False


def count_values(payload: bytes) -> int:
    """Count commas and opening brackets, since one precedes each value but the outermost."""
    return sum(map(len, _outside_strings(payload, b",[{")))


def _outside_strings(payload: bytes, delimiters: bytes) -> Iterator[bytes]:
    """Yield the delimiters that are outside strings, a chunk at a time to bound the copies."""
    others = bytes(range(256)).translate(None, delimiters + b'"')
    in_string, open_escape = 0, b""
    for start in range(0, len(payload), _CHUNK):
        chunk = open_escape + payload[start : start + _CHUNK]
        unescaped = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
        open_escape = b"\\" if unescaped.endswith(b"\\") else b""
        pieces = unescaped.translate(None, others).replace(b'""', b"").split(b'"')
        yield b"".join(pieces[in_string::2])
        in_string = (in_string + len(pieces) - 1) % 2
