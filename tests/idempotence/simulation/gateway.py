"""The real gate, with everything that it waits for under the schedule's control."""

import asyncio
import itertools
import struct
from collections import deque
from types import SimpleNamespace

from dqgate.config.settings import Settings
from dqgate.idempotence.journal import Journal
from dqgate.idempotence.producers import Producers
from dqgate.plugin import Plugin, PluginConfig, Reason, Sender, Verdict, Violation
from dqgate.produce.dead_letters import DeadLetters
from dqgate.produce.gate import Gate
from dqgate.protocol.frames import request_header
from dqgate.protocol.produce import PartitionResponse, ProduceRequest, ProduceResponse
from dqgate.rules.ruleset import Rule, RuleSet
from dqgate.steps import start

PARTITION = ("t", 0)

_SETTINGS = Settings()
_EMPTY_REQUEST = struct.pack(">ihhihhhii", 0, 0, 7, 1, -1, -1, -1, 1000, 0)
_ids = itertools.count()


def score(value):
    return int(value.split(b":")[1])


class _AtLeast(Plugin):
    def __init__(self, gateway, least, action):
        self.config = PluginConfig(action=action, dead_letter_topic="dlq", add_error_header=False)
        self._gateway, self._least = gateway, least

    def clears(self, batch):
        return all(score(record.value) >= self._least for record in batch.records)

    async def judge(self, batch):
        await self._gateway.wait("registry")
        low = [i for i, record in enumerate(batch.records) if score(record.value) < self._least]
        return Verdict([Violation(index, [Reason("too low")]) for index in low])


class Gateway:
    def __init__(self, world, rule):
        self.world = world
        self.dead = False
        self._read = 0
        self.set_rule(rule)
        journal = Journal(self if world.journal_is_on else None, 400_000)
        producers = Producers(journal, self._last_stored, 100, 400_000)
        audit = SimpleNamespace(record=lambda *_: None)
        letters = DeadLetters(lambda _: self)
        self.gate = Gate(_SETTINGS, lambda: self._rules, producers, letters, audit)

    def set_rule(self, rule):
        self.least, action = rule
        plugin = _AtLeast(self, self.least, action)
        self._rules = RuleSet([Rule("r", "sim", plugin)] if self.least else [])

    async def wait(self, what, effect=lambda: None):
        return await self.world.wait(self, what, effect)

    async def write(self, records, source, partition):
        await self.wait("letters", lambda: self.world.letters.update(r.value for r in records))

    async def append(self, records):
        await self.wait("append", lambda: self.world.journal.extend(records))

    async def catch_up(self, apply):
        end = len(self.world.journal)
        await self.wait("read")
        for record in self.world.journal[self._read : end]:
            apply(record)
        self._read = max(self._read, end)

    async def _last_stored(self, *_):
        return await self.wait("describe", self.world.broker.tip)


class Connection:
    """What `proxy.pipeline` does, with each hop a separate step."""

    sender = Sender()
    remote_address = "client:1"

    def __init__(self, gateway, library):
        self.gateway = gateway
        self.id = next(_ids)
        self.client = library
        self.gone = False
        self.to_gateway, self.to_broker, self.from_broker = deque(), deque(), deque()
        self.to_client = deque()
        self._admitting, self._authorised = None, False
        self._admitted, self._in_flight = deque(), deque()

    async def authorise(self, request, topic):
        if not self._authorised:
            await self.gateway.wait("probe")
            self._authorised = True
        return 0

    @property
    def can_admit(self):
        return bool(self.to_gateway) and self._admitting is None and not self.gone

    def admit(self):
        template = ProduceRequest(_EMPTY_REQUEST, request_header(_EMPTY_REQUEST))
        frame = template.with_batches({PARTITION: self.to_gateway.popleft()})
        if rest := start(self._admit(ProduceRequest(frame, template.header))):
            self._admitting = asyncio.ensure_future(rest)
        else:
            self.gateway.world.happened["admitted at once"] += 1
            self.advance()

    def _admit(self, request):
        self._admitted.append((yield from self.gateway.gate.admit(request, self, 0)))

    def _forward(self, admission, frame):
        self._in_flight.append((admission, frame))
        if frame and not self.gone:
            request = ProduceRequest(frame, request_header(frame))
            self.to_broker.append(bytes(request.batches[PARTITION]))

    def advance(self):
        """All that the gateway does without waiting."""
        if self._admitting is not None and self._admitting.done():
            self._admitting.result()
            self._admitting = None
        while self._admitted and (not (effects := self._admitted[0].effects) or effects.done()):
            if effects:
                effects.result()
            admission = self._admitted.popleft()
            self._forward(admission, admission.outbound())
        while self._in_flight and (self.gone or not self._in_flight[0][1] or self.from_broker):
            admission, frame = self._in_flight.popleft()
            if self.gone:
                admission.abandon()
                continue
            header, reply = request_header(_EMPTY_REQUEST), None
            if frame:
                response = {PARTITION: PartitionResponse(self.from_broker.popleft())}
                reply = ProduceResponse(header).encode([PARTITION], response, None)
            response = ProduceResponse.parse(admission.respond(reply, None), header)
            self.to_client.append(response.errors[PARTITION])
