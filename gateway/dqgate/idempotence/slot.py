"""One idempotent batch's turn in its producer's order.

A slot gets the batch's sequence number, makes the batch wait for the producer's earlier ones,
journals what is dropped, and undoes the decision if the batch fails.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from dqgate.idempotence.clients import ClientLibrary
from dqgate.idempotence.decisions import BatchMetadata, DropRequest, SequenceDecision
from dqgate.idempotence.errors import (
    BEHIND_UNACKNOWLEDGED,
    ON_ANOTHER_CONNECTION,
    OUT_OF_ORDER,
    SEQUENCE_REUSED,
    BatchFailed,
)
from dqgate.idempotence.journal import ProducerKey
from dqgate.idempotence.producers import Producer, Producers
from dqgate.plugin import Unavailable
from dqgate.protocol.errors import STORED, TRY_AGAIN
from dqgate.protocol.produce import PartitionResponse
from dqgate.steps import Steps

T = TypeVar("T")

_UNDECIDED = SequenceDecision()


class Waits(Protocol):
    """What a slot needs of its request. `produce.waits.RequestWaits` describes each member."""

    @property
    def is_abandoned(self) -> bool: ...
    async def authorise(self, topic: str) -> None: ...
    async def catch_up_journal(self) -> None: ...
    async def with_retries(self, attempt: Callable[[], Awaitable[T]]) -> T: ...


class SequenceSlot:
    __slots__ = (
        "_batch",
        "_client",
        "_key",
        "_previous_effects",
        "_producers",
        "_waits",
        "decision",
        "producer",
    )

    def __init__(
        self,
        producers: Producers,
        key: ProducerKey,
        batch: BatchMetadata,
        client: ClientLibrary,
        waits: Waits,
    ) -> None:
        self._producers = producers
        self._key = key
        self._batch = batch
        self._client = client
        self._waits = waits
        self._previous_effects: asyncio.Task[bool] | None = None
        self.decision = _UNDECIDED
        known = producers.find(key)
        if known is not None:
            known.state.note_arrival(batch)
        follows = known is not None and (
            known.state.continues(batch) or (not known.queue and known.state.begin_epoch(batch))
        )
        self.producer = known if follows else None
        """None until `resume` is called, unless the batch directly follows the previous one."""

    async def resume(self) -> None:
        """Load the state of a producer that is new here, or may have used another gateway."""
        producers, batch = self._producers, self._batch
        known = producers.find(self._key)
        if (
            known is not None
            and producers.journal.is_failing
            and known.state.follows_failure(batch)
        ):
            known.state.mark_failed(batch)
            raise BatchFailed(BEHIND_UNACKNOWLEDGED)  # It needn't wait out the same outage.
        try:
            await self._waits.authorise(self._key[0])
        except Unavailable:
            # The failure must be recorded on the producer, so that its next batches fail too.
            self._register(known)
            raise
        producer = self._register(known)
        await self._waits.catch_up_journal()
        await producers.resume(producer, batch)
        # This comes before the rules, which may be waiting for what made the earlier batch fail.
        state = producer.state
        if state.follows_failure(batch):
            last = await producers.last_sequence(producer)
            if not state.stored_failures(last) and (error := state.hold_back(batch, last)):
                raise self._sequence_error(error)

    def admit_next(self) -> bool:
        """Admit a batch with no drops that is next in order. If False, call `decide`."""
        producer = self.producer
        if producer is None or self._client.reuses_sequences or not self._producers.touch(producer):
            return False
        entry = producer.state.admit_next(self._batch)
        if entry is None:
            return False
        self.decision = SequenceDecision(entry)
        return True

    def decide(self, drop: DropRequest, outlives_transaction: bool) -> Steps[None]:
        """Set `decision`, after asking the broker what it has stored if that matters."""
        producers, batch, producer = self._producers, self._batch, self._producer()
        state = producer.state
        # Computing the digest now keeps it, so that a later batch can be compared with this one.
        reused = self._client.reuses_sequences and batch.digest() and state.differs(batch)
        may_restart = outlives_transaction and state.may_restart(batch, drop)
        last = None
        if reused or may_restart or state.needs_last_sequence(batch, drop):
            last = yield producers.last_sequence(producer)
        stored = last is not None and state.is_stored(batch, last)
        if stored and reused:
            raise self._refusal(SEQUENCE_REUSED)
        if stored or state.stored_failures(last):
            # Another gateway may have stored it only now. If so, it journaled its drops first.
            yield producers.journal.catch_up()
            yield producers.resume(producer, batch)
        if self._waits.is_abandoned or not producers.touch(producer):
            raise BatchFailed(ON_ANOTHER_CONNECTION)
        decision = state.admit(batch, drop, last, may_restart=may_restart)
        if decision.error:
            raise self._sequence_error(decision.error)
        self.decision = decision

    @property
    def must_wait(self) -> bool:
        """Whether the batch needs a journal write, or is behind one that has effects to finish."""
        producer = self.producer
        return self.decision.snapshot is not None or bool(producer and producer.queue)

    @property
    def is_superseded(self) -> bool:
        """Whether another connection of the producer has since replaced this decision."""
        entry = self.decision.entry
        return entry is not None and entry.discarded

    def enqueue(self, effects: asyncio.Task[bool]) -> None:
        """Join the producer's queue.

        `effects` must call `wait_turn`, then `dequeue`, and return whether later batches may go on.
        """
        producer = self._producer()
        self._previous_effects = producer.last_effects
        producer.queue.append((self.decision, effects))

    async def wait_turn(self) -> None:
        previous, self._previous_effects = self._previous_effects, None
        if previous is not None and not await previous:
            same_connection = self._producer().state.follows_failure(self._batch)
            raise BatchFailed(OUT_OF_ORDER if same_connection else ON_ANOTHER_CONNECTION)

    def dequeue(self) -> None:
        del self._producer().queue[0]

    async def save(self) -> None:
        """Write the decision to the journal.

        One write also covers the queued batches whose dead letters are already written.
        """
        decision, producer = self.decision, self._producer()
        if self.is_superseded:
            raise BatchFailed(ON_ANOTHER_CONNECTION)
        if decision.snapshot is None or decision.saved:
            return
        if self._waits.is_abandoned:
            raise BatchFailed(ON_ANOTHER_CONNECTION)
        snapshot, covered = decision.snapshot, [decision]
        for later, _ in producer.queue[1:]:
            if not later.dead_letters_written or later.entry is None or later.entry.discarded:
                break
            snapshot = later.snapshot or snapshot
            covered.append(later)
        retracts = any(each.retracts for each in covered)
        await self._waits.with_retries(lambda: self._producers.save(producer, snapshot, retracts))
        for decision in covered:
            decision.saved = True

    async def skip(self, drop: DropRequest) -> None:
        """Count a withdrawn batch as dropped, for a client that won't reuse its numbers."""
        decision = self._producer().state.admit(self._batch, drop)
        if not decision.error:
            self.decision = decision
            await self.save()

    def mark_failed(self) -> None:
        """Fail the producer's later batches until this one comes again. The decision stands."""
        if self.producer is not None:
            self.producer.state.mark_failed(self._batch)

    def withdraw(self) -> None:
        """Undo the decision, because the batch's effects failed and it won't be forwarded."""
        if self.producer is not None:
            self.producer.state.withdraw(self._batch, self.decision)

    def complete(
        self, response: PartitionResponse | None, error: int | None
    ) -> PartitionResponse | None:
        """Record whether the batch is stored. See `PartitionBatch.complete` for `error`.

        `response` is the gateway's own, if it has one. The result replaces it, since the gateway
        may not acknowledge or reject a batch whose predecessor turned out not to be stored.
        """
        entry = self.decision.entry
        stored = error in STORED
        if response is not None:
            predecessor = self.decision.predecessor
            final = response.error != TRY_AGAIN and response is not OUT_OF_ORDER
            if final and predecessor is not None and not predecessor.stored:
                has_it = self.decision.broker_has_predecessor
                response, final = BEHIND_UNACKNOWLEDGED if has_it else OUT_OF_ORDER, False
            elif final and response.error and self._rejects_too_soon():
                response, final = BEHIND_UNACKNOWLEDGED, False
            stored &= final and entry is not None and bool(response.error) == entry.drops.rejected
            if response is OUT_OF_ORDER:
                response = self._client.adapt_out_of_order(response)
        if self.producer is not None and entry is not None:
            self.producer.state.complete(entry, stored)
        return response

    def _rejects_too_soon(self) -> bool:
        """Whether a rejection would make the client renumber a batch that may be stored."""
        return (
            self._client.renumbers_in_flight
            and self.decision is not _UNDECIDED
            and self._producer().state.follows_unacknowledged(self._batch)
        )

    def _register(self, known: Producer | None) -> Producer:
        producer = self.producer = self._producers.register(self._key)
        if producer is not known:
            producer.state.note_arrival(self._batch)
        return producer

    def _producer(self) -> Producer:
        assert self.producer is not None
        return self.producer

    def _sequence_error(self, error: int) -> BatchFailed:
        if error == TRY_AGAIN:
            return self._refusal(BEHIND_UNACKNOWLEDGED)
        behind = error == OUT_OF_ORDER.error and self._producer().state.follows_failure(self._batch)
        return self._refusal(OUT_OF_ORDER if behind else PartitionResponse(error))

    def _refusal(self, response: PartitionResponse) -> BatchFailed:
        # A broker's own sequence errors don't fail the later batches, so ours don't either.
        self.producer = None
        return BatchFailed(response)
