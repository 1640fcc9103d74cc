"""Finds a record's schema id, in either of Confluent's two wire formats or in AWS Glue's.

The id is a prefix of the payload, or the header `__value_schema_id` or `__key_schema_id`. The
header takes precedence. The id is `0x00` and a 4-byte number, or `0x01` and a 16-byte GUID.
For Protobuf, the indexes of the message within its file follow the id.

Glue's prefix is `0x03`, a byte for the compression, and the schema version's UUID. For Protobuf,
one index follows, as an unsigned varint. Compression covers all that follows the prefix.
"""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from dqgate.formats.projection import Undecodable
from dqgate.plugin import Record
from dqgate.protocol.records import Records, last_headers
from dqgate.registry.source import SchemaId

Headers = Sequence[tuple[str, bytes | None]]

KEY_HEADER = "__key_schema_id"
VALUE_HEADER = "__value_schema_id"
HEADERS = {"key": KEY_HEADER, "value": VALUE_HEADER}
PREFIX_BYTES = 5
GUID_PREFIX_BYTES = 17
GLUE_PREFIX_BYTES = 18
MAX_INDEX_BYTES = 64
_PREFIX_BYTES_BY_MAGIC = {0: PREFIX_BYTES, 1: GUID_PREFIX_BYTES, 3: GLUE_PREFIX_BYTES}
_LAST_MAGIC = max(_PREFIX_BYTES_BY_MAGIC)
_GLUE_ZLIB = b"\3\5"
_GLUE_STARTS = (b"\3\0", _GLUE_ZLIB)


class Frame(NamedTuple):
    """A key or value that names a schema."""

    id: SchemaId
    data: bytes
    """The whole key or value."""
    header_tail: bytes | None = None
    """What follows the id in its header. None when the id is a prefix of `data`."""
    compressed: bytes | None = None
    """The key or value as it was sent, if `data` is the result of decompressing it."""

    @property
    def is_glue(self) -> bool:
        return self.header_tail is None and self.data.startswith(_GLUE_STARTS)

    @property
    def is_compressed(self) -> bool:
        """Whether it was sent with Glue's compression."""
        return self.header_tail is None and self.data.startswith(_GLUE_ZLIB)

    @property
    def start(self) -> int:
        """Where the payload starts, for a format without message indexes."""
        if self.header_tail is not None:
            return 0
        return _PREFIX_BYTES_BY_MAGIC[self.data[0]]

    def message(self) -> tuple[tuple[int, ...], int]:
        """Protobuf's message indexes, and where the payload starts."""
        if self.is_glue:
            return _read_glue_index(self.data)
        if self.header_tail is None:
            return _read_indexes(self.data, self.start)
        return _read_indexes(self.header_tail, 0)[0], 0


def find_frame(data: bytes, headers: Headers, header: str = VALUE_HEADER) -> Frame | None:
    """The schema that a key or value names, if any. Raises `Undecodable` for a broken header."""
    named = {value for name, value in headers if name == header} if headers else None
    if named and named != {None}:
        # Java's deserializers read the last such header and Python's the first, so a record
        # with two could be judged under one schema and consumed under another.
        if len(named) > 1:
            raise Undecodable(f"has {header} headers that disagree")
        return _from_header(data, named.pop() or b"", header)
    if _has_id(data):
        return Frame(_read_id(data), data)
    return Frame(UUID(bytes=data[2:GLUE_PREFIX_BYTES]), data) if _has_glue_id(data) else None


def is_framed(data: bytes, headers: Headers, header: str = VALUE_HEADER) -> bool:
    """Whether a key or value has a schema id prefix or header, even a malformed one."""
    if data and data[0] <= _LAST_MAGIC and (_has_id(data) or _has_glue_id(data)):
        return True
    return bool(headers) and any(name == header and value is not None for name, value in headers)


def any_header(records: Sequence[Record], header: str) -> bool:
    """Whether any of the records has this header."""
    if isinstance(records, Records) and not records.header_count:
        return False
    return last_headers(records, header, False).count(False) < len(records)


def shared_frame(
    records: Sequence[Record], payloads: Sequence[bytes | None], header: str
) -> Frame | None:
    """The first record's frame, provided that the others have the same id header, or none.

    The caller compares their prefixes, with `all_start_with`. Raises `Undecodable`.
    """
    if not payloads or payloads[0] is None:
        return None
    frame = find_frame(payloads[0], records[0].headers, header)
    if frame is None or frame.header_tail is None:
        return frame if frame and not any_header(records, header) else None
    entries = [entry for record in records for entry in record.headers if entry[0] == header]
    same = entries.count(entries[0]) == len(entries)
    return frame if same and all(entries[0] in record.headers for record in records) else None


def _has_id(data: bytes) -> bool:
    if len(data) < PREFIX_BYTES:
        return False
    return data[0] == 0 or (data[0] == 1 and len(data) >= GUID_PREFIX_BYTES)


def _has_glue_id(data: bytes) -> bool:
    return len(data) >= GLUE_PREFIX_BYTES and data[0] == 3 and data.startswith(_GLUE_STARTS)


def _read_id(data: bytes) -> SchemaId:
    if data[0]:
        return UUID(bytes=data[1:GUID_PREFIX_BYTES])
    return int.from_bytes(data[1:PREFIX_BYTES])


def _from_header(data: bytes, value: bytes, header: str) -> Frame:
    if not _has_id(value):
        raise Undecodable(f"has a {header} header that holds no schema id")
    return Frame(_read_id(value), data, value[GUID_PREFIX_BYTES if value[0] else PREFIX_BYTES :])


def _read_indexes(data: bytes, start: int) -> tuple[tuple[int, ...], int]:
    """Read a zigzag count and that many indexes. A count of 0 stands for the first message."""
    numbers: list[int] = []
    number = shift = 0
    for end, byte in enumerate(data[start : start + MAX_INDEX_BYTES], start + 1):
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            if number & 1:
                break
            numbers.append(number >> 1)
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]) or (0,), end
            number = shift = 0
    raise Undecodable("has corrupt Protobuf message indexes")


def _read_glue_index(data: bytes) -> tuple[tuple[int], int]:
    """Read one unsigned 32-bit varint, which takes at most five bytes."""
    index = 0
    for at, byte in enumerate(data[GLUE_PREFIX_BYTES : GLUE_PREFIX_BYTES + 5]):
        index |= (byte & 0x7F) << 7 * at
        if byte < 0x80:
            return (index,), GLUE_PREFIX_BYTES + at + 1
    raise Undecodable("has a corrupt Protobuf message index")
