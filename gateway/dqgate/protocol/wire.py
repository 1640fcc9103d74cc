# cython: boundscheck=False
"""Kafka's primitive types, in their classic and their flexible (KIP-482) encodings.

Where a C compiler is at hand, the build compiles this file with the types in wire.pxd. `Reader`
must `skip` to a byte before it reads it: the compiled form checks no index.
"""

import struct
from collections.abc import Iterable, Mapping
from typing import Any

Bytes = bytes | memoryview

INT16 = struct.Struct(">h")
INT32 = struct.Struct(">i")
INT64 = struct.Struct(">q")

_MAX_TAGS = 64
"""Kafka's own messages have at most a handful of tagged fields."""


class Malformed(Exception):
    """Bytes that break the protocol. The message quotes none of them."""


class LimitExceeded(Exception):
    """Input beyond a configured limit."""

    def __init__(self, limit: str, message: str) -> None:
        super().__init__(f"{message} (the setting is limits.{limit})")
        self.limit = limit


class Reader:
    """A cursor over one frame."""

    __slots__ = ("data", "flexible", "position")

    def __init__(self, data: bytes, position: int = 0, flexible: bool = False) -> None:
        self.data = data
        self.position = position
        self.flexible = flexible

    def skip(self, size: int) -> int:
        """Move past `size` bytes, and return where they start."""
        start = self.position
        if size < 0 or start + size > len(self.data):
            raise Malformed("a field runs past the end of its frame")
        self.position = start + size
        return start

    def unpack(self, layout: struct.Struct) -> tuple[Any, ...]:
        return layout.unpack_from(self.data, self.skip(layout.size))

    def int16(self) -> int:
        at = self.skip(2)
        return ((self.data[at] ^ 0x80) - 0x80) * 0x100 + self.data[at + 1]

    def int32(self) -> int:
        return self.int16() * 0x10000 + (self.int16() & 0xFFFF)

    def uvarint(self) -> int:
        value = shift = 0
        while shift < 35:
            byte = self.data[self.skip(1)]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
            shift += 7
        raise Malformed("a varint is longer than five bytes")

    def length(self) -> int:
        """The length of an array or of bytes. Null is negative."""
        length = self.uvarint() - 1 if self.flexible else self.int32()
        if length > len(self.data) - self.position:
            raise Malformed("a length is larger than the rest of its frame")
        return length

    def string(self) -> str | None:
        size = self.uvarint() - 1 if self.flexible else self.int16()
        if size < 0:
            return None
        start = self.skip(size)
        return self.data[start : self.position].decode("utf-8", "surrogateescape")

    def uuid(self) -> bytes:
        start = self.skip(16)
        return self.data[start : self.position]

    def blob(self) -> memoryview | None:
        size = self.length()
        if size < 0:
            return None
        start = self.skip(size)
        return memoryview(self.data)[start : start + size]

    def tags(self) -> dict[int, bytes]:
        """The tagged fields that end a structure; none in a classic version."""
        if not self.flexible or not (count := self.uvarint()):
            return {}
        if count > _MAX_TAGS:
            raise Malformed(f"a structure declares {count} tagged fields")
        tags = {}
        for _ in range(count):
            tag = self.uvarint()
            start = self.skip(self.uvarint())
            tags[tag] = self.data[start : self.position]
        return tags


def uvarint(value: int) -> bytes:
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def length(size: int, flexible: bool) -> bytes:
    return uvarint(size + 1) if flexible else INT32.pack(size)


def string(text: str | None, flexible: bool) -> bytes:
    if text is None:
        return b"\x00" if flexible else b"\xff\xff"
    data = text.encode(errors="surrogateescape")
    return (uvarint(len(data) + 1) if flexible else INT16.pack(len(data))) + data


def tags(fields: Mapping[int, bytes], flexible: bool = True) -> bytes:
    if not flexible:
        return b""
    return uvarint(len(fields)) + b"".join(
        uvarint(tag) + uvarint(len(data)) + data for tag, data in sorted(fields.items())
    )


def frame(parts: Iterable[Bytes]) -> bytes:
    """The parts, prefixed with their total size."""
    parts = list(parts)
    return b"".join([INT32.pack(sum(map(len, parts))), *parts])


Edit = tuple[int, int, bytes]
"""Where a span starts and ends, and what replaces it."""


def splice(data: bytes, edits: Iterable[Edit], start: int = 0) -> list[Bytes]:
    """The parts of `data` from `start` on, with the edits applied. Edits must be in order."""
    view = memoryview(data)
    parts: list[Bytes] = []
    for begin, end, replacement in edits:
        parts += (view[start:begin], replacement)
        start = end
    parts.append(view[start:])
    return parts
