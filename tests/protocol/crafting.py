"""Records and compressed bodies made byte by byte, with none of the gateway's code."""

import struct
from collections.abc import Iterable
from random import Random

import cramjam
from aiokafka.record.util import encode_varint_py

from tests.support.raw import altered, batch
from tests.support.records import CODECS

FRAMINGS = ("gzip", "snappy", "raw-snappy", "lz4", "zstd")
"""Each codec, and snappy as librdkafka and franz-go write it."""
XERIAL_HEADER = b"\x82SNAPPY\x00" + struct.pack(">ii", 1, 1)

_TEMPLATE = batch([b""])
_EDGES = [
    bytes.fromhex(text)
    for text in (
        "00",
        "01",
        "03",
        "ffff",
        "7fffffff",
        "ffffffff",
        "ffffffff0f",
        "8180808010",
        "ff" * 11,
    )
]


def varint(value: int) -> bytes:
    encoded = bytearray()
    encode_varint_py(value, encoded.append)
    return bytes(encoded)


def blob(data: bytes | None) -> bytes:
    return varint(-1) if data is None else varint(len(data)) + data


def sized(content: bytes) -> bytes:
    return varint(len(content)) + content


def record(offset: int, value: bytes | None, *, delta: int = 0, headers: int = 0) -> bytes:
    """A record with no key, and that many equal headers."""
    head = b"\0" + varint(delta) + varint(offset) + blob(None) + blob(value)
    return sized(head + varint(headers) + (blob(b"ab") + blob(b"cd")) * headers)


def compressed(framing: str, parts: Iterable[bytes]) -> bytes:
    """As a stream, so that zstd's frame states no size and the parts are never held together."""
    match framing:
        case "none":
            return b"".join(parts)
        case "snappy":
            blocks = (bytes(cramjam.snappy.compress_raw(part)) for part in parts)
            return XERIAL_HEADER + b"".join(len(block).to_bytes(4) + block for block in blocks)
        case "raw-snappy":
            return _one_snappy_block(parts)
        case "lz4":
            compressor = cramjam.lz4.Compressor(level=1, block_linked=False)
        case _:
            compressor = getattr(cramjam, framing).Compressor(level=1)
    for part in parts:
        compressor.compress(part)
    return bytes(compressor.finish())


def batch_of(framing: str, body: bytes, count: int, **header: int) -> bytes:
    """A batch around a body that is already compressed."""
    codec = CODECS.index(framing.removeprefix("raw-"))
    fields = {"attributes": codec, "count": count, "last_offset_delta": count - 1}
    return altered(_TEMPLATE, body=body, **fields | header)


def _one_snappy_block(parts: Iterable[bytes]) -> bytes:
    """A block is its size, then elements that refer only backwards, so blocks can be joined."""
    size, elements = 0, []
    for part in parts:
        size += len(part)
        elements.append(bytes(cramjam.snappy.compress_raw(part))[len(uvarint(len(part))) :])
    return uvarint(size) + b"".join(elements)


def uvarint(value: int) -> bytes:
    return varint(-(value + 1) // 2 if value & 1 else value // 2)


def mutated(random: Random, data: bytes) -> bytes:
    """One to three edits, of the kinds that confuse a length or a varint."""
    edited = bytearray(data)
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        at = random.randrange(len(edited) + 1)
        byte = edited[at] if at < len(edited) else 0
        removed, added = random.choice(
            [
                (1, bytes([byte ^ 1 << random.randrange(8)])),
                (1, random.randbytes(1)),
                (1, bytes([byte | 0x80, 0])),  # the same varint, but longer
                (len(edge := random.choice(_EDGES)), edge),
                (1, edge),
                (0, edge),
                (random.randint(1, 4), b""),
                (len(edited), b""),
            ]
        )
        edited[at : at + removed] = added
    return bytes(edited)
