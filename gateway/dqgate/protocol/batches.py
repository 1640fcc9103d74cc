"""Record batches of magic 2: reading the header, verifying the checksum, and building a batch."""

import itertools
import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from crc32c import crc32c

from dqgate.plugin import Record
from dqgate.protocol.codecs import Codec, Inflater, Overflow, compress
from dqgate.protocol.records import Records, write_records
from dqgate.protocol.wire import INT32, Bytes, Malformed

_HEADER = struct.Struct(">qiibIhiqqqhii")
HEADER_BYTES = _HEADER.size
_LENGTH_END = 12
_MAGIC = 16
_CRC = struct.Struct(">I")
_CRC_AT = 17
_CHECKED_FROM = 21
_SEQUENCE_AT = 53
_USUAL_RECORDS_BYTES = 1_048_588 - HEADER_BYTES
"""What Kafka's default `max.message.bytes` leaves for the records."""

_CODEC_BITS = 0x07
_LAST_CODEC = max(Codec).value
_LOG_APPEND_TIME = 0x08
_TRANSACTIONAL = 0x10
_CONTROL = 0x20
_BROKER_ONLY = _CONTROL | _LOG_APPEND_TIME


class Corrupt(Malformed):
    """The checksum is wrong: the bytes changed on their way, so a retry may succeed."""


class BatchHeader(NamedTuple):
    base_offset: int = 0
    length: int = 0
    leader_epoch: int = -1
    magic: int = 2
    crc: int = 0
    attributes: int = 0
    last_offset_delta: int = 0
    base_timestamp: int = 0
    max_timestamp: int = 0
    producer_id: int = -1
    epoch: int = -1
    base_sequence: int = -1
    record_count: int = 0

    @property
    def codec(self) -> int:
        return self.attributes & _CODEC_BITS

    @property
    def transactional(self) -> bool:
        return bool(self.attributes & _TRANSACTIONAL)


def read_header(batch: Bytes) -> BatchHeader:
    """The header of what must be exactly one batch, as a producer may send it."""
    size = len(batch)
    if size > _MAGIC and batch[_MAGIC] != 2:
        raise Malformed(f"message format {batch[_MAGIC]} isn't supported, only 2 (Kafka 0.11)")
    if size < HEADER_BYTES:
        raise Malformed("a batch is shorter than its header")
    fields = _HEADER.unpack_from(batch)
    _, length, _, _, _, attributes, last_delta, _, _, producer_id, epoch, sequence, count = fields
    if length != size - _LENGTH_END:
        raise Malformed("a partition's records aren't exactly one batch")
    if count < 1 or count != last_delta + 1:
        raise Malformed("a batch is empty, or its record count contradicts its offsets")
    if attributes & _BROKER_ONLY:
        raise Malformed("only a broker may write a control batch or set the append time")
    if attributes & _CODEC_BITS > _LAST_CODEC:
        raise Malformed(f"compression codec {attributes & _CODEC_BITS} is unknown")
    if producer_id >= 0 and (sequence < 0 or epoch < 0):
        raise Malformed("an idempotent batch has a negative sequence number or epoch")
    return tuple.__new__(BatchHeader, fields)


def verify(batch: Bytes, header: BatchHeader) -> None:
    if crc32c(memoryview(batch)[_CHECKED_FROM:]) != header.crc:
        raise Corrupt("a batch's checksum doesn't match its content")


def unpack(batch: Bytes, header: BatchHeader, inflater: Inflater, limit: int) -> tuple[Any, int]:
    """The `Records`, and their size. Raises `Overflow` if that is over `limit`."""
    verify(batch, header)
    body = memoryview(batch)[HEADER_BYTES:]
    if header.codec:
        data = inflater.inflate(header.codec, body, limit)
    elif len(body) > limit:
        raise Overflow
    else:
        data = bytes(body)
    return Records(data, header.record_count, header.base_timestamp), len(data)


def with_sequence(batch: Bytes, header: BatchHeader, sequence: int) -> bytes:
    """The batch under another sequence number. Its records stay as they are, compressed or not."""
    # A new checksum over bytes that were already damaged would hide the damage from the broker.
    verify(batch, header)
    view = memoryview(batch)
    head = bytes(view[_CHECKED_FROM:_SEQUENCE_AT]) + INT32.pack(sequence)
    rest = view[_SEQUENCE_AT + 4 :]
    return b"".join((view[:_CRC_AT], _CRC.pack(crc32c(rest, crc32c(head))), head, rest))


def build(records: Sequence[Record], template: BatchHeader) -> bytes:
    """A batch of these records, with the producer, sequence number and codec of `template`."""
    base = records[0].timestamp
    data, latest = write_records(records, base)
    template = template._replace(base_timestamp=base, max_timestamp=latest)
    return _encode_batch(data, len(records), template)


def rebuild(
    records: Records, dropped: Collection[int], rewrites: Mapping[int, Record], header: BatchHeader
) -> bytes:
    """The batch of these records and this header, with some left out and some replaced."""
    keep = bytearray(b"\x01") * len(records)
    for index in dropped:
        keep[index] = 0
    if rewrites:
        # The records are made one by one, since a list would be one more copy of the batch.
        indexes = itertools.compress(range(len(keep)), keep)
        kept = (rewrites.get(index) or records[index] for index in indexes)
        first = next(kept)
        header = header._replace(base_timestamp=first.timestamp)
        data, latest = write_records(itertools.chain([first], kept), first.timestamp)
        if header.codec == Codec.NONE and len(records.data) <= _USUAL_RECORDS_BYTES < len(data):
            # librdkafka fills its batches almost to the limit, and never retries a refused one.
            # Every consumer reads gzip.
            header = header._replace(attributes=header.attributes | Codec.GZIP)
    else:
        data, latest = records.select(bytes(keep))
    return _encode_batch(data, len(records) - len(dropped), header._replace(max_timestamp=latest))


def build_unstorable(template: BatchHeader) -> bytes:
    """A batch with no records and a wrong checksum, for which a broker says CORRUPT_MESSAGE.

    Of the ways to have a batch refused, this is the one that a broker doesn't log as an error.
    """
    batch = bytearray(_encode_batch(bytearray(), 0, template._replace(attributes=_TRANSACTIONAL)))
    batch[_CRC_AT] ^= 0xFF
    return bytes(batch)


def _encode_batch(data: bytearray, count: int, template: BatchHeader) -> bytes:
    body = compress(template.codec, data)
    length = HEADER_BYTES - _LENGTH_END + len(body)
    header = template._replace(length=length, last_offset_delta=count - 1, record_count=count)
    head = _HEADER.pack(*header)
    crc = crc32c(body, crc32c(head[_CHECKED_FROM:]))
    return b"".join((head[:_CRC_AT], _CRC.pack(crc), head[_CHECKED_FROM:], body))


def stored_batches(data: bytes) -> Iterator[tuple[BatchHeader, Bytes]]:
    """The complete batches of a Fetch response. A control batch comes with empty bytes."""
    start = 0
    while start + HEADER_BYTES <= len(data):
        header = BatchHeader._make(_HEADER.unpack_from(data, start))
        if header.magic != 2 or header.length < HEADER_BYTES - _LENGTH_END:
            raise Malformed("a stored batch has an old format or a bad length")
        end = start + _LENGTH_END + header.length
        if end > len(data):
            return
        yield header, b"" if header.attributes & _CONTROL else memoryview(data)[start:end]
        start = end


def declared_count(batch: Bytes) -> int:
    """For accounting only: an unreadable batch counts as one record."""
    try:
        return read_header(batch).record_count
    except Malformed:
        return 1
