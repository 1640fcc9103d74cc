"""A cluster as tests see it: make topics, and read what the brokers really hold."""

import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from tests.support.raw import RawClient
from tests.support.waiting import wait_until

TIMEOUT = 60


def unique(prefix: str = "t") -> str:
    """A name for a topic, group or transaction that is also a plain SQL identifier."""
    return f"{prefix}_{uuid.uuid4().hex[:10]}"


@dataclass(frozen=True)
class Stored:
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]

    @property
    def json(self) -> Any:
        return orjson.loads(self.value)

    def header(self, name: str) -> str | None:
        """The last header of that name, as text."""
        value = dict(self.headers).get(name)
        return None if value is None else value.decode()


class Kafka:
    """`settings` are librdkafka's, for a cluster that needs a login."""

    def __init__(self, bootstrap: str, settings: Mapping[str, object] | None = None) -> None:
        self.bootstrap = bootstrap
        self.settings = {
            "bootstrap.servers": bootstrap,
            "retry.backoff.ms": 20,
            "log_level": 2,
            **(settings or {}),
        }
        self.admin = AdminClient(self.settings)

    def brokers(self) -> dict[int, tuple[str, int]]:
        brokers = self.admin.list_topics(timeout=TIMEOUT).brokers
        return {id_: (broker.host, broker.port) for id_, broker in brokers.items()}

    def topics(self) -> set[str]:
        return set(self.admin.list_topics(timeout=TIMEOUT).topics)

    def leader(self, topic: str, partition: int = 0) -> int:
        return self._partitions(topic)[partition].leader.id

    def move_leader(self, topic: str, partition: int = 0) -> int:
        """Hand a partition to its next replica, and return that id once every broker knows."""
        old = self._partitions(topic)[partition]
        replicas = [replica.id for replica in old.replicas]
        first = (replicas.index(old.leader.id) + 1) % len(replicas)
        replicas = replicas[first:] + replicas[:first]
        addresses = {id_: f"{host}:{port}" for id_, (host, port) in self.brokers().items()}
        with RawClient(addresses[replicas[0]]) as client:
            wanted = {"partition_index": partition, "replicas": replicas}
            client.call(
                "alter_partition_reassignments", 0, topics=[{"name": topic, "partitions": [wanted]}]
            )

            def elected() -> bool:
                election = [{"topic": topic, "partitions": [partition]}]
                client.call("elect_leaders", 2, election_type=0, topic_partitions=election)
                return client.leader(topic, partition) == addresses[replicas[0]]

            wait_until(elected, f"a new leader of {topic}")
        for address in addresses.values():
            with RawClient(address) as client:
                wait_until(
                    lambda: client.leader(topic, partition) == addresses[replicas[0]],
                    f"{address} to learn the new leader",
                )
        return replicas[0]

    def create_topic(self, name: str | None = None, **options: Any) -> str:
        """Make one topic, with the options of `create_topics`, and return its name."""
        name = name or unique()
        self.create_topics([name], **options)
        return name

    def create_topics(
        self,
        names: Sequence[str],
        *,
        partitions: int = 1,
        replicas: Sequence[Sequence[int]] | None = None,
        config: Mapping[str, object] | None = None,
    ) -> None:
        """Make topics and wait until they take writes. `replicas` places each partition."""
        options: dict[str, Any] = {"config": {k: str(v) for k, v in (config or {}).items()}}
        if replicas:
            partitions = len(replicas)
            options["replica_assignment"] = [list(brokers) for brokers in replicas]
        topics = [NewTopic(name, partitions, **options) for name in names]
        for future in self.admin.create_topics(topics, request_timeout=TIMEOUT).values():
            future.result()
        every = [TopicPartition(name, index) for name in names for index in range(partitions)]
        wait_until(lambda: self._ends(every), f"the leaders of {names[0]}")

    def end_offsets(self, topic: str) -> list[int]:
        """Each partition's high watermark."""
        return wait_until(lambda: self._ends(self._every(topic)), f"the offsets of {topic}")

    def read(self, topic: str, *, committed: bool = False, at_least: int = 0) -> list[Stored]:
        """Everything in a topic, by partition and offset.

        With `committed`, first wait for open transactions to end, and leave out aborted records.
        `at_least` waits for that many, as is needed after a write with acks below `all`.
        """
        every = wait_until(lambda: self._every(topic), f"the topic {topic}")
        if committed:
            ends = self.end_offsets(topic)

            def settled() -> bool:
                stable = self._ends(every, IsolationLevel.READ_COMMITTED)
                return bool(stable) and all(map(int.__ge__, stable, ends))

            wait_until(settled, f"the transactions on {topic} to end")
        consumer = Consumer(
            {
                **self.settings,
                "group.id": "reader",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "check.crcs": True,
                "fetch.wait.max.ms": 10,
                "fetch.error.backoff.ms": 20,
                "isolation.level": "read_committed" if committed else "read_uncommitted",
            }
        )
        try:
            # Knowing the leaders first saves librdkafka's half-second wait for them.
            consumer.list_topics(topic, timeout=TIMEOUT)
            consumer.assign([TopicPartition(topic, p.partition, OFFSET_BEGINNING) for p in every])
            records = _drain(consumer, topic, len(every), at_least)
        finally:
            consumer.close()
        return sorted(records, key=lambda record: (record.partition, record.offset))

    def values(self, topic: str, **options: Any) -> list[bytes | None]:
        return [record.value for record in self.read(topic, **options)]

    def _partitions(self, topic: str) -> dict[int, Any]:
        # Unlike list_topics(topic), this never creates the topic.
        future = self.admin.describe_topics(TopicCollection([topic]), request_timeout=TIMEOUT)[
            topic
        ]
        try:
            return {partition.id: partition for partition in future.result().partitions}
        except KafkaException:
            return {}

    def _every(self, topic: str) -> list[TopicPartition]:
        return [TopicPartition(topic, index) for index in sorted(self._partitions(topic))]

    def _ends(
        self,
        partitions: Sequence[TopicPartition],
        isolation: IsolationLevel = IsolationLevel.READ_UNCOMMITTED,
    ) -> list[int] | None:
        if not partitions:
            return None
        latest = {partition: OffsetSpec.latest() for partition in partitions}
        futures = self.admin.list_offsets(latest, isolation_level=isolation, request_timeout=5)
        try:
            return [futures[partition].result().offset for partition in partitions]
        except KafkaException:
            return None


def _drain(consumer: Consumer, topic: str, partitions: int, at_least: int) -> list[Stored]:
    records: list[Stored] = []
    ended: set[int] = set()
    deadline = time.monotonic() + TIMEOUT
    while len(ended) < partitions or len(records) < at_least:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{topic} gave {len(records)} records, wanted at least {at_least}")
        message = consumer.poll(0.1)
        if message is None:
            continue
        if error := message.error():
            if error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            ended.add(message.partition())
            continue
        ended.discard(message.partition())
        deadline = time.monotonic() + TIMEOUT
        records.append(
            Stored(
                message.partition(),
                message.offset(),
                message.timestamp()[1],
                message.key(),
                message.value(),
                message.headers() or [],
            )
        )
    return records
