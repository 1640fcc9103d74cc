"""Clients' own faults that a rejection can bring out. docs/clients.md describes each."""

from types import SimpleNamespace

import pytest

from tests.support.drivers import CLIENTS
from tests.support.guarded import REJECT, Guarded
from tests.support.raw import RawClient, batch, produce_request, results
from tests.support.records import Message, user
from tests.support.relay import Relay
from tests.support.waiting import wait_until

BEFORE, UNANSWERED, NEXT = (user(number) for number in range(3))
INVALID = user(9, valid=False)
TWO_LEADERS = [[0], [1]]


@pytest.fixture(scope="module")
def guarded(kafka):
    return Guarded(kafka)


@pytest.fixture(scope="module")
def behind(kafka):
    with Relay(kafka.bootstrap) as relay:
        yield relay


@pytest.fixture(scope="module")
def gateway(start_module_gateway, guarded, behind):
    return start_module_gateway(guarded.plugins, bootstrap=behind.bootstrap)


@pytest.mark.parametrize(("software", "error"), [("apache-kafka-java", 45), ("librdkafka", 19)])
def test_a_batch_behind_a_failed_one_is_held_back(kafka, guarded, gateway, software, error):
    topic = guarded.topic(REJECT)
    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        client.name_software(software)
        producer = {"producer_id": client.new_producer_id(), "epoch": 0}
        for sequence, value in enumerate([INVALID, NEXT]):
            made = batch([value], sequence=sequence, **producer)
            client.send(produce_request({(topic, 0): made}))
        assert [results(client.receive())[topic, 0].error_code for _ in range(2)] == [44, error]
    assert kafka.values(topic) == []


def carries(value):
    return lambda exchange: value in exchange.request


@pytest.fixture
def java(guarded, gateway, drivers, start_relay):
    """An idempotent producer behind a relay, whose `send` puts each record in its own request."""
    topic, relay = guarded.topic(REJECT), start_relay(gateway.bootstrap)
    options = {"codec": "none", "linger_ms": 0}
    with drivers("Java").producer(relay.bootstrap, "idempotent", **options) as producer:

        def send(*values):
            for value in values:
                with relay.watch(carries(value)) as request:
                    producer.send(topic, [Message(value)])
                    request.wait()

        yield SimpleNamespace(topic=topic, relay=relay, producer=producer, send=send)


def test_java_cant_overtake_the_batches_that_it_renumbers_after_a_rejection(kafka, java):
    """The broker would take the last batch first, since it doesn't know this producer."""
    topic, relay, producer = java.topic, java.relay, java.producer
    with relay.hold_responses(carries(UNANSWERED)):
        with relay.hold_responses(carries(INVALID)):
            java.send(INVALID, UNANSWERED)
        wait_until(lambda: producer.send(topic, []) or producer.take(), "the rejection")
        java.send(NEXT)
    assert kafka.values(topic, at_least=1)[0] == UNANSWERED
    assert [outcome.acknowledged for outcome in producer.flush()] == [True, True]
    assert kafka.values(topic) == [UNANSWERED, NEXT]


def test_a_rejection_doesnt_make_java_store_a_timed_out_batch_twice(kafka, behind, java):
    def timed_out(response):  # In Produce v13, the first partition's error code is here.
        return response[:31] + (7).to_bytes(2) + response[33:]

    altered = behind.alter("response", carries(UNANSWERED), timed_out)
    with java.relay.hold_responses(carries(UNANSWERED)):
        java.send(UNANSWERED, NEXT, INVALID)
        kafka.read(java.topic, at_least=2)
    outcomes = java.producer.flush()
    assert [exchange.version for exchange in altered.caught] == [13]
    assert [outcome.message.value for outcome in outcomes if not outcome.acknowledged] == [INVALID]
    assert kafka.values(java.topic) == [UNANSWERED, NEXT]


@pytest.fixture
def coincidence(kafka, drivers, start_relay):
    """Lose one leader's response while another refuses a batch, then send one more record.

    Gives what the first leader holds, and whether that last record was acknowledged.
    """

    def run(client, bootstrap, topic):
        relay = start_relay(bootstrap)
        with drivers(client).producer(relay.bootstrap, "idempotent", codec="none") as producer:
            producer.produce(topic, [Message(BEFORE, b"key", partition=p) for p in (0, 1)])
            with relay.hold_responses(carries(UNANSWERED)) as stored:
                with relay.hold_requests(carries(INVALID)):
                    producer.send(
                        topic, [Message(UNANSWERED, b"key"), Message(INVALID, partition=1)]
                    )
                    stored.wait()
                wait_until(lambda: producer.send(topic, []) or producer.take(), "the refusal")
                relay.cut()
            producer.flush()
            [last] = producer.produce(topic, [Message(NEXT, b"key")])
        return [r.value for r in kafka.read(topic) if r.partition == 0], last.acknowledged

    return run


@pytest.mark.parametrize("client", CLIENTS)
def test_a_rejection_while_another_response_is_lost(guarded, gateway, coincidence, client):
    topic = guarded.topic(REJECT, replicas=TWO_LEADERS)
    expected = {
        "librdkafka": ([BEFORE, UNANSWERED, UNANSWERED, NEXT], True),
        "kafkajs": ([BEFORE, UNANSWERED], False),
    }.get(client, ([BEFORE, UNANSWERED, NEXT], True))
    assert coincidence(client, gateway.bootstrap, topic) == expected


@pytest.mark.parametrize(
    ("client", "stored"),
    [("librdkafka", [BEFORE, UNANSWERED, UNANSWERED, NEXT]), ("kafkajs", [BEFORE, UNANSWERED])],
    ids=["librdkafka duplicates", "kafkajs loses an acknowledged record"],
)
def test_the_same_with_no_gateway(kafka, coincidence, client, stored):
    # A broker refuses a record that has no key for a compacted topic.
    topic = kafka.create_topic(replicas=TWO_LEADERS, config={"cleanup.policy": "compact"})
    assert coincidence(client, kafka.bootstrap, topic) == (stored, True)
