"""One schedule: a seed picks the kinds of fault, and then what happens next, step by step."""

import asyncio
import random
from collections import Counter
from functools import partial

from dqgate.idempotence.clients import ClientLibrary
from dqgate.plugin import Unavailable
from tests.idempotence.simulation.broker import Broker
from tests.idempotence.simulation.client import BrokenPromise, Client, OvertakingClient
from tests.idempotence.simulation.gateway import Connection, Gateway, score

_RECORDS = 36
_FAULTY_STEPS = 250
_MOST_STEPS = 3000
_DROP, _BLOCK = "BLOCK_ONLY_INVALID_RECORDS", "BLOCK_WHOLE_BATCH"
_RULES = [(0, _DROP), (2, _DROP), (4, _DROP), (7, _DROP), (1, _BLOCK), (2, _BLOCK)]


class World:
    def __init__(self, seed, *, journal_is_on=True, restless=False, overtakes=False, roams=False):
        rng = self._rng = random.Random(seed)
        self.journal_is_on = journal_is_on
        self.journal, self.letters, self.happened = [], set(), Counter()
        values = [b"%03d:%d" % (number, rng.randint(0, 9)) for number in range(_RECORDS)]
        self.client = Client(rng, values, rng.choice(["bump", "bump", "rewind", "skip"]))
        self.broker = Broker(4 if self.client.recovery == "skip" else rng.choice([2, 4, 4]))
        if overtakes:
            self.client, self.broker = OvertakingClient(rng, values), Broker(4)
        self._rule = rng.choice(_RULES[1:])
        self._gateways = [Gateway(self, self._rule) for _ in range(2)]
        self._connections = [Connection(self._gateways[0], self.client.library)]
        self._waits = []
        self._thresholds = {value: set() for value in values}
        self._fault_rate = rng.choice([0.02, 0.05, 0.15])
        # A gateway that works on for a client that has left is safe only while verdicts are the
        # same everywhere: see "What no design avoids" in docs/guarantees.md.
        self._zombies = rng.random() < 0.3 and self._rule[1] == _DROP
        self._faults = [self._cut, self._crash, *([] if self._zombies else [self._change_rule])]
        self._restless, self._roams = restless, roams
        self._idle = []
        if restless:  # The client often moves on, from gateways whose journal is slow and failing.
            self._rule, self._zombies, self._fault_rate = _RULES[1 + seed % 3], True, 0.15
            self._faults = [*[self._cut] * 4, self._crash]
            for gateway in self._gateways:
                gateway.set_rule(self._rule)

    async def run(self):
        for step in range(_MOST_STEPS):
            if self.client.finished:
                return self._check()
            if step == _FAULTY_STEPS:
                self._fault_rate = 0
            if self._rng.random() < self._fault_rate / 2:
                fault = self._rng.choice(self._faults)
                self.happened[fault.__name__] += 1
                fault()
            elif steps := self._steps():
                self._rng.choice(steps)()
            await self._settle()
        raise BrokenPromise("the producer never finished")

    async def wait(self, gateway, what, effect):
        """A gateway's I/O, which ends when the schedule says so."""
        future = asyncio.get_running_loop().create_future()
        self._waits.append((gateway, what, effect, future))
        return await future

    async def _settle(self):
        for _ in range(4):
            await asyncio.sleep(0)
        for connection in self._connections:
            if not connection.gateway.dead:
                connection.advance()

    def _steps(self):
        current = self._connections[-1]
        steps = [partial(self._end_wait, wait) for wait in self._waits if not wait[0].dead]
        if self.client.can_send:
            steps += 2 * [lambda: current.to_gateway.append(self.client.send())]
        if current.to_client:
            steps.append(lambda: self.client.receive(current.to_client.popleft()))
        if self._roams and self._fault_rate and not self.client.awaits_response:
            steps.append(self._roam)
        for connection in self._connections:
            if connection.can_admit:
                steps.append(partial(self._admit, connection))
            if connection.to_broker:
                steps.append(partial(self._reach_broker, connection))
            if connection not in (current, *self._idle) and not connection.gone:
                steps.append(partial(setattr, connection, "gone", True))
        return steps

    def _admit(self, connection):
        for value, thresholds in self._thresholds.items():
            if value in connection.to_gateway[0]:
                thresholds.add(connection.gateway.least)
        connection.admit()

    def _end_wait(self, wait, fails=None):
        _, what, effect, future = wait
        if fails is None and self._restless and self._fault_rate:
            if what == "append" and self._rng.random() < 0.6:
                return
            fails = self._rng.random() < (0.4 if what == "append" else 0.03)
        self._waits.remove(wait)
        if fails is None:
            fails = self._rng.random() < self._fault_rate
        if not fails:
            future.set_result(effect())
            return
        self.happened[f"{what} failed"] += 1
        if self._rng.random() < 0.5:
            effect()  # A write can time out and still land.
        is_bug = what == "letters" and self._rng.random() < 0.3
        future.set_exception((RuntimeError if is_bug else Unavailable)("simulated"))

    def _reach_broker(self, connection):
        batch = connection.to_broker.popleft()
        errors = [7]
        if self.broker.is_next(batch):
            # These two clients are harmed by a broker's own rejection, with no gateway too.
            fragile = self.client.library in (ClientLibrary.AIOKAFKA, ClientLibrary.JAVA)
            errors += [6] if self._zombies or fragile else [6, 87]
        error = self._rng.choice(errors) if self._rng.random() < self._fault_rate else 0
        if error in (0, 7):
            error = self.broker.append(batch) or error
        self.happened[f"error {error}"] += 1
        connection.from_broker.append(error)

    def _cut(self):
        old = self._connections[-1]
        if not self._zombies:
            old.gone = True
            for _ in range(self._rng.randint(0, len(old.to_broker))):
                self._reach_broker(old)
            old.to_broker.clear()
            self._end_appends(old.gateway)
        self.client.disconnected()
        self._connect()

    def _roam(self):
        """The partition's leader changes, and the client keeps its connection to the old one."""
        left = self._connections[-1]
        self._idle = [connection for connection in self._idle if not connection.gone]
        # Going back with an unsettled batch is safe only while verdicts are the same everywhere:
        # see "Gaps around rule changes" in docs/guarantees.md.
        if self._idle and (self._zombies or self.client.settled):
            self.happened["returned"] += 1
            self._connections.remove(self._idle[0])
            self._connections.append(self._idle.pop(0))
        else:
            self._connect()
        self._idle.append(left)

    def _connect(self):
        gateway = self._rng.choice(self._gateways)
        self._connections.append(Connection(gateway, self.client.library))

    def _crash(self):
        gateway = self._connections[-1].gateway
        self._gateways[self._gateways.index(gateway)] = Gateway(self, self._new_rule())
        for wait in self._waits:
            if wait[0] is gateway and self._rng.random() < 0.5:
                wait[2]()
        self._waits = [wait for wait in self._waits if wait[0] is not gateway]
        gateway.dead = True
        for connection in self._connections:
            connection.gone |= connection.gateway is gateway
        self._cut()

    def _end_appends(self, gateway):
        for wait in [w for w in self._waits if w[0] is gateway and w[1] == "append"]:
            self._end_wait(wait)

    def _new_rule(self):
        return self._rule if self._zombies else self._rng.choice(_RULES)

    def _change_rule(self):
        self._rng.choice(self._gateways).set_rule(self._new_rule())

    def _check(self):
        stored, client = self.broker.values, self.client
        problems = {
            "duplicated": [value for value, count in Counter(stored).items() if count > 1],
            "reordered": stored != sorted(stored) and stored,
            "invalid": [v for v in stored if score(v) < min(self._thresholds[v])],
            "stored, though reported failed": [v for v in client.failed if v in stored],
            "lost": [
                value
                for value in client.acknowledged
                if value not in stored
                and (value not in self.letters or score(value) >= max(self._thresholds[value]))
            ],
        }
        if found := {name: values for name, values in problems.items() if values}:
            raise BrokenPromise(found)
