"""The producers that are active here, and their calls to the broker and the journal."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from time import time

import structlog

from dqgate.cluster import Refused
from dqgate.idempotence.decisions import (
    BatchMetadata,
    JournaledBatch,
    LastSequence,
    ProducerSnapshot,
    SequenceDecision,
)
from dqgate.idempotence.journal import Journal, ProducerKey, Version
from dqgate.idempotence.sequences import ProducerState
from dqgate.logs import RateLimitedLog
from dqgate.plugin import Unavailable

LastStored = Callable[[str, int, int], Awaitable[tuple[int, int] | None]]

_IDLE_S = 300.0
_LONGEST_REFRESH_S = 300.0

log = structlog.get_logger()


@dataclass(slots=True, eq=False)
class Producer:
    key: ProducerKey
    state: ProducerState = field(default_factory=ProducerState)
    queue: list[tuple[SequenceDecision, asyncio.Task[bool]]] = field(default_factory=list)
    """The batches whose effects haven't ended, in order. Each task waits for the previous one."""
    confirmed: Version = field(default_factory=Version)
    """The last version known to be in the journal."""
    journaled: Sequence[JournaledBatch] = ()
    """The decisions of that version."""
    attempted: Version = field(default_factory=Version)
    """The highest version that this gateway tried to write."""
    attempted_snapshot: ProducerSnapshot | None = None
    saved_at: float = 0.0
    seen_at: float = 0.0

    @property
    def last_effects(self) -> asyncio.Task[bool] | None:
        return self.queue[-1][1] if self.queue else None

    def next_revision(self, snapshot: ProducerSnapshot, retracts: bool) -> int:
        """A revision counts decisions, however many writes and attempts they took.

        So of two gateways that judge alike, the one that got further outranks the other, even if
        the other's write lands last. Only a retraction has to outrank the attempts before it.
        """
        revision = self.confirmed.revision if self.confirmed.epoch == snapshot.epoch else 0
        known = self.journaled if revision else ()
        revision += max(1, sum(decision not in known for decision in snapshot.decisions))
        earlier = self.attempted_snapshot
        if retracts and earlier is not None and earlier.epoch == snapshot.epoch:
            differs = snapshot.dropped != earlier.dropped or not snapshot.agrees_with(earlier)
            revision = max(revision, self.attempted.revision + differs)
        return revision


class Producers:
    def __init__(
        self, journal: Journal, last_stored: LastStored, capacity: int, expiry_ms: int
    ) -> None:
        self.journal = journal
        self._last_stored = last_stored
        self._capacity = capacity
        self._refresh_s = min(_LONGEST_REFRESH_S, expiry_ms / 4000)
        self._active: OrderedDict[ProducerKey, Producer] = OrderedDict()
        self._refreshes: set[asyncio.Task[None]] = set()
        self._limited_log = RateLimitedLog(log, every_s=3600)

    def find(self, key: ProducerKey) -> Producer | None:
        return self._active.get(key)

    def register(self, key: ProducerKey) -> Producer:
        if key not in self._active:
            self.forget_idle()
            self._active[key] = Producer(key, seen_at=time())
        return self._active[key]

    def forget_idle(self) -> None:
        """A forgotten producer is loaded from the journal again, as after a restart."""
        idle_since = time() - _IDLE_S
        for _ in range(len(self._active)):
            oldest = next(iter(self._active.values()))
            if oldest.seen_at > idle_since and len(self._active) < self._capacity:
                return
            if not oldest.queue:
                del self._active[oldest.key]
            else:
                self._active.move_to_end(oldest.key)

    async def resume(self, producer: Producer, batch: BatchMetadata) -> None:
        """Take in what other gateways decided. The journal must have caught up since `batch`."""
        saved = self.journal.latest(producer.key)
        while effects := producer.last_effects:
            await asyncio.wait([effects])
        newer = None
        # If we withdrew a journaled decision, another gateway may have acted on it since.
        if saved is not None and (
            saved.version > producer.confirmed
            or (saved.version == producer.confirmed and producer.state.journal_is_stale)
        ):
            newer = saved.snapshot()
            producer.confirmed, producer.saved_at = saved.version, saved.written_ms / 1000
            producer.journaled = newer.decisions
            # A write of ours that timed out could still land, and outrank this one.
            producer.state.journal_is_stale = producer.attempted > saved.version
        outranks = producer.attempted > producer.confirmed
        producer.state.unconfirmed = producer.attempted_snapshot if outranks else None
        producer.state.resume(batch, newer)

    async def last_sequence(self, producer: Producer) -> LastSequence | None:
        found = await self._last_stored(*producer.key)
        if found is None:
            self._limited_log.warning(
                "the broker won't describe producers, so a resent batch may not be recognised "
                "after a rule change; give the gateway READ on the topic",
                topic=producer.key[0],
            )
        return found and LastSequence(*found)

    async def save(self, producer: Producer, snapshot: ProducerSnapshot, retracts: bool) -> None:
        revision = producer.next_revision(snapshot, retracts)
        version = Version(snapshot.epoch, revision, int(time() * 1000))
        if version >= producer.attempted:
            producer.attempted, producer.attempted_snapshot = version, snapshot
        try:
            await self.journal.save(producer.key, version, snapshot)
        except Unavailable as error:
            producer.state.journal_is_stale |= not isinstance(error, Refused)
            raise
        producer.confirmed, producer.saved_at = version, time()
        producer.journaled = snapshot.decisions

    def touch(self, producer: Producer) -> bool:
        """Note activity, and keep its journal record from expiring. False if it was forgotten."""
        if self._active.get(producer.key) is not producer:
            return False
        now = producer.seen_at = time()
        self._active.move_to_end(producer.key)
        if (
            producer.confirmed.epoch == producer.state.epoch
            and now - producer.saved_at > self._refresh_s
            and not producer.queue
            and not producer.state.journal_is_stale
        ):
            producer.saved_at = now
            refresh = self._refresh(producer, producer.confirmed, producer.state.snapshot())
            task = asyncio.create_task(refresh)
            self._refreshes.add(task)
            task.add_done_callback(self._refreshes.discard)
        return True

    async def _refresh(
        self, producer: Producer, version: Version, snapshot: ProducerSnapshot
    ) -> None:
        try:
            await self.journal.save(producer.key, version, snapshot)
        except Unavailable as error:
            self._limited_log.warning("can't refresh the journal", cause=str(error))
