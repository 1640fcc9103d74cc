"""Reads and writes the records inside a batch: the only loops that touch every record's bytes.

Any difference between this reader and the broker's would be a way around the rules. That rules
out aiokafka's, which reads the attributes byte as a varint, and bounds no count of headers.

Where a C compiler is at hand, the build compiles this file with the types in records.pxd. Keep it
to plain loops over integers, and check every index first: the compiled form doesn't.
"""

from collections.abc import Iterable, Sequence

from dqgate.plugin import Record
from dqgate.protocol.wire import Malformed

_MAX_HEADERS = 1_000_000
"""In a batch. A header costs two bytes on the wire and fifty times that in memory."""
_FARTHEST_TIMESTAMP = 1 << 61
"""So that no sum or difference of timestamps leaves 64 bits."""


class WireRecord:
    __slots__ = ("headers", "key", "timestamp", "value")

    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]
    timestamp: int


class _Cursor:
    __slots__ = ("data", "end", "position")

    def __init__(self, data: bytes, position: int) -> None:
        self.data = data
        self.position = position
        self.end = len(data)

    def varint(self, longest: int) -> int:
        """A zigzag integer of at most `longest` bytes."""
        raw = 0
        for place in range(longest):
            if self.position >= self.end:
                break
            byte = self.data[self.position]
            self.position += 1
            if place == 9 and byte > 1:
                break
            raw |= (byte & 0x7F) << (7 * place)
            if byte < 0x80:
                half = raw >> 1
                return -half - 1 if raw & 1 else half
        raise Malformed("a record has a varint that is cut off or too long")

    def blob(self) -> bytes | None:
        size = self.varint(5)
        if size < 0:
            return None
        start = self.position
        if size > self.end - start:
            raise Malformed("a key, value or header runs past the end of its batch")
        self.position += size
        return self.data[start : start + size]


def read_records(data: bytes, start: int, count: int, base_timestamp: int) -> list[WireRecord]:
    """Exactly `count` records, which must fill `data` from `start` to its end."""
    cursor = _Cursor(data, start)
    records = []
    headers_left, farthest = _MAX_HEADERS, _FARTHEST_TIMESTAMP
    for _ in range(count):
        size = cursor.varint(5)
        begin = cursor.position
        cursor.position += 1  # attributes, unused
        record = WireRecord.__new__(WireRecord)
        delta = cursor.varint(10)
        if not (-farthest < delta < farthest and -farthest < base_timestamp < farthest):
            raise Malformed("a record's timestamp is out of range")
        record.timestamp = base_timestamp + delta
        cursor.varint(5)  # offset delta
        record.key = cursor.blob()
        record.value = cursor.blob()
        header_count = cursor.varint(5)
        if not 0 <= header_count <= headers_left:
            raise Malformed(f"a header count is negative, or passes {_MAX_HEADERS} in one batch")
        headers_left -= header_count
        record.headers = _read_headers(cursor, header_count) if header_count else ()
        if cursor.position - begin != size:
            raise Malformed("a record's length doesn't match its content")
        records.append(record)
    if cursor.position != cursor.end:
        raise Malformed("bytes follow the last record of a batch")
    return records


def _read_headers(cursor: _Cursor, count: int) -> list[tuple[str, bytes | None]]:
    headers = []
    for _ in range(count):
        name = cursor.blob()
        if name is None:
            raise Malformed("a header has a null name")
        headers.append((name.decode("utf-8", "surrogateescape"), cursor.blob()))
    return headers


def write_records(records: Iterable[Record], base_timestamp: int) -> bytes:
    """The records, numbered from zero."""
    out = bytearray()
    for offset, record in enumerate(records):
        delta = record.timestamp - base_timestamp
        key, value, headers = record.key, record.value, record.headers
        tail = _write_headers(headers) if headers else b"\x00"
        size = _varint_size(delta) + _varint_size(offset) + _blob_size(key) + _blob_size(value)
        _put_varint(out, 1 + size + len(tail))
        out.append(0)  # attributes
        _put_varint(out, delta)
        _put_varint(out, offset)
        _put_blob(out, key)
        _put_blob(out, value)
        out += tail
    return bytes(out)


def _write_headers(headers: Sequence[tuple[str, bytes | None]]) -> bytes:
    out = bytearray()
    _put_varint(out, len(headers))
    for name, content in headers:
        _put_blob(out, name.encode("utf-8", "surrogateescape"))
        _put_blob(out, content)
    return bytes(out)


def _zigzag(value: int) -> int:
    raw = -(value + 1) if value < 0 else value
    return raw << 1 | (value < 0)


def _varint_size(value: int) -> int:
    raw, size = _zigzag(value), 1
    while raw > 0x7F:
        raw >>= 7
        size += 1
    return size


def _blob_size(data: bytes | None) -> int:
    return 1 if data is None else _varint_size(len(data)) + len(data)


def _put_varint(out: bytearray, value: int) -> None:
    raw = _zigzag(value)
    while raw > 0x7F:
        out.append(raw & 0x7F | 0x80)
        raw >>= 7
    out.append(raw)


def _put_blob(out: bytearray, data: bytes | None) -> None:
    if data is None:
        _put_varint(out, -1)
    else:
        _put_varint(out, len(data))
        out += data
