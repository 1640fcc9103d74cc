"""An idempotent producer, with the most dangerous habit of each real one."""

from collections import deque
from dataclasses import dataclass

from dqgate.idempotence.clients import ClientLibrary
from dqgate.plugin import NewRecord
from dqgate.protocol.batches import BatchHeader, build
from tests.idempotence.simulation.broker import SEQUENCES

RETRIABLE = (6, 7, 19)


class BrokenPromise(AssertionError):
    pass


@dataclass(eq=False)
class Batch:
    values: list
    sequence: int
    number: int = 0
    sent_in: int = -1
    """The epoch of its latest attempt."""
    was_oldest: bool = False
    """Whether every earlier batch was settled by then."""


class Client:
    """After a failed batch it bumps its epoch (Java), rewinds (franz-go) or skips (aiokafka)."""

    def __init__(self, rng, values, recovery):
        self.recovery = recovery
        self.library = ClientLibrary.AIOKAFKA if recovery == "skip" else ClientLibrary.OTHER
        self.acknowledged, self.failed = [], []
        self._rng = rng
        self._unsent = deque(values)
        self._restamps = rng.random() < 0.3
        self._window = 1 if recovery == "skip" else 5
        self._epoch = self._made = 0
        self._next = rng.choice([0, 0, SEQUENCES - rng.randint(1, 20)])
        self._open = []
        self._in_flight = deque()
        self._draining = self._must_bump = False

    @property
    def finished(self):
        return not (self._unsent or self._open or self._in_flight)

    @property
    def settled(self):
        return not self._open

    @property
    def awaits_response(self):
        return bool(self._in_flight)

    @property
    def can_send(self):
        waiting = self._unsent or self._to_resend()
        return bool(waiting) and not self._draining and len(self._in_flight) < self._window

    def send(self):
        if not self._open and self._rng.random() < 0.03:
            self._bump()
        if not self._to_resend():
            count = min(self._rng.randint(1, 4), len(self._unsent))
            values = [self._unsent.popleft() for _ in range(count)]
            self._open.append(Batch(values, self._next, self._made))
            self._made += 1
            self._next = (self._next + count) % SEQUENCES
        batch = self._to_resend()[0]
        batch.sent_in, batch.was_oldest = self._epoch, batch is self._open[0]
        self._in_flight.append(batch)
        records = [
            NewRecord(value=value, timestamp=self._rng.randint(0, 3) * self._restamps)
            for value in batch.values
        ]
        header = BatchHeader(producer_id=7, epoch=self._epoch, base_sequence=batch.sequence)
        return build(records, header)

    def receive(self, error):
        batch = self._in_flight.popleft()
        if batch in self._open:
            self._settle(batch, error)
        elif not error:
            raise BrokenPromise(f"{batch.values} succeeded after the client had failed them")
        self._resume_if_drained()

    def disconnected(self):
        self._in_flight.clear()
        self._resume_if_drained()

    def _to_resend(self):
        return [batch for batch in self._open if batch not in self._in_flight]

    def _settle(self, batch, error):
        if not error:
            # As librdkafka does, take every earlier batch as delivered too.
            for _ in range(self._open.index(batch) + 1):
                self.acknowledged += self._open.pop(0).values
            return
        follows_an_error, self._draining = self._draining, True
        if follows_an_error or error in RETRIABLE:
            return
        if error == 10:
            half = len(batch.values) // 2
            second = Batch(batch.values[half:], (batch.sequence + half) % SEQUENCES)
            self._open[:1] = [Batch(batch.values[:half], batch.sequence), second]
        elif error in (44, 87):
            self._give_up(batch)
        else:
            raise BrokenPromise(f"error {error} for the oldest batch, {batch}")

    def _give_up(self, batch):
        self.failed += self._open.pop(0).values
        self._must_bump = self.recovery == "bump"
        if self.recovery == "rewind":
            self.failed += [value for later in self._open for value in later.values]
            self._open, self._next = [], batch.sequence

    def _resume_if_drained(self):
        if not self._in_flight:
            self._draining = False
            if self._must_bump:
                self._bump()

    def _bump(self):
        self._epoch, self._next, self._must_bump = self._epoch + 1, 0, False
        for batch in self._open:
            batch.sequence = self._next
            self._next += len(batch.values)


class OvertakingClient(Client):
    """Like Java's, it doesn't wait for the responses behind an error.

    It bumps its epoch at once, and sends new batches while earlier ones are yet to be refused.
    """

    def __init__(self, rng, values):
        super().__init__(rng, values, "bump")
        self.library, self._next, self._restamps = ClientLibrary.JAVA, 0, False

    @property
    def can_send(self):
        if waiting := self._to_resend():
            return super().can_send and waiting[0] is self._open[0]
        # A broker recognises the retry of only five batches, so Kafka itself fails beyond that.
        return super().can_send and not (self._open and self._made - self._open[0].number >= 5)

    def _settle(self, batch, error):
        if not error:
            self._open.remove(batch)
            self.acknowledged += batch.values
        elif error in (44, 87):
            self._open.remove(batch)
            self.failed += batch.values
            self._bump()
        elif error == 45:
            if batch.was_oldest and batch.sent_in == self._epoch:
                raise BrokenPromise(f"error 45 for the oldest batch, {batch}")
        elif error not in RETRIABLE:
            raise BrokenPromise(f"error {error} for {batch}")
