"""Transactions under both protocols. Java and franz-go speak v2 (KIP-890), and librdkafka v1."""

import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.support.kafka import unique
from tests.support.raw import RawClient
from tests.support.records import Message, user
from tests.support.relay import ends_a_transaction, produce_to
from tests.support.sequenced import FENCED, OK, OUT_OF_ORDER, Dropping
from tests.support.waiting import wait_until

VALID = [user(number) for number in range(4)]
INVALID = user(9, valid=False)


@pytest.fixture(scope="module")
def dropping(kafka):
    with Dropping(kafka) as dropping:
        yield dropping


@pytest.fixture(scope="module")
def replicas(start_module_gateway, dropping):
    config = {"journal": {"topic": dropping.journal}}
    return [start_module_gateway(dropping.plugins(), config=config) for _ in range(2)]


@pytest.fixture
def gateway(replicas):
    return replicas[0]


def commit(producer, topic, *records):
    producer.begin()
    assert [outcome.error for outcome in producer.produce(topic, records)] == [None] * len(records)
    producer.commit()


def make_again(kafka, topic):
    kafka.delete_topic(topic)
    kafka.create_topic(topic, config={"retention.ms": -1})


class Transactions:
    """A raw producer's requests to its coordinator, which says "not yet" while it is busy."""

    def __init__(self, dropping, gateway):
        self.name = unique("transaction")
        with RawClient(gateway.bootstrap) as self._client:
            node = self._settled("find_coordinator", 3, key=self.name, key_type=1)
        self._client = RawClient(f"{node.host}:{node.port}")
        timeout = {"transaction_timeout": timedelta(minutes=1)}
        granted = self._settled("init_producer_id", 1, transactional_id=self.name, **timeout)
        self.producer = dropping.producer(gateway, producer_id=granted.producer_id)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._client.close()
        self.producer.close()

    def send(self, sequence, kinds, version=11):
        producer = self.producer
        records = producer.batch(sequence, kinds, transactional=True)
        options = {"transactional_id": self.name, "version": version}
        return producer.client.produce(producer.topic, records, **options).error_code

    def add_partition(self):
        def error_of(response):
            [topic] = response.results_by_topic_v3_and_below
            return topic.results_by_partition[0].partition_error_code

        fields = self._own() | {"topics": [{"name": self.producer.topic, "partitions": [0]}]}
        prefixed = {f"v3_and_below_{key}": value for key, value in fields.items()}
        self._settled("add_partitions_to_txn", 3, error_of, **prefixed)

    def commit(self, version=4):
        assert self._client.call("end_txn", version, committed=True, **self._own()).error_code == OK

    def run_v1(self, sequence, kinds):
        self.add_partition()
        assert self.send(sequence, kinds) == OK
        self.commit()

    def _own(self):
        identity = {"producer_id": self.producer.id, "producer_epoch": self.producer.epoch}
        return {"transactional_id": self.name, **identity}

    def _settled(self, api, version, error_of=lambda response: response.error_code, **fields):
        def attempt():
            response = self._client.call(api, version, **fields)
            return error_of(response) == OK and response

        return wait_until(attempt, f"{api} to succeed")


@pytest.mark.parametrize(("client", "version"), [("Java", 5), ("franz-go", 5), ("librdkafka", 1)])
def test_a_transaction_commits_though_its_every_record_was_dropped(
    kafka, dropping, gateway, drivers, start_relay, client, version
):
    topic, relay = dropping.topic(partitions=2), start_relay(gateway.bootstrap)
    with (
        relay.watch(ends_a_transaction) as ends,
        drivers(client).producer(relay.bootstrap, "transactional") as producer,
    ):
        commit(producer, topic, INVALID)
        commit(producer, topic, INVALID, VALID[0])
        commit(producer, topic, Message(INVALID, partition=0), Message(VALID[1], partition=1))
        producer.begin()
        producer.produce(topic, [INVALID])
        producer.produce(topic, [VALID[2]])
        producer.abort()
        commit(producer, topic, INVALID, INVALID)
    assert {end.version for end in ends.caught} == {version}
    assert kafka.values(topic, committed=True) == VALID[:2]
    assert len(dropping.dead(topic)) == 6


def test_a_wholly_dropped_first_batch_gets_the_brokers_own_refusal(dropping, gateway):
    with Transactions(dropping, gateway) as transactions:
        assert [transactions.send(0, "xx", version=12) for _ in ("first", "retry")] == [OK, OK]
        transactions.commit(version=5)
        wait_until(lambda: transactions.send(0, "xx", version=12) == FENCED, "the epoch to end")


@pytest.mark.parametrize("client", ["Java", "librdkafka"])
def test_a_stalled_replica_does_not_commit_the_next_transaction(
    kafka, dropping, replicas, drivers, start_relay, client
):
    stalled, other = replicas
    topic, balancer = dropping.topic(), start_relay(stalled.bootstrap)
    with drivers(client).producer(balancer.bootstrap, "transactional") as producer:
        commit(producer, topic, VALID[0])
        producer.begin()
        producer.produce(topic, [VALID[1]])
        stalled.signal(signal.SIGSTOP)
        try:
            with ThreadPoolExecutor() as threads, balancer.watch(ends_a_transaction) as ends:
                committing = threads.submit(producer.commit)
                wait_until(lambda: any(end.passed_on for end in ends.caught), "the commit")
                balancer.switch(dict(zip(stalled.ports, other.ports, strict=True)))
                committing.result()
            producer.begin()
            producer.produce(topic, [VALID[2]])
        finally:
            stalled.signal(signal.SIGCONT)
        wait_until(lambda: not stalled.metric("dqgate_connections"), "the replica to catch up")
        if client == "Java":
            # Under protocol v2 it does no harm even if the client's hang-up never arrives.
            for host, port in kafka.brokers().values():
                with RawClient(f"{host}:{port}") as late:
                    late.socket.sendall(ends.caught[0].request)
                    late.receive_frame()
        producer.abort()
        commit(producer, topic, VALID[3])
    assert kafka.values(topic, committed=True) == [VALID[0], VALID[1], VALID[3]]


def test_a_stalled_replica_writes_no_record_of_an_abandoned_transaction(
    kafka, dropping, gateway, start_relay
):
    relay = start_relay(gateway.bootstrap)
    with Transactions(dropping, gateway) as transactions:
        producer = transactions.producer.through(relay)
        transactions.add_partition()
        assert transactions.send(0, "v") == OK
        gateway.signal(signal.SIGSTOP)
        try:
            with ThreadPoolExecutor() as threads, relay.watch(produce_to()) as sent:
                threads.submit(transactions.send, 1, "v")
                wait_until(lambda: any(each.passed_on for each in sent.caught), "the batch")
                relay.cut()
        finally:
            gateway.signal(signal.SIGCONT)
        wait_until(lambda: gateway.metric("dqgate_connections") == 1, "the gateway to catch up")
        transactions.commit()
    assert producer.stored(committed=True) == [0]


@pytest.mark.parametrize("client", ["Java", "librdkafka"])
def test_a_producer_survives_a_wholly_dropped_transaction_on_a_topic_made_again(
    kafka, dropping, gateway, drivers, client
):
    topic = dropping.topic()
    # A refresh between the deletion and the creation mustn't make the topic itself.
    refreshing = {"topic.metadata.refresh.interval.ms": 200, "allow.auto.create.topics": "false"}
    settings = refreshing if client == "librdkafka" else {}
    with drivers(client).producer(
        gateway.bootstrap, "transactional", settings=settings
    ) as producer:
        commit(producer, topic, VALID[0], INVALID, VALID[1])
        kafka.values(topic, committed=True)
        make_again(kafka, topic)
        commit(producer, topic, INVALID)
        commit(producer, topic, VALID[2], INVALID)
        commit(producer, topic, VALID[3])
    assert kafka.values(topic, committed=True) == VALID[2:]


def test_numbering_that_started_again_holds_on_every_replica(kafka, dropping, replicas):
    with Transactions(dropping, replicas[0]) as transactions:
        producer = transactions.producer
        transactions.run_v1(0, "vxv")
        transactions.run_v1(3, "x")
        transactions.run_v1(4, "v")
        assert producer.stored(committed=True) == [0, 2, 4]
        make_again(kafka, producer.topic)
        producer.through(replicas[0])
        transactions.run_v1(5, "xx")
        for replica, sequence in zip([*replicas[::-1], replicas[1]], (7, 9, 11), strict=True):
            producer.through(replica)
            transactions.add_partition()
            assert transactions.send(4, "v") == OUT_OF_ORDER
            assert [transactions.send(sequence, "xv") for _ in ("first", "retry")] == [OK, OK]
            transactions.commit()
    assert producer.stored(committed=True) == [8, 10, 12]
