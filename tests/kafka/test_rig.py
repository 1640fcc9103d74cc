"""The rig does what other tests rely on, with no gateway in the way."""

from datetime import timedelta

import pytest
from confluent_kafka import Producer

from tests.support.drivers import CLIENTS, Outcome
from tests.support.kafka import unique
from tests.support.raw import RawClient, altered, batch, codec_of, produce_request
from tests.support.records import CODECS, Message, user
from tests.support.relay import produce_to
from tests.support.secured import MECHANISMS, SESSION_MS, first_message
from tests.support.waiting import wait_until


def test_a_committed_read_leaves_out_aborted_records(kafka):
    topic = kafka.create_topic(partitions=2)
    assert kafka.read(topic) == []
    producer = Producer({**kafka.settings, "transactional.id": unique()})
    producer.init_transactions(60)
    for value, end in (b"a", producer.abort_transaction), (b"c", producer.commit_transaction):
        producer.begin_transaction()
        producer.produce(topic, value, partition=1, headers=[("h", value)])
        producer.flush(60)
        end(60)

    assert kafka.values(topic) == [b"a", b"c"]
    [record] = kafka.read(topic, committed=True)
    assert (record.partition, record.value, record.header("h")) == (1, b"c", "c")
    assert kafka.leader(topic, 1) in kafka.brokers()


@pytest.mark.parametrize("codec", CODECS)
def test_a_hand_made_batch_is_stored_as_it_was_made(kafka, codec):
    topic = kafka.create_topic()
    message = Message(user(1), b"", [("h", None), ("h", b"\xff")])
    with RawClient.to_leader(kafka.bootstrap, topic) as client:
        made = batch([message, None], codec=codec, timestamp=1234)
        assert client.produce(topic, made).error_code == 0
        assert client.produce(topic, altered(made, count=3)).error_code == 87

    first, second = kafka.read(topic)
    assert (first.value, first.key, first.headers) == (message.value, b"", message.headers)
    assert (second.value, second.timestamp) == (None, 1234)
    assert list(map(codec_of, kafka.batches(topic))) == [codec]


def test_the_broker_recognises_a_retry_on_a_new_leader(kafka):
    topic = kafka.create_topic()
    with RawClient.to_leader(kafka.bootstrap, topic) as old:
        once = batch([b"a"], producer_id=old.new_producer_id(), epoch=0, sequence=0)
        assert old.produce(topic, once).error_code == 0
        assert kafka.leader(topic) != kafka.move_leader(topic)
        assert old.produce(topic, once).error_code == 6
    with RawClient.to_leader(kafka.bootstrap, topic) as new:
        wait_until(lambda: new.produce(topic, once).error_code == 0, "the new leader")
        assert new.produce(topic, altered(once, sequence=5)).error_code == 45
    assert kafka.values(topic) == [b"a"]


def test_a_relay_cuts_before_or_after_a_request_takes_effect(kafka, start_relay):
    topic = kafka.create_topic()
    relay = start_relay(kafka.bootstrap)

    def produce(value):
        with RawClient.to_leader(relay.bootstrap, topic) as client:
            client.produce(topic, batch([value]))

    with relay.outage(produce_to(topic)), pytest.raises(ConnectionError):
        produce(b"never arrives")
    relay.cut_before_response(produce_to(topic))
    with pytest.raises(ConnectionError):
        produce(b"unacknowledged")
    produce(b"acknowledged")

    assert kafka.values(topic) == [b"unacknowledged", b"acknowledged"]


def test_a_relay_holds_a_request_until_told(kafka, start_relay):
    topic = kafka.create_topic()
    relay = start_relay(kafka.bootstrap)
    with RawClient.to_leader(relay.bootstrap, topic) as client:
        with relay.hold_requests(produce_to(topic)) as held:
            client.send(produce_request({(topic, 0): batch([b"sent first"])}))
            held.wait()
            with RawClient.to_leader(kafka.bootstrap, topic) as direct:
                direct.produce(topic, batch([b"sent second"]))
        client.receive()
    assert kafka.values(topic) == [b"sent second", b"sent first"]


def test_a_relay_switches_servers_behind_one_address(kafka, start_relay):
    (host, first), (_, second) = list(kafka.brokers().values())[:2]
    topic = kafka.create_topic(replicas=[[list(kafka.brokers())[1]]])
    relay = start_relay(f"{host}:{first}")
    with RawClient(relay.bootstrap) as client:
        assert client.produce(topic, batch([b"a"])).error_code != 0
        relay.switch({first: second})
        assert client.closed_by_peer()
    with RawClient(relay.bootstrap) as client:
        assert client.produce(topic, batch([b"a"])).error_code == 0


@pytest.mark.parametrize("client", CLIENTS)
def test_a_driver_carries_bytes_and_reports_each_offset(kafka, drivers, client):
    topic = kafka.create_topic()
    messages = [Message(bytes(range(256)), b"\x00\xff", [("h", b"\x80")]), Message(None, b"k")]
    with drivers(client).producer(kafka.bootstrap) as producer:
        outcomes = producer.produce(topic, messages)

    assert outcomes == [Outcome(messages[0], 0, None), Outcome(messages[1], 1, None)]
    assert [(r.value, r.key, r.headers) for r in kafka.read(topic, at_least=2)] == [
        (message.value, message.key, list(message.headers)) for message in messages
    ]


@pytest.mark.parametrize(
    ("mechanism", "listener"),
    [*((mechanism, "SASL") for mechanism in MECHANISMS), ("PLAIN", "CLEAR"), (None, "MTLS")],
)
def test_the_secured_broker_knows_who_may_write(secured, mechanism, listener):
    allowed, forbidden = secured.kafka.create_topic(), secured.kafka.create_topic()
    secured.allow("alice", allowed, "WRITE")
    secured.allow("alice", forbidden, "DESCRIBE")
    address = {"bootstrap.servers": secured.address(0, listener)}
    producer = Producer(address | secured.login("alice", mechanism, listener))
    errors = {}
    for topic in allowed, forbidden:
        producer.produce(topic, b"a", on_delivery=lambda e, m: errors.update({m.topic(): e}))
    producer.flush(60)

    assert errors[allowed] is None
    assert errors[forbidden].name() == "TOPIC_AUTHORIZATION_FAILED"


@pytest.mark.parametrize("mechanism", ["PLAIN", "OAUTHBEARER"])
def test_a_session_on_the_reauthenticating_listener_is_short(secured, mechanism):
    tls = secured.authority.client_context()
    with RawClient(secured.address(0, "REAUTH"), tls=tls) as client:
        for _ in range(2):
            session = client.authenticate(mechanism, first_message(mechanism, "alice"))
            assert session.session_lifetime == timedelta(milliseconds=SESSION_MS)
