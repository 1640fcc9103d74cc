"""Admits Produce requests: takes each batch through the rules, and starts the effects."""

import asyncio
from collections.abc import Callable, Mapping
from time import monotonic

from dqgate.config.settings import Settings
from dqgate.idempotence.producers import Producers
from dqgate.pacing import SLICE_S, next_slice
from dqgate.plugin import Action
from dqgate.produce import responses
from dqgate.produce.admission import Admission
from dqgate.produce.audit import AuditLog
from dqgate.produce.context import ProduceContext
from dqgate.produce.dead_letters import DeadLetters
from dqgate.produce.decompression import DecompressionBudget, Decompressor
from dqgate.produce.partition_batch import PartitionBatch
from dqgate.produce.session import ClientSession
from dqgate.produce.topic_ids import TopicNames
from dqgate.produce.waits import RequestWaits
from dqgate.protocol.produce import PartitionResponse, ProduceRequest, Topic
from dqgate.rules.ruleset import RuleSet
from dqgate.steps import Steps

_LONGEST_TOPIC = 249
"""Kafka's own limit. A longer name is answered at once, so that no cache or label keeps it."""


class Gate:
    def __init__(
        self,
        settings: Settings,
        rules: Callable[[], RuleSet],
        producers: Producers,
        dead_letters: DeadLetters,
        audit: AuditLog,
    ) -> None:
        self._rules = rules
        self._producers = producers
        self._dead_letters = dead_letters
        self._audit = audit
        self._decompressor = Decompressor(settings.limits)
        self._unacknowledged_wait_s = settings.unacknowledged_wait_ms / 1000
        self._topic_names = TopicNames(producers)
        self._own_topics = {settings.journal.topic, settings.rules_topic}

    def admit(
        self, request: ProduceRequest, session: ClientSession, arrived: float
    ) -> Steps[Admission]:
        """Judge a request. Call it for one request of a connection at a time, in their order."""
        rules_for, user, producers = self._rules().for_topic, session.sender.user, self._producers
        retry_until = 0 if request.acks else arrived + self._unacknowledged_wait_s
        waits = RequestWaits(request, session, producers.journal, retry_until)
        budget = DecompressionBudget(self._decompressor)
        context = ProduceContext(
            request, session, session.sender, producers, self._dead_letters, budget, waits
        )
        batches: list[PartitionBatch] = []
        has_effects, slice_ends = False, 0.0
        names: Mapping[Topic, str | PartitionResponse] = self._topic_names.known
        try:
            for partition, data in request.batches.items():
                if batches and (now := monotonic()) > slice_ends:
                    if slice_ends:
                        yield next_slice()
                        now = monotonic()
                    slice_ends = now + SLICE_S
                given = partition[0]
                topic = given if isinstance(given, str) else names.get(given)
                if topic is None:
                    names = yield self._topic_names.resolve(request, session)
                    topic = names[given]
                batch = PartitionBatch(context, partition, data)
                batches.append(batch)
                if not isinstance(topic, str):
                    batch.response = topic
                elif topic in self._own_topics:
                    batch.response = responses.OWN_TOPIC
                elif len(topic) > _LONGEST_TOPIC:
                    batch.response = responses.IMPOSSIBLE_TOPIC
                else:
                    yield from batch.admit(topic, rules_for(topic, user))
                    has_effects |= batch.effects is not None
        except BaseException:
            budget.release()
            raise
        waits.plugin_state.clear()  # It may hold the decompressed records.
        if not has_effects:
            budget.release()
            return Admission(context, batches)
        effects = asyncio.create_task(self._finish_effects(context, batches, arrived))
        return Admission(context, batches, effects, budget.weight)

    async def _finish_effects(
        self, context: ProduceContext, batches: list[PartitionBatch], arrived: float
    ) -> None:
        """Wait for every batch's effects, then audit the violations and apply any throttle."""
        try:
            for batch in batches:
                if batch.effects is not None:
                    await batch.effects
        finally:
            context.decompression.release()
        violations = [batch.violations for batch in batches if batch.violations]
        self._audit.record(context.session, context.sender, violations)
        delays = [
            finding.rule.plugin.config.throttle_time_ms
            for each in violations
            for finding in each.result.findings
            if finding.action is Action.THROTTLE
        ]
        for batch in batches:
            batch.violations = None  # They hold the batch's decompressed records.
        if delays:
            # Counted from arrival, or a queue of requests would add up to the client's timeout.
            await asyncio.sleep(arrived + max(delays) / 1000 - monotonic())
