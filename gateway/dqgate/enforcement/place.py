"""An idempotent batch's place in its producer's sequence: finding, saving and giving it up."""

import asyncio
from contextlib import suppress

from dqgate.enforcement.errand import Errand
from dqgate.enforcement.explanations import OUT_OF_ORDER, REUSED, Failure
from dqgate.enforcement.producers import Producer
from dqgate.enforcement.rulings import Claim, Ruling, Sent, Snapshot
from dqgate.plugin import Unavailable
from dqgate.protocol.batches import BatchHeader
from dqgate.protocol.errors import STORED, TRY_AGAIN
from dqgate.protocol.produce import Answer, Partition
from dqgate.protocol.wire import Bytes

ELSEWHERE = Answer(TRY_AGAIN, "This producer is active on another connection too.")

_UNDECIDED = Ruling()


class Place:
    __slots__ = ("_errand", "_key", "_previous", "_sent", "producer", "ruling")

    def __init__(
        self, errand: Errand, partition: Partition, header: BatchHeader, data: Bytes
    ) -> None:
        self._errand = errand
        self._key = (*partition, header.producer_id)
        self._sent = Sent(
            errand.sender.id, header.epoch, header.base_sequence, header.record_count, data
        )
        self._previous: asyncio.Task[bool] | None = None
        self.ruling = _UNDECIDED
        known = errand.producers.find(self._key)
        self.producer = known if known is not None and known.stream.continues(self._sent) else None
        """None until `resume`, unless the batch follows straight on from the last."""

    async def resume(self) -> None:
        """Catch up with a producer that may have been elsewhere."""
        errand, sent = self._errand, self._sent
        known = errand.producers.find(self._key)
        if known is not None and known.stream.follows_failure(sent):
            with suppress(Unavailable):
                if tip := await errand.producers.tip(known):
                    known.stream.release(tip)
            if known.stream.follows_failure(sent):
                raise Failure(OUT_OF_ORDER)
        try:
            await errand.authorise(self._key[0])
        except Unavailable:
            self.producer = errand.producers.enlist(self._key)  # To hold its next batches back.
            raise
        self.producer = errand.producers.enlist(self._key)
        await errand.catch_up()
        await errand.producers.resume(self.producer, sent)

    def advance(self) -> bool:
        """The short way to `decide` on a clean batch. False if there is more to it."""
        producer, errand = self._producer(), self._errand
        if errand.sender.client.reuses_sequences or not errand.producers.touch(producer):
            return False
        entry = producer.stream.propose(self._sent)
        if entry is not None:
            producer.stream.advance(entry)
            self.ruling = Ruling(entry=entry)
        return entry is not None

    async def decide(self, claim: Claim) -> None:
        errand, sent, producer = self._errand, self._sent, self._producer()
        stream = producer.stream
        # Asking for the digest now keeps it for a later batch to be compared with.
        reused = errand.sender.client.reuses_sequences and sent.digest() and stream.differs(sent)
        needs_tip = reused or stream.needs_tip(sent, claim)
        tip = await errand.producers.tip(producer) if needs_tip else None
        if tip is not None and stream.is_stored(sent, tip):
            if reused:
                raise self._refusal(REUSED)
            # Another gateway may have stored it only now. If so, it journaled its drops first.
            await errand.producers.journal.catch_up()
            await errand.producers.resume(producer, sent)
        if errand.is_abandoned or not errand.producers.touch(producer):
            raise Failure(ELSEWHERE)
        ruling = stream.admit(sent, claim, tip)
        if ruling.error:
            raise self._refusal(Answer(ruling.error))
        self.ruling = ruling

    @property
    def must_wait(self) -> bool:
        return self.ruling.snapshot is not None or self._producer().pending is not None

    @property
    def is_overtaken(self) -> bool:
        """Another connection of the producer has since decided otherwise."""
        return self.ruling.entry is not None and self.ruling.entry.discarded

    def line_up(self, effects: asyncio.Task[bool]) -> None:
        """`effects` must call `wait_turn`, then `leave_line`, and say whether others may follow."""
        producer = self._producer()
        self._previous, producer.pending = producer.pending, effects
        producer.line.append(self.ruling)

    async def wait_turn(self) -> None:
        previous, self._previous = self._previous, None
        if previous is not None and not await previous:
            ours = self._producer().stream.follows_failure(self._sent)
            raise Failure(OUT_OF_ORDER if ours else ELSEWHERE)

    def leave_line(self) -> None:
        producer = self._producer()
        del producer.line[0]
        if not producer.line:
            producer.pending = None

    async def save(self) -> None:
        """Journal the ruling. One write also serves those behind it whose letters are in."""
        errand, ruling, producer = self._errand, self.ruling, self._producer()
        if self.is_overtaken:
            raise Failure(ELSEWHERE)
        if ruling.snapshot is None or ruling.saved:
            return
        if errand.is_abandoned:
            raise Failure(ELSEWHERE)
        snapshot: Snapshot = ruling.snapshot
        served = [ruling]
        for later in producer.line[1:]:
            if not later.lettered or later.entry is None or later.entry.discarded:
                break
            snapshot = later.snapshot or snapshot
            served.append(later)
        await errand.patiently(lambda: errand.producers.save(producer, snapshot))
        for ruling in served:
            ruling.saved = True

    async def skip(self, claim: Claim) -> None:
        """Count a withdrawn batch as dropped, for a client that won't reuse its numbers."""
        ruling = self._producer().stream.admit(self._sent, claim)
        if not ruling.error:
            self.ruling = ruling
            await self.save()

    def hold(self) -> None:
        if self.producer is not None:
            self.producer.stream.hold(self._sent)

    def withdraw(self) -> None:
        if self.producer is not None:
            self.producer.stream.withdraw(self._sent, self.ruling)

    def conclude(self, answer: Answer | None, error: int | None) -> Answer | None:
        """See `Passage.conclude`. Returns the answer that may really be given."""
        entry, after = self.ruling.entry, self.ruling.after
        stored = error in STORED
        if answer is not None:
            final = answer.error != TRY_AGAIN and answer is not OUT_OF_ORDER
            if final and after is not None and not after.stored:
                answer, final = OUT_OF_ORDER, False
            stored &= final and entry is not None and bool(answer.error) == entry.drops.rejected
        if self.producer is not None and entry is not None:
            self.producer.stream.resolve(entry, stored)
        return self._errand.sender.client.postpone(answer) if answer is OUT_OF_ORDER else answer

    def _producer(self) -> Producer:
        assert self.producer is not None
        return self.producer

    def _refusal(self, answer: Answer) -> Failure:
        self.producer = None  # As from a broker, such an error holds nothing back.
        return Failure(answer)
