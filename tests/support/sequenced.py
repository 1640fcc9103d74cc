"""An idempotent producer whose every sequence number and retry is the test's choice.

A batch is its first sequence number and a letter for each record: `v` is valid, `x` is invalid,
and `b`, the borderline, is invalid only under the tightened rule. A record's id is its sequence
number, so `stored()` shows at a glance what was dropped, lost or doubled.
"""

import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from tests.support.gateway import GatewayProcess, sql_rule
from tests.support.guarded import DROP
from tests.support.kafka import Kafka, Stored, unique
from tests.support.raw import RawClient, batch, produce_request, results
from tests.support.waiting import wait_until

OK, TOO_LARGE, TRY_AGAIN, NOT_ALLOWED = 0, 10, 19, 29
POLICY_VIOLATION, OUT_OF_ORDER, FENCED, INVALID_RECORD = 44, 45, 47, 87
UNKNOWN_TOPIC_ID = 100
SEQUENCES = 1 << 31
USUAL, TIGHTENED = 18, 21
AGES = {"v": 30, "b": 20, "x": 12}

_TIMESTAMP = 1_700_000_000_000


class RawProducer:
    def __init__(self, kafka: Kafka, topic: str, producer_id: int | None = None) -> None:
        self.topic = topic
        self.epoch = 0
        self.client: RawClient | None = None
        self._kafka = kafka
        if producer_id is None:
            with RawClient(kafka.bootstrap) as client:
                producer_id = client.new_producer_id()
        self.id = producer_id

    def through(self, server: Any, partition: int = 0) -> Self:
        """Leave the present connection for a new one, to anything that has a `bootstrap`."""
        self.close()
        self.client = RawClient.to_leader(server.bootstrap, self.topic, partition)
        return self

    def close(self) -> None:
        if self.client is not None:
            self.client.close()

    def batch(
        self, sequence: int, kinds: str, *, first_id: int | None = None, padding: int = 0, **options
    ) -> bytes:
        """`padding` is that many bytes in each record which no codec can shrink."""
        values = [
            b'{"id":%d,"age":%d,"pad":"%s"}' % (number, AGES[kind], noise(padding))
            for number, kind in enumerate(kinds, sequence if first_id is None else first_id)
        ]
        header = {"producer_id": self.id, "epoch": self.epoch, "sequence": sequence % SEQUENCES}
        return batch(values, **{"timestamp": _TIMESTAMP, **header, **options})

    def post(self, sequence: int, kinds: str, partition: int = 0, **options: Any) -> None:
        """Send without waiting for the answer."""
        records = self.batch(sequence, kinds, **options)
        self.client.send(produce_request({(self.topic, partition): records}))

    def answer(self) -> Any:
        [result] = results(self.client.receive()).values()
        return result

    def errors(self, count: int) -> list[int]:
        return [self.answer().error_code for _ in range(count)]

    def send(self, sequence: int, kinds: str, **options: Any) -> int:
        self.post(sequence, kinds, **options)
        return self.answer().error_code

    def store(self, sequence: int, kinds: str, **options: Any) -> int:
        """Send a batch that must be acknowledged, and return its offset."""
        self.post(sequence, kinds, **options)
        result = self.answer()
        assert result.error_code == OK, result
        return result.base_offset

    def stored(self, **options: Any) -> list[int]:
        return ids(self._kafka.read(self.topic, **options))


def noise(size: int) -> bytes:
    """Text of that length, which shrinks by no more than half."""
    return os.urandom(size // 2).hex().encode()


def ids(records: list[Stored]) -> list[int]:
    return [record.json["id"] for record in records]


class Dropping:
    """A family of topics under one rule that drops, with their dead-letter topic and journal."""

    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._name = unique("dropping")
        self._producers = ExitStack()
        self.letters = kafka.create_topic(unique("dead"))
        self.journal = unique("_journal")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._producers.close()

    def plugins(self, age: int | None = USUAL) -> list[dict[str, Any]]:
        config = {"action": DROP, "topicRegex": f"{self._name}_.+", "deadLetterTopic": self.letters}
        return [] if age is None else [sql_rule(self._name, f"age > {age}", **config)]

    def topic(self, **options: Any) -> str:
        # The records' timestamps are old, and retention mustn't take them.
        options["config"] = {"retention.ms": -1, **options.get("config", {})}
        return self._kafka.create_topic(unique(self._name), **options)

    def producer(self, server: Any, topic: str | None = None, **options: Any) -> RawProducer:
        """A new producer, connected to `server`, and on a new topic unless one is given."""
        producer = RawProducer(self._kafka, topic or self.topic(), **options)
        self._producers.callback(producer.close)
        return producer.through(server)

    def dead(self, topic: str) -> list[int]:
        letters = self._kafka.read(self.letters)
        return ids([letter for letter in letters if letter.header("X-TOPIC") == topic])

    @contextmanager
    def changed(self, gateway: GatewayProcess, age: int | None) -> Iterator[None]:
        """Give a running gateway another rule, or none, for the length of the block."""
        self._reload(gateway, age)
        try:
            yield
        finally:
            self._reload(gateway, USUAL)

    def _reload(self, gateway: GatewayProcess, age: int | None) -> None:
        def reloads() -> int:
            return gateway.logs().count("reloaded the plugin files")

        before = reloads()
        gateway.write_plugins(self.plugins(age))
        gateway.signal(signal.SIGHUP)
        wait_until(lambda: reloads() > before, "the rule to change")
