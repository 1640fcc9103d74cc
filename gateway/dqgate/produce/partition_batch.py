"""One partition's batch of a Produce request, from its verdict to its outcome.

1. `admit` runs the rules, and gets an idempotent batch its sequence number from a `SequenceSlot`.
   Batches are admitted in their order of arrival.
2. `effects`, a task, writes the dead letters and then the journal. It runs beside the effects of
   other batches, and can still fail this one.
3. Either `data` is forwarded to the broker, or the gateway gives `response` itself.
4. `complete` records whether the batch was stored.
"""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from dqgate.cluster import Refused
from dqgate.cluster.writer import TOO_LARGE
from dqgate.dlq.letters import default_ledger
from dqgate.idempotence.decisions import (
    KEEP_ALL,
    BatchMetadata,
    DropRequest,
    Drops,
    SequenceDecision,
)
from dqgate.idempotence.errors import ON_ANOTHER_CONNECTION
from dqgate.idempotence.slot import SequenceSlot
from dqgate.plugin import Batch, Unavailable
from dqgate.produce import outcomes, responses
from dqgate.produce.chain import BatchResult, RuleCount, maskings, run_rules
from dqgate.produce.context import ProduceContext
from dqgate.produce.dead_letters import BatchViolations
from dqgate.protocol.batches import (
    BatchHeader,
    Corrupt,
    build_unstorable,
    read_header,
    rebuild,
    with_sequence,
)
from dqgate.protocol.codecs import Codec
from dqgate.protocol.errors import Code
from dqgate.protocol.produce import Partition, PartitionResponse
from dqgate.protocol.records import Records
from dqgate.protocol.wire import Bytes, LimitExceeded, Malformed
from dqgate.rules.ruleset import Rule
from dqgate.steps import Steps

_INLINE_REBUILD_BYTES = 2 << 20
_INLINE_SLOW_REBUILD_BYTES = 128 << 10
"""For gzip and for rewrites. A larger batch is rebuilt in a thread, as one of its effects."""
_NO_HEADER = BatchHeader()
_NOT_IDEMPOTENT = SequenceDecision()
"""A batch with no producer id is never a known retry, so its verdict always takes effect."""
_PARTITION_ADDED = Code.CORRUPT_MESSAGE
"""The broker's answer to an unstorable batch, once its partition is part of the transaction."""


class PartitionBatch:
    __slots__ = (
        "_context",
        "_pending_rebuild",
        "_result",
        "_slot",
        "_topic",
        "data",
        "dropped",
        "effects",
        "header",
        "partition",
        "rejected",
        "response",
        "violations",
    )

    def __init__(self, context: ProduceContext, partition: Partition, data: Bytes) -> None:
        self.partition = partition
        """As the request gives it, with the topic's name or its id."""
        self.data = data
        self.dropped = 0
        """How many records `data` lacks."""
        self.header = _NO_HEADER
        self.response: PartitionResponse | None = None
        """The gateway's own response. While it is None, the batch is to be forwarded."""
        self.rejected = False
        """Whether `response` is the rules' rejection, and not some other failure."""
        self.effects: asyncio.Task[bool] | None = None
        self.violations: BatchViolations | None = None
        """The violations to act on. A retry has none, and nor has a batch that must be resent."""
        self._context = context
        self._pending_rebuild: Callable[[], bytes] | None = None
        self._result: BatchResult | None = None
        self._slot: SequenceSlot | None = None

    @property
    def failed(self) -> bool:
        return self.response is not None and self.response.error != Code.NONE

    def admit(self, topic: str, rules: Sequence[Rule]) -> Steps[None]:
        self._topic = topic
        context, index = self._context, self.partition[1]
        try:
            header = self.header = read_header(self.data)
        except Malformed as error:
            if _enforces(rules, topic):
                self.response = outcomes.unreadable(topic, error)
            return
        step, slot, decision = "journal", None, _NOT_IDEMPOTENT
        replay = context.request.replay
        try:
            if replay is not None and replay.dry_run:
                step = "judge"
                yield context.waits.authorise(topic)  # No broker will, and a verdict tells a rule.
                yield from self._judge(rules)
                self.response = self.response or responses.ACKNOWLEDGED
                return
            if header.producer_id >= 0:
                session = context.session
                key = (topic, index, header.producer_id)
                metadata = BatchMetadata(
                    session.id, header.epoch, header.base_sequence, header.record_count, self.data
                )
                slot = SequenceSlot(context.producers, key, metadata, session.client, context.waits)
                self._slot = slot
                if slot.producer is None:
                    yield slot.resume()
            if rules:
                step = "judge"
                yield from self._judge(rules)
            if slot is not None:
                if self.violations or self.response or not slot.admit_next():
                    step = "journal"
                    yield from slot.decide(self._drop_request(), self._outlives_transaction)
                    self._keep_first_verdict(slot.decision)
                decision = slot.decision
            if self.response is None and self._needs_rebuilding(decision):
                yield from self._rebuild(decision)
        except Exception as error:
            self._fail(outcomes.failure(step, topic, error))
            return
        if self.violations is None and not (self._pending_rebuild or (slot and slot.must_wait)):
            self._count()
            return
        self.effects = asyncio.create_task(self._run_effects())
        if slot is not None:
            slot.enqueue(self.effects)

    def fail_if_superseded(self) -> None:
        """Call it just before forwarding, since the producer may have reconnected meanwhile."""
        if self._slot is not None and self._slot.is_superseded and not self.failed:
            self._fail(ON_ANOTHER_CONNECTION)

    def share_failure(self, response: PartitionResponse) -> None:
        """Fail along with another batch of the request. What was journaled for this one stands."""
        self.response = response
        if self._slot is not None:
            self._slot.mark_failed()

    def complete(self, error: int | None) -> None:
        """`error` is the broker's code: 0 if we respond ourselves, None if nobody responds."""
        if self.dropped and self.dropped == self.header.record_count and error == _PARTITION_ADDED:
            self.response, error = responses.ACKNOWLEDGED, Code.NONE
        elif error and error in TOO_LARGE:
            sent = self._context.request.batches[self.partition]
            outcomes.too_large(self._topic, len(sent), len(self.data))
        if self._slot is not None:
            self.response = self._slot.complete(self.response, error)

    # Admission

    def _judge(self, rules: Sequence[Rule]) -> Steps[None]:
        context, topic, index = self._context, self._topic, self.partition[1]
        try:
            records = yield from context.decompression.unpack(self.data, self.header)
        except (Malformed, LimitExceeded, Unavailable) as error:
            self._leave_unjudged(rules, error)
            return
        waits, offsets = context.waits, range(self.header.record_count)
        batch = Batch(topic, index, records, offsets, context.sender, waits.plugin_state)
        replay = context.request.replay
        while self._result is None:
            try:
                self._result = yield from run_rules(rules, batch, replay is not None)
            except Unavailable as error:
                yield waits.pause_before_retry(error)
        result = self._result
        if not result.findings:
            return
        # Dead letters are written under the gateway's login, so check the client's right first.
        yield waits.authorise(topic)
        if replay is not None and (result.dropped or replay.dry_run):
            # Nothing is stored, and these records were reported when they first came.
            self._result = None
            if result.dropped:
                self.rejected, self.response = True, responses.rejection(result)
            return
        violations = BatchViolations(
            topic,
            index,
            self.header,
            result,
            maskings(rules, topic),
            context.sender,
            str(context.session.remote_address),
            replay.dead_letter_topic if replay else None,
        )
        if replay is not None and replay.dead_letter_topic in violations.dead_letter_topics:
            # Only a login that could also discard dead letters may store a record without one.
            yield waits.authorise(default_ledger(replay.dead_letter_topic))
        self.violations = violations
        if result.rejected:
            self.rejected = True
            self._reject(responses.rejection(result))

    def _leave_unjudged(
        self, rules: Sequence[Rule], error: Malformed | LimitExceeded | Unavailable
    ) -> None:
        if not _enforces(rules, self._topic):  # The broker decides whether to take it.
            count = self.header.record_count
            self._result = BatchResult((), [RuleCount(rule, count, count) for rule in rules])
        elif isinstance(error, Corrupt | Unavailable):  # Clients retry these: they are no verdict.
            raise error
        else:
            self.response = outcomes.unreadable(self._topic, error)

    def _reject(self, response: PartitionResponse) -> None:
        self.response = self._context.session.client.adapt_rejection(response, self.header)

    @property
    def _outlives_transaction(self) -> bool:
        """Whether the numbering goes on after a transaction. Under protocol v2 it starts again."""
        return self.header.transactional and not self._context.request.adds_partitions

    def _drop_request(self) -> DropRequest:
        violations = self.violations
        if self.failed:
            context = self._context
            skips = context.session.client.skips_rejected(self.header.transactional)
            skips = skips and context.request.replay is None  # A replay takes a new producer id.
            mandatory = violations is None or bool(violations.masks)
            return DropRequest(Drops(self.header.record_count, rejected=True), skips, mandatory)
        if violations is not None and violations.result.dropped:
            drops = Drops.of(violations.result.dropped)
            return DropRequest(drops, mandatory=bool(violations.masks))
        return KEEP_ALL

    def _keep_first_verdict(self, decision: SequenceDecision) -> None:
        """A retry gets the verdict of its first attempt, whatever the rules say now."""
        if not decision.is_retry:
            return
        self.violations = None
        if decision.entry is None:
            self.response = responses.ACKNOWLEDGED
        elif not decision.entry.drops.rejected:
            self.response = None
        elif not self.failed:
            self._reject(responses.REJECTED_BEFORE)

    def _needs_rebuilding(self, decision: SequenceDecision) -> bool:
        entry, result = decision.entry, self._result
        if entry is not None and (entry.shift or entry.drops.count):
            return True
        return result is not None and bool(result.dropped or result.rewrites)

    def _rebuild(self, decision: SequenceDecision) -> Steps[None]:
        """Apply the drops, the rewrites and the new sequence number to `data`."""
        header, entry, result = self.header, decision.entry, self._result
        sequence = entry.sequence if entry else header.base_sequence
        dropped = result.dropped if result else None
        if entry is not None and decision.is_retry:
            dropped = entry.drops.indexes()
        rewrites = result.rewrites if result else {}
        self.dropped = len(dropped or ())
        if self.dropped == header.record_count:
            if self._context.request.adds_partitions and header.base_sequence == 0:
                # This is the transaction's first batch for the partition, and a transaction with
                # no partition can't commit. The broker adds one before it looks at the records.
                self.data = build_unstorable(header)
            else:
                self.response = responses.ACKNOWLEDGED
        elif dropped or rewrites:
            records = result.records if result else ()
            if not records:  # A retry keeps its drops even if its topic has no rules by now.
                records = yield from self._context.decompression.unpack(self.data, header)
            assert isinstance(records, Records)
            like = header._replace(base_sequence=sequence)
            build = partial(rebuild, records, dropped or (), rewrites, like)
            slow = rewrites or header.codec == Codec.GZIP
            if len(records.data) > (_INLINE_SLOW_REBUILD_BYTES if slow else _INLINE_REBUILD_BYTES):
                self._pending_rebuild = build
            else:
                self.data = build()
        elif sequence != header.base_sequence:
            self.data = with_sequence(self.data, header, sequence)

    # Effects

    async def _run_effects(self) -> bool:
        """Write the dead letters, then the journal. Returns whether later batches may go on."""
        slot, step = self._slot, "dead_letter"
        try:
            problem = await self._write_letters_and_rebuild()
            if slot is not None:
                slot.decision.dead_letters_written = problem is None
                await slot.wait_turn()
            if isinstance(problem, Refused):
                step = "journal"
                await self._reject_instead(problem)
                return False
            if problem is not None:
                raise problem
            if slot is not None:
                step = "journal"
                await slot.save()
        except Exception as error:
            self._fail(outcomes.failure(step, self._topic, error))
            return False
        else:
            self._count()
            return True
        finally:
            if slot is not None:
                slot.dequeue()

    async def _write_letters_and_rebuild(self) -> Exception | None:
        """Returns a failure, since it must not be acted on until the earlier batches are done."""
        context, violations = self._context, self.violations
        build, self._pending_rebuild = self._pending_rebuild, None
        try:
            if violations is not None:  # They go first, so that no later batch's overtake them.
                await context.waits.with_retries(lambda: context.dead_letters.send(violations))
            if build is not None:
                self.data = await asyncio.to_thread(build)
        except Exception as error:
            return error
        return None

    async def _reject_instead(self, error: Refused) -> None:
        """The broker refuses the dead letters, so dropping would lose records: reject the batch."""
        self._reject(outcomes.dead_letters_refused(error))
        if self._result is not None:
            self._result.rejected = True
        self._count()
        if self._slot is not None:
            self._slot.withdraw()
            if (drop := self._drop_request()).skips_rejected:
                await self._slot.skip(drop)

    def _count(self) -> None:
        if self._result is not None and not (self._slot and self._slot.decision.is_retry):
            outcomes.count_records(self._topic, self._result, self._context.sender)
        self._result = None

    def _fail(self, response: PartitionResponse) -> None:
        self.response, self.rejected = response, False
        self.violations = self._result = None
        if self._slot is not None:
            self._slot.withdraw()


def _enforces(rules: Sequence[Rule], topic: str) -> bool:
    """Whether these rules may fail a produce."""
    return any(rule.plugin.config.action.blocks for rule in rules) or bool(maskings(rules, topic))
