"""One batch's way through the gateway.

`admit` judges it and settles its `Place`, in the order of arrival. Its `effects` (dead letters,
then the journal) run beside those of other batches, and may still fail it. In the end either
`data` is forwarded or `answer` is given, and `conclude` notes the outcome.
"""

import asyncio
from collections.abc import Sequence

from dqgate.cluster import Refused
from dqgate.enforcement import explanations
from dqgate.enforcement.chain import Judgement, Tally, judge, maskings
from dqgate.enforcement.dead_letters import Source
from dqgate.enforcement.errand import Errand
from dqgate.enforcement.explanations import ACKNOWLEDGED
from dqgate.enforcement.place import ELSEWHERE, Place
from dqgate.enforcement.rulings import CLEAN, Claim, Drops, Ruling
from dqgate.plugin import Unavailable
from dqgate.protocol.batches import BatchHeader, Corrupt, build_without, read_header, with_sequence
from dqgate.protocol.errors import Code
from dqgate.protocol.produce import Answer, Partition
from dqgate.protocol.wire import Bytes, Malformed, PastLimit
from dqgate.rules.ruleset import Rule

_NO_HEADER = BatchHeader()
_UNSEQUENCED = Ruling()
"""For a batch without a producer id: its verdict simply takes effect."""


class Passage:
    __slots__ = (
        "_errand",
        "_judgement",
        "_place",
        "answer",
        "data",
        "effects",
        "header",
        "partition",
        "rejected",
        "violations",
    )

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
        self._place: Place | None = None

    @property
    def failed(self) -> bool:
        return self.answer is not None and self.answer.error != Code.NONE

    async def admit(self, rules: Sequence[Rule]) -> None:
        try:
            header = self.header = read_header(self.data)
        except Malformed as error:
            if _enforces(rules, self.partition[0]):
                self.answer = explanations.unreadable(self.partition[0], error)
            return
        step, place = "journal", None
        try:
            if header.producer_id >= 0:
                place = self._place = Place(self._errand, self.partition, header, self.data)
                if place.producer is None:
                    await place.resume()
            if rules:
                step = "judge"
                await self._judge(rules)
            if place is not None and (self.violations or self.answer or not place.advance()):
                step = "journal"
                await place.decide(self._claim())
                self._follow(place.ruling)
            if self.answer is None:
                await self._rebuild(place.ruling if place else _UNSEQUENCED)
        except Exception as error:
            self._fail(explanations.failure(step, self.partition[0], error))
            return
        if self.violations is None and not (place and place.must_wait):
            self._count()
            return
        self.effects = asyncio.create_task(self._take_effect())
        if place is not None:
            place.line_up(self.effects)

    def last_check(self) -> None:
        """Just before forwarding."""
        if self._place is not None and self._place.is_overtaken and not self.failed:
            self._fail(ELSEWHERE)

    def share_failure(self, answer: Answer) -> None:
        """Fail along with another batch of the request. What was journaled for this one stands."""
        self.answer = answer
        if self._place is not None:
            self._place.hold()

    def conclude(self, error: int | None) -> None:
        """Note the broker's answer: 0 if we give our own, and None if the client gets none."""
        if self._place is not None:
            self.answer = self._place.conclude(self.answer, error)

    async def _judge(self, rules: Sequence[Rule]) -> None:
        errand, (topic, index) = self._errand, self.partition
        opened = errand.allowance.bytes
        try:
            records = await errand.allowance.unpack(self.data, self.header)
        except (Malformed, PastLimit, Unavailable) as error:
            self._leave_unjudged(rules, error)
            return
        size = errand.allowance.bytes - opened
        judgement = await errand.patiently(lambda: judge(rules, topic, index, records, size=size))
        self._judgement = judgement
        if judgement.findings:
            await errand.authorise(topic)
            self.violations = Source(topic, index, self.header, judgement, maskings(rules, topic))
            if judgement.rejected:
                self.rejected = True
                self._reject(explanations.rejection(judgement))

    def _leave_unjudged(
        self, rules: Sequence[Rule], error: Malformed | PastLimit | Unavailable
    ) -> None:
        if not _enforces(rules, self.partition[0]):  # What to make of it is left to the broker.
            count = self.header.record_count
            self._judgement = Judgement((), [Tally(rule, count, count) for rule in rules])
        elif isinstance(error, Corrupt | Unavailable):  # Clients retry these: they are no verdict.
            raise error
        else:
            self.answer = explanations.unreadable(self.partition[0], error)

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

    def _follow(self, ruling: Ruling) -> None:
        """For a retry, the first verdict replaces today's."""
        if ruling.fresh:
            return
        self.violations = None
        if ruling.entry is None:
            self.answer = ACKNOWLEDGED
        elif not ruling.entry.drops.rejected:
            self.answer = None
        elif not self.failed:
            self._reject(explanations.REJECTED_BEFORE)

    async def _rebuild(self, ruling: Ruling) -> None:
        """Make `data` what the broker is to get."""
        header, entry, judgement = self.header, ruling.entry, self._judgement
        sequence = entry.sequence if entry else header.base_sequence
        dropped = judgement.dropped if judgement else None
        if entry is not None and not ruling.fresh:
            dropped = entry.drops.indexes()
        rewrites = judgement.rewrites if judgement else {}
        if dropped and len(dropped) == header.record_count:
            self.answer = ACKNOWLEDGED
        elif dropped or rewrites:
            opened = judgement and judgement.records
            records = opened or await self._errand.allowance.unpack(self.data, header)
            if rewrites:
                records = [rewrites.get(index, record) for index, record in enumerate(records)]
            like = header._replace(base_sequence=sequence)
            self.data = build_without(records, dropped or (), like)
        elif sequence != header.base_sequence:
            self.data = with_sequence(self.data, header, sequence)

    async def _take_effect(self) -> bool:
        """Whether the producer's later batches may follow."""
        place, step = self._place, "dead_letter"
        try:
            problem = await self._send_letters()
            if place is not None:
                place.ruling.lettered = problem is None
                await place.wait_turn()
            if isinstance(problem, Refused):
                step = "journal"
                await self._reject_for_good(problem)
                return False
            if problem is not None:
                raise problem
            if place is not None:
                step = "journal"
                await place.save()
        except Exception as error:
            self._fail(explanations.failure(step, self.partition[0], error))
            return False
        else:
            self._count()
            return True
        finally:
            if place is not None:
                place.leave_line()

    async def _send_letters(self) -> Exception | None:
        """A failure is returned, since it may be acted on only in this batch's turn."""
        errand, source = self._errand, self.violations
        try:
            if source is not None:
                await errand.patiently(lambda: errand.dead_letters.send(source))
        except Exception as error:
            return error
        return None

    async def _reject_for_good(self, error: Refused) -> None:
        """Its letters can't be kept, so the batch is rejected after all."""
        self._reject(explanations.letters_refused(error))
        if self._judgement is not None:
            self._judgement.rejected = True
        self._count()
        if self._place is not None:
            self._place.withdraw()
            if (claim := self._claim()).skips_rejected:
                await self._place.skip(claim)

    def _count(self) -> None:
        if self._judgement is not None and (self._place is None or self._place.ruling.fresh):
            explanations.count(self.partition[0], self._judgement)
        self._judgement = None

    def _fail(self, answer: Answer) -> None:
        self.answer, self.rejected = answer, False
        self.violations = self._judgement = None
        if self._place is not None:
            self._place.withdraw()


def _enforces(rules: Sequence[Rule], topic: str) -> bool:
    """Whether these rules may fail a produce."""
    return any(rule.plugin.config.action.blocks for rule in rules) or bool(maskings(rules, topic))
