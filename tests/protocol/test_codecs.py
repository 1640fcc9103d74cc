"""Each codec's framings and traps."""

import gzip
import random

import cramjam
import pytest
from aiokafka.codec import snappy_decode

from dqgate.protocol.codecs import Codec, Inflater, Overflow, compress
from dqgate.protocol.wire import Malformed
from tests.protocol.crafting import FRAMINGS, XERIAL_HEADER, compressed, uvarint

PARTS = [random.Random(seed).randbytes(1000) * 50 for seed in range(3)]
DATA = b"".join(PARTS)
LIMIT = 1 << 20

each_framing = pytest.mark.parametrize("framing", FRAMINGS)


def inflate(framing, data, limit=LIMIT):
    codec = Codec[framing.removeprefix("raw-").upper()]
    return Inflater(LIMIT).inflate(codec, memoryview(data), limit)


@each_framing
def test_a_stream_inflates_up_to_the_limit_and_no_further(framing):
    data = compressed(framing, PARTS)
    assert inflate(framing, data, len(DATA)) == DATA
    with pytest.raises(Overflow):
        inflate(framing, data, len(DATA) - 1)


@each_framing
def test_a_stream_that_is_cut_short_is_malformed(framing):
    data = compressed(framing, PARTS)
    for end in len(data) // 2, len(data) - 1:
        with pytest.raises(Malformed):
            inflate(framing, data[:end])


@each_framing
def test_nothing_of_one_batch_shows_in_the_next(framing):
    inflater, codec = Inflater(LIMIT), Codec[framing.removeprefix("raw-").upper()]
    first = inflater.inflate(codec, compressed(framing, [b"secret" * 9]), LIMIT)
    second = inflater.inflate(codec, compressed(framing, [b"x"]), LIMIT)
    assert (first, second) == (b"secret" * 9, b"x")


def test_snappy_is_written_in_xerial_framing():
    written = compress(Codec.SNAPPY, DATA)
    assert written.startswith(XERIAL_HEADER)
    assert snappy_decode(written) == DATA


def test_snappys_own_stream_format_is_not_kafkas():
    with pytest.raises(Malformed):
        inflate("snappy", bytes(cramjam.snappy.compress(DATA)))


def test_a_snappy_block_is_refused_on_the_size_that_it_declares():
    with pytest.raises(Overflow):
        inflate("snappy", uvarint(2**32 - 1) + b"\0a")


def test_lz4_is_written_in_independent_blocks():
    written = compress(Codec.LZ4, DATA)
    assert written[4] & 0x20, "the frame's flags"
    assert bytes(cramjam.lz4.decompress(written)) == DATA


def test_nothing_hides_in_a_second_lz4_frame():
    """Kafka reads only the first, and so finds too few records and refuses the batch."""
    assert inflate("lz4", compressed("lz4", [b"one"]) + compressed("lz4", [b"two"])) == b"onetwo"


def test_zstd_that_states_no_size_is_bounded_however_well_it_shrank():
    zeros = compressed("zstd", [bytes(LIMIT)] * 32)
    assert zeros[4] & 0xE0 == 0, "the frame's flags"
    assert len(zeros) < 2000
    with pytest.raises(Overflow):
        inflate("zstd", zeros)


def test_every_gzip_member_and_zstd_frame_is_read_as_by_kafka():
    assert inflate("gzip", b"".join(map(gzip.compress, PARTS))) == DATA
    assert inflate("zstd", b"".join(compressed("zstd", [part]) for part in PARTS)) == DATA
