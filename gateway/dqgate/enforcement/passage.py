"""One batch's way through the gateway.

`admit` judges it and settles its place in its producer's sequence, in the order of arrival. Its
`effects` (dead letters, then the journal) run beside those of other batches, and may still fail
it. In the end either `data` is forwarded or `answer` is given, and `conclude` notes the outcome.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress

from dqgate.cluster import Refused
from dqgate.enforcement import explanations
from dqgate.enforcement.chain import Judgement, Tally, judge, maskings
from dqgate.enforcement.dead_letters import Source
from dqgate.enforcement.errand import Errand
from dqgate.enforcement.explanations import ACKNOWLEDGED, OUT_OF_ORDER
from dqgate.enforcement.producers import Producer
from dqgate.enforcement.rulings import CLEAN, Claim, Drops, Ruling, Sent
from dqgate.plugin import Unavailable
from dqgate.protocol.batches import BatchHeader, Corrupt, build, read_header, with_sequence
from dqgate.protocol.errors import TRY_AGAIN, Code
from dqgate.protocol.produce import Answer, Partition
from dqgate.protocol.wire import Bytes, Malformed, PastLimit
from dqgate.rules.ruleset import Rule

_NO_HEADER = BatchHeader()
_AGAIN = Answer(TRY_AGAIN, "This producer is active on another connection too.")
_UNSEQUENCED = Ruling()
"""For a batch without a producer id: its verdict simply takes effect."""


class _Failure(Exception):
    def __init__(self, answer: Answer) -> None:
        self.answer = answer


class Passage:
    __slots__ = (
        "_errand",
        "_judgement",
        "_producer",
        "_ruling",
        "_sent",
        "answer",
        "data",
        "effects",
        "header",
        "partition",
        "rejected",
        "violations",
    )

    _sent: Sent
    """Set along with `_producer`."""

    def __init__(self, errand: Errand, partition: Partition, data: Bytes) -> None:
        self.partition = partition
        self.data = data
        self.header = _NO_HEADER
        self.answer: Answer | None = None
        self.rejected = False
        """Whether the rules refused it, as opposed to anything else."""
        self.effects: asyncio.Task[bool] | None = None
        self.violations: Source | None = None
        """Those that take effect: none for a retry, or for a batch that has to come again."""
        self._errand = errand
        self._judgement: Judgement | None = None
        self._producer: Producer | None = None
        self._ruling = _UNSEQUENCED

    @property
    def failed(self) -> bool:
        return self.answer is not None and self.answer.error != Code.NONE

    async def admit(self, rules: Sequence[Rule]) -> None:
        try:
            self.header = read_header(self.data)
        except Malformed as error:
            self.answer = self._unreadable(rules, error)
            return
        step = "journal"
        try:
            if self.header.producer_id >= 0:
                await self._find_producer()
            if rules:
                step = "judge"
                await self._judge(rules)
            if self._producer is not None and not self._advance(self._producer):
                step = "journal"
                await self._place(self._producer)
            await self._rebuild()
        except Unavailable as error:
            self._fail(explanations.fault(step, self.partition[0], error))
        except (Malformed, PastLimit) as error:
            self._fail(explanations.unreadable(self.partition[0], error))
        except _Failure as failure:
            self._fail(failure.answer)
        else:
            self._start_effects()

    def last_check(self) -> None:
        """Just before forwarding: another connection of the producer may have overtaken this."""
        if self._is_overtaken() and not self.failed:
            self._fail(_AGAIN)

    def conclude(self, error: int | None) -> None:
        """Note the broker's answer: 0 if we give our own, and None if the client gets none."""
        entry, after = self._ruling.entry, self._ruling.after
        stored = error in (Code.NONE, Code.DUPLICATE_SEQUENCE_NUMBER)
        if self.answer is not None:
            final = self.answer.error != TRY_AGAIN and self.answer is not OUT_OF_ORDER
            if final and after is not None and not after.stored:
                self.answer, final = OUT_OF_ORDER, False
            stored &= final and entry is not None and self.failed == entry.drops.rejected
        if self._producer is not None and entry is not None:
            self._producer.stream.resolve(entry, stored)
        if self.answer is OUT_OF_ORDER:
            self.answer = self._errand.sender.client.postpone(OUT_OF_ORDER)

    async def _find_producer(self) -> None:
        errand, header = self._errand, self.header
        key = (*self.partition, header.producer_id)
        self._sent = sent = Sent(
            errand.sender.id, header.epoch, header.base_sequence, header.record_count, self.data
        )
        producer = errand.producers.find(key)
        if producer is not None and producer.stream.continues(sent):
            self._producer = producer
            return
        if producer is not None and producer.stream.follows_failure(sent):
            with suppress(Unavailable):
                if tip := await errand.producers.tip(producer):
                    producer.stream.release(tip)
            if producer.stream.follows_failure(sent):
                raise _Failure(OUT_OF_ORDER)
        await self._authorise()
        self._producer = errand.producers.enlist(key)
        await errand.catch_up()
        await errand.producers.resume(self._producer, sent)

    async def _authorise(self) -> None:
        if error := await self._errand.sender.authorise(self._errand.request, self.partition[0]):
            raise _Failure(Answer(error))

    async def _judge(self, rules: Sequence[Rule]) -> None:
        topic, index = self.partition
        opened = self._errand.allowance.bytes
        try:
            records = await self._errand.allowance.unpack(self.data, self.header)
        except (Malformed, PastLimit) as error:
            self.answer = self._unreadable(rules, error)
            if self.answer is None:
                count = self.header.record_count
                self._judgement = Judgement((), [Tally(rule, count, count) for rule in rules])
            elif isinstance(error, Corrupt):  # Clients retry this, so it is no verdict.
                raise _Failure(self.answer) from None
            return
        size = self._errand.allowance.bytes - opened
        judgement = await self._errand.patiently(
            lambda: judge(rules, topic, index, records, size=size)
        )
        self._judgement = judgement
        if judgement.findings:
            await self._authorise()
            self.violations = Source(topic, index, self.header, judgement, maskings(rules, topic))
            if judgement.rejected:
                self.rejected = True
                self._reject(explanations.rejection(judgement))

    def _unreadable(self, rules: Sequence[Rule], error: Malformed | PastLimit) -> Answer | None:
        """Under rules that never fail a produce, what to make of it is left to the broker."""
        topic = self.partition[0]
        if maskings(rules, topic) or any(rule.plugin.config.action.blocks for rule in rules):
            return explanations.unreadable(topic, error)
        return None

    def _reject(self, answer: Answer) -> None:
        self.answer = self._errand.sender.client.phrase(answer, self.header)

    def _claim(self) -> Claim:
        source = self.violations
        if self.failed:
            skips = self._errand.sender.client.skips_rejected(self.header.transactional)
            binding = source is None or bool(source.masks)
            return Claim(Drops(self.header.record_count, rejected=True), skips, binding)
        if source is not None and source.judgement.dropped:
            return Claim(Drops.of(source.judgement.dropped), binding=bool(source.masks))
        return CLEAN

    def _advance(self, producer: Producer) -> bool:
        """The short way to do what `_place` does, for a batch with nothing to decide."""
        if self._errand.sender.client.reuses_sequences:  # `_place` keeps each batch's digest.
            return False
        if self.violations or self.answer or not self._errand.producers.touch(producer):
            return False
        entry = producer.stream.advance(self._sent)
        if entry is not None:
            self._ruling = Ruling(entry=entry)
        return entry is not None

    async def _place(self, producer: Producer) -> None:
        errand, sent, claim = self._errand, self._sent, self._claim()
        # Asking for the digest now keeps it for a later batch to be compared with.
        reused = (
            errand.sender.client.reuses_sequences
            and sent.digest()
            and producer.stream.differs(sent)
        )
        needs_tip = reused or producer.stream.needs_tip(sent, claim)
        tip = await errand.producers.tip(producer) if needs_tip else None
        if tip is not None and producer.stream.is_stored(sent, tip):
            if reused:
                self._producer = None
                raise _Failure(explanations.REUSED)
            # Another gateway may have stored it only now. If so, it journaled its drops first.
            await errand.producers.journal.catch_up()
            await errand.producers.resume(producer, sent)
        if errand.is_abandoned or not errand.producers.touch(producer):
            raise _Failure(_AGAIN)
        ruling = producer.stream.admit(sent, claim, tip)
        if ruling.error:
            self._producer = None  # As from the broker, these errors hold nothing back.
            raise _Failure(Answer(ruling.error))
        self._ruling = ruling
        if not ruling.fresh:
            self.violations = None
            if ruling.entry is None:
                self.answer = ACKNOWLEDGED
            elif not ruling.entry.drops.rejected:
                self.answer = None
            elif not self.failed:
                self._reject(explanations.REJECTED_BEFORE)

    async def _rebuild(self) -> None:
        """Make `data` what the broker is to get."""
        if self.answer is not None:
            return
        header, entry, judgement = self.header, self._ruling.entry, self._judgement
        sequence = entry.sequence if entry else header.base_sequence
        dropped = judgement.dropped if judgement else None
        if entry is not None and not self._ruling.fresh:
            dropped = entry.drops.indexes()
        rewrites = judgement.rewrites if judgement else {}
        if dropped and len(dropped) == header.record_count:
            self.answer = ACKNOWLEDGED
        elif dropped or rewrites:
            records = judgement and judgement.records
            kept = list(records or await self._errand.allowance.unpack(self.data, header))
            for index, record in rewrites.items():
                kept[index] = record
            if dropped:
                keep = bytearray(b"\x01") * len(kept)
                for index in dropped:
                    keep[index] = 0
                kept = list(compress(kept, keep))
            self.data = build(kept, header._replace(base_sequence=sequence))
        elif sequence != header.base_sequence:
            self.data = with_sequence(self.data, header, sequence)

    def _start_effects(self) -> None:
        producer = self._producer
        previous = producer.pending if producer else None
        if previous is None and self.violations is None and self._ruling.snapshot is None:
            self._count()
            return
        self.effects = asyncio.create_task(self._take_effect(previous))
        if producer is not None:
            producer.pending = self.effects

    async def _take_effect(self, previous: asyncio.Task[bool] | None) -> bool:
        """Whether the producer's later batches may follow."""
        producer = self._producer
        try:
            failure = await self._send_letters()
            if previous is not None and not await previous:
                own = producer is not None and producer.stream.follows_failure(self._sent)
                failure = OUT_OF_ORDER if own else _AGAIN
            if failure is None:
                failure = await self._save()
            if failure is None:
                self._count()
                return True
            self._fail(failure)
            if failure.error == Code.POLICY_VIOLATION:
                await self._reject_for_good(failure)
            return False
        finally:
            if producer is not None and producer.pending is self.effects:
                producer.pending = None

    async def _send_letters(self) -> Answer | None:
        errand, source = self._errand, self.violations
        try:
            if source is not None:
                await errand.patiently(lambda: errand.dead_letters.send(source))
        except Refused as error:
            return explanations.letters_refused(error)
        except Unavailable as error:
            return explanations.fault("dead_letter", self.partition[0], error)
        return None

    async def _save(self) -> Answer | None:
        errand, producer, snapshot = self._errand, self._producer, self._ruling.snapshot
        if self._is_overtaken() or (snapshot is not None and errand.is_abandoned):
            return _AGAIN
        try:
            if producer is not None and snapshot is not None:
                await errand.patiently(lambda: errand.producers.save(producer, snapshot))
        except Unavailable as error:
            return explanations.fault("journal", self.partition[0], error)
        return None

    async def _reject_for_good(self, answer: Answer) -> None:
        """Its letters were refused, so the batch is rejected after all."""
        self._reject(answer)
        if self._producer is not None and (claim := self._claim()).skips_rejected:
            ruling = self._producer.stream.admit(self._sent, claim)
            if not ruling.error:
                self._ruling = ruling
                if failure := await self._save():
                    self._fail(failure)

    def _is_overtaken(self) -> bool:
        return self._ruling.entry is not None and self._ruling.entry.discarded

    def _count(self) -> None:
        if self._judgement is not None and self._ruling.fresh:
            explanations.count(self.partition[0], self._judgement)
        self._judgement = None

    def _fail(self, answer: Answer) -> None:
        self.answer, self.rejected = answer, False
        self.violations = self._judgement = None
        if self._producer is not None:
            self._producer.stream.withdraw(self._sent, self._ruling)
