"""The values that the sequence state machine takes, keeps and returns."""

from __future__ import annotations

from collections.abc import Collection
from hashlib import sha256
from typing import NamedTuple

import msgspec

from dqgate.protocol.batches import HEADER_BYTES
from dqgate.protocol.errors import Code
from dqgate.protocol.wire import Bytes

SEQUENCES = 1 << 31
"""Sequence numbers wrap to 0 here."""


def distance(sequence: int, origin: int) -> int:
    """How far a sequence number lies after another, across the wrap. Negative if it is before."""
    return (sequence - origin + SEQUENCES // 2) % SEQUENCES - SEQUENCES // 2


class Drops(msgspec.Struct, frozen=True, omit_defaults=True):
    """Which records of a batch don't reach the broker. The journal stores this."""

    count: int = 0
    bitmap: bytes = b""
    rejected: bool = False
    """The producer gets an error for the batch, and every record counts as dropped."""

    @classmethod
    def of(cls, indexes: Collection[int]) -> Drops:
        bitmap = bytearray(max(indexes) // 8 + 1)
        for index in indexes:
            bitmap[index >> 3] |= 1 << (index & 7)
        return cls(len(indexes), bytes(bitmap))

    def indexes(self) -> set[int]:
        if self.rejected:
            return set(range(self.count))
        marked = ((8 * position, byte) for position, byte in enumerate(self.bitmap) if byte)
        return {first + bit for first, byte in marked for bit in range(8) if byte >> bit & 1}


NO_DROPS = Drops()


class BatchMetadata(msgspec.Struct):
    """An idempotent batch, with the sequence numbers that its producer gave it."""

    connection: int
    """The id of the connection that it came on."""
    epoch: int
    base: int
    """Its first sequence number."""
    count: int
    data: Bytes | None
    _digest: bytes = b""
    is_oldest: bool = False
    """The client has begun a resend with it, so each earlier batch is delivered or given up."""

    def digest(self) -> bytes:
        """Identifies a retry. It leaves out the header, which kafkajs stamps for each attempt."""
        if not self._digest and self.data is not None:
            self._digest = sha256(self.data[HEADER_BYTES:]).digest()[:16]
        return self._digest

    def follows(self, other: BatchMetadata) -> bool:
        return self.epoch == other.epoch and distance(self.base, other.base) > 0

    def without_data(self) -> BatchMetadata:
        """The same range with no digest, so that no later batch counts as its retry."""
        return BatchMetadata(self.connection, self.epoch, self.base, self.count, None)


class BatchEntry(msgspec.Struct, eq=False):
    """What the gateway remembers of a recent batch, as a broker remembers the last five."""

    batch: BatchMetadata
    drops: Drops
    shift: int
    """How many records were dropped before this batch, in its epoch."""
    connections: tuple[int, ...] = ()
    """The last few connections that it came on. The client may be using any one of them."""
    stored: bool = False
    """The broker has stored it, or the gateway has answered for it."""
    unacknowledged: bool = False
    """The last attempt to end here got an error or no response, whether or not it is stored."""
    discarded: bool = False
    """A later decision has replaced this one."""
    restarts: bool = False
    """Its shift makes the broker's numbering start again at 0, which rules out earlier batches."""

    @property
    def sequence(self) -> int:
        """The batch's first sequence number at the broker."""
        return (self.batch.base - self.shift) % SEQUENCES

    @property
    def kept(self) -> int:
        return self.batch.count - self.drops.count

    @property
    def end(self) -> int:
        """The producer's sequence number for its next batch."""
        return (self.batch.base + self.batch.count) % SEQUENCES

    def covers(self, other: BatchMetadata) -> bool:
        """Whether the other batch starts no later than this one, in the same epoch."""
        return self.batch.epoch == other.epoch and not other.follows(self.batch)


class JournaledBatch(msgspec.Struct):
    base: int
    count: int
    digest: bytes
    drops: Drops


class ProducerSnapshot(msgspec.Struct):
    """What another gateway needs to renumber a producer's batches in the same way."""

    epoch: int
    floor: int | None
    """Batches before this sequence number are too old to renumber."""
    shift: int
    """How many records were dropped before the floor."""
    decisions: list[JournaledBatch]
    """The batches with drops, from the floor on."""

    @property
    def dropped(self) -> int:
        """The shift of a batch that follows all of these."""
        return self.shift + sum(decision.drops.count for decision in self.decisions)

    def agrees_with(self, other: ProducerSnapshot) -> bool:
        """Whether the other has all of these drops. A batch built anew differs only in digest."""
        theirs = [(each.base, each.count, each.drops) for each in other.decisions]
        return all((each.base, each.count, each.drops) in theirs for each in self.decisions)


class LastSequence(NamedTuple):
    """The last record that the broker has stored for a producer: -1 if it has none."""

    epoch: int
    sequence: int


class DropRequest(msgspec.Struct):
    """What today's rules want dropped from a batch. A retry may keep its first verdict instead."""

    drops: Drops = NO_DROPS
    skips_rejected: bool = False
    """The client doesn't reuse the sequence numbers of a rejected batch."""
    mandatory: bool = False
    """These records may not be forwarded even in a retry, because they wouldn't be masked."""


KEEP_ALL = DropRequest()


class SequenceDecision(msgspec.Struct):
    """What to do with a batch. With no entry and no error, the gateway answers for it."""

    entry: BatchEntry | None = None
    error: Code = Code.NONE
    is_retry: bool = False
    """An earlier verdict stands in place of the drop request, and its effects are done."""
    snapshot: ProducerSnapshot | None = None
    """What the journal must store before the batch is forwarded."""
    retracts: bool = False
    """The snapshot takes back a decision that the journal may hold."""
    predecessor: BatchEntry | None = None
    """The gateway's own response stands only if this batch is stored by the time it is given."""
    broker_has_predecessor: bool = False
    """That batch failed here, but the broker has it. The client may have settled it elsewhere."""
    dead_letters_written: bool = False
    saved: bool = False
    """The journal has the snapshot, or a later one."""
