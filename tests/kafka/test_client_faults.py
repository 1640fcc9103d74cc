"""Clients' own faults that a rejection can bring out. docs/clients.md describes each."""

import pytest

from tests.support.drivers import CLIENTS
from tests.support.guarded import REJECT, Guarded
from tests.support.raw import RawClient, batch, produce_request, results
from tests.support.records import Message, user
from tests.support.waiting import wait_until

BEFORE, UNANSWERED, NEXT = (user(number) for number in range(3))
INVALID = user(9, valid=False)
TWO_LEADERS = [[0], [1]]


@pytest.fixture(scope="module")
def guarded(kafka):
    return Guarded(kafka)


@pytest.fixture(scope="module")
def gateway(start_module_gateway, guarded):
    return start_module_gateway(guarded.plugins)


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


@pytest.fixture
def coincidence(kafka, drivers, start_relay):
    """Lose one leader's response while another refuses a batch, then send one more record.

    Gives what the first leader holds, and whether that last record was acknowledged.
    """

    def run(client, bootstrap, topic):
        relay = start_relay(bootstrap)
        with drivers(client).producer(relay.bootstrap, "idempotent", codec="none") as producer:
            producer.produce(topic, [Message(BEFORE, b"key", partition=p) for p in (0, 1)])
            with relay.hold_responses(lambda exchange: UNANSWERED in exchange.request) as stored:
                with relay.hold_requests(lambda exchange: INVALID in exchange.request):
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
