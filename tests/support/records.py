"""Records for tests to send."""

from collections.abc import Sequence
from dataclasses import dataclass

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
"""In the order of their ids."""


@dataclass(frozen=True, slots=True)
class Message:
    value: bytes | None
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    partition: int = 0


def user(number: int, *, valid: bool = True) -> bytes:
    """A JSON value that passes `age > 18` or fails it, and that every codec can shrink."""
    return b'{"id":%d,"age":%d,"note":"%s"}' % (number, 30 if valid else 12, b"na" * 60)
