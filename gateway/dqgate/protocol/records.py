# cython: boundscheck=False
"""Reads and writes the records inside a batch: the only loops that touch every record's bytes.

Any difference between this reader and the broker's would be a way around the rules. That rules
out aiokafka's, which reads the attributes byte as a varint, and bounds no count of headers.

Where a C compiler is at hand, the build compiles this file with the types in records.pxd. Keep it
to plain loops over integers, and check every index first: the compiled form doesn't.
"""

from array import array
from collections.abc import Iterable, Sequence
from typing import Any

from dqgate.plugin import Record
from dqgate.protocol.wire import Malformed

_MAX_HEADERS = 1_000_000
"""The limit per batch. A header costs two bytes on the wire and fifty times that in memory."""
_MAX_TIMESTAMP = 1 << 61
"""This bound keeps every sum and difference of timestamps within 64 bits."""
_SMALLEST_RECORD_BYTES = 7
"""A count is checked against this first, because the index takes 32 bytes for each record."""
_SPAN = 4
_ITERATION_CHUNK = 64
_KEPT_VARINTS = 1024

_Headers = Sequence[tuple[str, bytes | None]]


class WireRecord:
    """The gateway's own `Record`. It is several times quicker to make than a `NewRecord`."""

    __slots__ = ("headers", "key", "timestamp", "value")

    def __init__(
        self, key: bytes | None, value: bytes | None, headers: _Headers, timestamp: int
    ) -> None:
        self.key = key
        self.value = value
        self.headers = headers
        self.timestamp = timestamp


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

    def skip_blob(self) -> int:
        """Returns its size, which is negative for null."""
        size = self.varint(5)
        if size > self.end - self.position:
            raise Malformed("a key, value or header runs past the end of its batch")
        if size > 0:
            self.position += size
        return size

    def blob(self) -> bytes | None:
        size = self.skip_blob()
        return None if size < 0 else self.data[self.position - size : self.position]


class Records:
    """A batch's records, all validated up front. Each becomes an object only when it is accessed.

    `data` must hold exactly `count` records, with no bytes left over.
    """

    __slots__ = ("_base_timestamp", "_count", "data", "header_count", "indexes", "spans")

    def __init__(self, data: bytes, count: int, base_timestamp: int) -> None:
        if not 0 <= count <= len(data) // _SMALLEST_RECORD_BYTES:
            raise Malformed("a batch has fewer records than it declares")
        if not -_MAX_TIMESTAMP < base_timestamp < _MAX_TIMESTAMP:
            raise Malformed("a record's timestamp is out of range")
        self.data = data
        self._count = count
        self.header_count = 0
        self.indexes: Sequence[int] = range(count)
        """Each record's index in the whole batch."""
        self.spans = array("q", bytes(8 * _SPAN * count + 8))
        """Four numbers per record: its start, its value's end, its value's size and its size."""
        self._base_timestamp = base_timestamp
        cursor = _Cursor(data, 0)
        for index in range(self._count):
            self._index_record(cursor, _SPAN * index)
        if cursor.position != cursor.end:
            raise Malformed("bytes follow the last record of a batch")

    def _index_record(self, cursor: _Cursor, slot: int) -> None:
        size = self.spans[slot + 3] = cursor.varint(5)
        begin = self.spans[slot] = cursor.position
        cursor.position += 1  # attributes, unused
        delta = cursor.varint(10)
        if not -_MAX_TIMESTAMP < delta < _MAX_TIMESTAMP:
            raise Malformed("a record's timestamp is out of range")
        cursor.varint(5)  # offset delta
        cursor.skip_blob()
        self.spans[slot + 2] = cursor.skip_blob()
        self.spans[slot + 1] = cursor.position
        headers = cursor.varint(5)
        if not 0 <= headers <= _MAX_HEADERS - self.header_count:
            raise Malformed(f"a header count is negative, or passes {_MAX_HEADERS} in one batch")
        self.header_count += headers
        for _ in range(headers):
            if cursor.skip_blob() < 0:
                raise Malformed("a header has a null name")
            cursor.skip_blob()
        if cursor.position - begin != size:
            raise Malformed("a record's length doesn't match its content")

    def _seek_key(self, cursor: _Cursor, index: int) -> int:
        """Returns the record's timestamp, which comes before its key."""
        cursor.position = self.spans[_SPAN * index] + 1
        timestamp = self._base_timestamp + cursor.varint(10)
        cursor.varint(5)
        return timestamp

    def _record(self, cursor: _Cursor, index: int) -> WireRecord:
        record = WireRecord.__new__(WireRecord)
        record.timestamp = self._seek_key(cursor, index)
        record.key = cursor.blob()
        record.value = cursor.blob()
        headers = cursor.varint(5)
        record.headers = _read_headers(cursor, headers) if headers else ()
        return record

    def value(self, index: int) -> bytes | None:
        if not 0 <= index < self._count:
            raise IndexError(index)
        end, size = self.spans[_SPAN * index + 1], self.spans[_SPAN * index + 2]
        return None if size < 0 else self.data[end - size : end]

    def values(self) -> list[bytes | None]:
        values = []
        for index in range(self._count):
            values.append(self.value(index))
        return values

    def values_start_with(self, prefix: bytes) -> bool:
        for index in range(self._count):
            end, size = self.spans[_SPAN * index + 1], self.spans[_SPAN * index + 2]
            if size < len(prefix) or not self.data.startswith(prefix, end - size):
                return False
        return True

    def keys(self) -> list[bytes | None]:
        keys, cursor = [], _Cursor(self.data, 0)
        for index in range(self._count):
            self._seek_key(cursor, index)
            keys.append(cursor.blob())
        return keys

    def last_headers(self, name: bytes, absent: Any) -> list[Any]:
        """Each record's last header of this name, or `absent`."""
        found, cursor = [absent] * self._count, _Cursor(self.data, 0)
        for index in range(self._count if self.header_count else 0):
            cursor.position = self.spans[_SPAN * index + 1]
            for _ in range(cursor.varint(5)):
                size = cursor.skip_blob()
                if size == len(name) and self.data.startswith(name, cursor.position - size):
                    found[index] = cursor.blob()
                else:
                    cursor.skip_blob()
        return found

    def end_of_part(self, start: int, most_records: int, most_bytes: int) -> int:
        """The end of the longest run from `start` within both bounds, or else `start + 1`."""
        if not 0 <= start < self._count:
            raise IndexError(start)
        last = min(start + most_records, self._count)
        stop, size = start + 1, self.spans[_SPAN * start + 3]
        while stop < last:
            size += self.spans[_SPAN * stop + 3]
            if size > most_bytes:
                break
            stop += 1
        return stop

    def part(self, indexes: Sequence[int]) -> "Records":
        """A view of some of a whole batch's records, in their order. It keeps `header_count`."""
        part = Records.__new__(Records)
        part.data, part.header_count = self.data, self.header_count
        part._count, part._base_timestamp = len(indexes), self._base_timestamp
        index = indexes[0] if indexes else -1
        if 0 <= index <= self._count - part._count and indexes == range(index, index + part._count):
            part.indexes = indexes
            part.spans = self.spans[_SPAN * index : _SPAN * (index + part._count)]
            return part
        part.indexes = list(indexes)
        part.spans = array("q", bytes(8 * _SPAN * part._count + 8))
        for place in range(part._count):
            index = indexes[place]
            if not 0 <= index < self._count:
                raise IndexError(index)
            for number in range(_SPAN):
                part.spans[_SPAN * place + number] = self.spans[_SPAN * index + number]
        return part

    def select(self, keep: bytes) -> tuple[bytearray, int]:
        """The records whose byte in `keep` isn't 0, renumbered, and their latest timestamp."""
        out, cursor = bytearray(), _Cursor(self.data, 0)
        offset, latest = 0, -_MAX_TIMESTAMP
        for index in range(min(self._count, len(keep))):
            if keep[index]:
                begin = self.spans[_SPAN * index]
                end = begin + self.spans[_SPAN * index + 3]
                cursor.position = begin + 1
                delta = cursor.varint(10)
                cursor.varint(5)
                rest = end - cursor.position
                _put_varint(out, 1 + _varint_size(delta) + _varint_size(offset) + rest)
                out.append(0)  # attributes
                _put_varint(out, delta)
                _put_varint(out, offset)
                out += self.data[cursor.position : end]
                offset, latest = offset + 1, max(latest, delta)
        return out, self._base_timestamp + latest

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, where: Any) -> Any:
        cursor = _Cursor(self.data, 0)
        is_plain = type(where) is int and 0 <= where < self._count
        chosen = where if is_plain else range(self._count)[where]
        if isinstance(chosen, int):
            return self._record(cursor, chosen)
        return [self._record(cursor, index) for index in chosen]

    def __iter__(self) -> Any:
        for start in range(0, self._count, _ITERATION_CHUNK):
            yield from self[start : start + _ITERATION_CHUNK]


Sequence.register(Records)


def values_of(records: Sequence[Record]) -> list[bytes | None]:
    return records.values() if isinstance(records, Records) else [r.value for r in records]


def keys_of(records: Sequence[Record]) -> list[bytes | None]:
    return records.keys() if isinstance(records, Records) else [r.key for r in records]


def last_headers(records: Sequence[Record], name: str, absent: Any = None) -> list[Any]:
    """Each record's last header of this name, or `absent`."""
    if isinstance(records, Records):
        return records.last_headers(name.encode("utf-8", "surrogateescape"), absent)
    return [dict(record.headers).get(name, absent) for record in records]


def _read_headers(cursor: _Cursor, count: int) -> list[tuple[str, bytes | None]]:
    headers = []
    for _ in range(count):
        name = cursor.blob() or b""
        headers.append((name.decode("utf-8", "surrogateescape"), cursor.blob()))
    return headers


def content_size(record: Record) -> int:
    """About the bytes that a record's key, value and headers take in a batch."""
    size = _blob_size(record.key) + _blob_size(record.value)
    for name, content in record.headers:
        size += 2 + len(name) + _blob_size(content)
    return size


def write_records(records: Iterable[Record], base_timestamp: int) -> tuple[bytearray, int]:
    """The records, numbered from zero, and their latest timestamp."""
    out, latest = bytearray(), -_MAX_TIMESTAMP
    previous: list[Any] = []
    for offset, record in enumerate(records):
        delta = record.timestamp - base_timestamp
        key, value, headers = record.key, record.value, record.headers
        tail = _write_headers(headers, previous) if headers else b"\x00"
        size = _varint_size(delta) + _varint_size(offset) + _blob_size(key) + _blob_size(value)
        _put_varint(out, 1 + size + len(tail))
        out.append(0)  # attributes
        _put_varint(out, delta)
        _put_varint(out, offset)
        _put_blob(out, key)
        _put_blob(out, value)
        out += tail
        latest = max(latest, delta)
    return out, base_timestamp + latest


def _write_headers(headers: _Headers, previous: list[Any]) -> bytes:
    """Dead letters repeat most of their headers, so `previous` keeps each with its bytes."""
    pieces = [_varint(len(headers))]
    for place, header in enumerate(headers):
        if place == len(previous):
            previous.append((None, b""))
        known, piece = previous[place]
        if known is not header:
            name, content = header
            name_bytes = name.encode("utf-8", "surrogateescape")
            size = _varint(-1 if content is None else len(content))
            piece = b"".join((_varint(len(name_bytes)), name_bytes, size, content or b""))
            previous[place] = header if type(header) is tuple else None, piece
        pieces.append(piece)
    return b"".join(pieces)


def _varint(value: int) -> bytes:
    if -1 <= value < _KEPT_VARINTS:
        return _VARINTS[value + 1]
    return _new_varint(value)


def _new_varint(value: int) -> bytes:
    out = bytearray()
    _put_varint(out, value)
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


_VARINTS = [_new_varint(number) for number in range(-1, _KEPT_VARINTS)]
