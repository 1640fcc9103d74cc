"""Real producers that keep sending seeded records, each on its own thread."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random

from tests.support.chaos.ledger import Receipt, Rule
from tests.support.drivers import ClientError, Driver
from tests.support.records import Message
from tests.support.registry import frame
from tests.support.sequenced import AGES

PARTITIONS = 3
_CHUNK = 600
_IDLING_CHUNK, _IDLING_PAUSE_S = 150, 0.1
_PATIENCE_MS = 240_000

# Small batches keep several in flight. Nothing here changes what a client promises.
_COMMON = {"reconnect.backoff.max.ms": 200, "retry.backoff.max.ms": 200}
_SETTINGS = {
    "Java": {"batch.size": 2048, "max.block.ms": _PATIENCE_MS},
    "librdkafka": {"batch.num.messages": 40, "log_level": 4},
}


class Source:
    """One producer. Each chunk of records is sent at once, and is a transaction where it can be."""

    def __init__(
        self, driver: Driver, mode: str, codec: str, bootstrap: str, topic: str, seed: int
    ) -> None:
        self.name = f"{driver.client}-{mode}"
        self.receipts: list[Receipt] = []
        self.errors: set[str] = set()
        self._topic = topic
        self._transactional = mode == "transactional"
        self._random = Random(f"{seed} {self.name}")
        settings = _COMMON | _SETTINGS[driver.client]
        settings |= {"client.id": self.name, "delivery.timeout.ms": _PATIENCE_MS}
        if self._transactional:
            settings["transaction.timeout.ms"] = _PATIENCE_MS
        driver.timeout = _PATIENCE_MS / 1000 + 30
        self.producer = driver.producer(bootstrap, mode, codec=codec, settings=settings)

    def send_chunk(self, count: int, schema_ids: Callable[[int], int], rules: list[Rule]) -> None:
        """`rules` is every rule so far, and may grow meanwhile."""
        first, since = len(self.receipts), len(rules) - 1
        # A hundredth of the records is invalid only under the tightened rule.
        invalid = self._random.uniform(0.01, 0.04)
        weights = invalid, 0.01, 0.99 - invalid
        ages = self._random.choices([AGES[kind] for kind in "xbv"], weights, k=count)
        messages = [
            Message(
                frame(schema_ids(number), b'{"id":%d,"age":%d}' % (number, age)),
                key=b"%s:%d" % (self.name.encode(), number),
                partition=number % PARTITIONS,
            )
            for number, age in enumerate(ages, first)
        ]
        aborted = self._transactional and self._random.random() < 0.1
        if self._transactional:
            self.producer.begin()
        outcomes = self.producer.produce(self._topic, messages)
        in_force = tuple(rules[since:])
        self.errors |= {outcome.error for outcome in outcomes if outcome.error}
        ended = not self._transactional or self._end_transaction(abort=aborted)
        self.receipts += [
            Receipt(outcome.message.key, age, in_force, outcome.acknowledged and ended, aborted)
            for outcome, age in zip(outcomes, ages, strict=True)
        ]

    def _end_transaction(self, *, abort: bool) -> bool:
        try:
            self.producer.abort() if abort else self.producer.commit()
        except ClientError as error:
            self.errors.add(str(error))
            self.producer.abort()
            return False
        return True


@contextmanager
def flowing(
    sources: Sequence[Source], until: int, schema_ids: Callable[[int], int], rules: list[Rule]
) -> Iterator[None]:
    """Send throughout the block, for a chunk after it, and `until` each has sent that many."""
    over = threading.Event()

    def flow(source: Source) -> None:
        while not over.is_set():
            # Half is kept for after the fault. A long one, such as a restart, gets a trickle.
            if len(source.receipts) < halfway[source]:
                source.send_chunk(_CHUNK, schema_ids, rules)
            elif not over.wait(_IDLING_PAUSE_S):
                source.send_chunk(_IDLING_CHUNK, schema_ids, rules)
        source.send_chunk(_CHUNK, schema_ids, rules)
        while len(source.receipts) < until:
            source.send_chunk(_CHUNK, schema_ids, rules)

    halfway = {source: (len(source.receipts) + until) // 2 for source in sources}
    with ThreadPoolExecutor(len(sources)) as threads:
        flows = [threads.submit(flow, source) for source in sources]
        try:
            yield
        finally:
            over.set()
            for each in flows:
                each.result()
