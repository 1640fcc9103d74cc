"""No version, codec, format or difference between parsers takes a record around a rule."""

import struct
import zlib
from contextlib import suppress
from datetime import timedelta
from itertools import product
from random import Random
from uuid import UUID

import orjson
import pytest

from dqgate.protocol import batches
from dqgate.protocol.codecs import Inflater, Overflow
from dqgate.protocol.wire import Malformed
from tests.protocol.crafting import FRAMINGS, batch_of, blob, compressed, mutated, sized, varint
from tests.protocol.messages import framed
from tests.support.gateway import sql_rule
from tests.support.guarded import DROP, REJECT
from tests.support.kafka import unique
from tests.support.raw import RawClient, altered, batch, produce_request, request, results
from tests.support.records import CODECS, user
from tests.support.sequenced import INVALID_RECORD, NOT_ALLOWED, POLICY_VIOLATION, UNKNOWN_TOPIC_ID

VALID, INVALID = b'{"age":30}', b'{"age":12}'
PREFIXES = {action: unique("guarded") for action in (REJECT, DROP)}
MUTATIONS = 400
LIMIT = 1 << 20


@pytest.fixture(scope="module")
def gateway(start_module_gateway):
    return start_module_gateway(
        [
            sql_rule(name, action=action, topicRegex=f"{name}_.+")
            for action, name in PREFIXES.items()
        ]
    )


@pytest.fixture
def new_topic(kafka):
    return lambda action, **options: kafka.create_topic(
        unique(PREFIXES[action]), replicas=[[0]], **options
    )


def body_of(*values):
    headers = varint(1) + blob(b"h") + blob(None)
    return b"".join(
        sized(b"\0" + varint(n) + varint(n) + blob(b"k") + blob(value) + headers)
        for n, value in enumerate(values)
    )


def variants(seed, framing, *values):
    """Batches with a right checksum, mutated before compression, after it or in the header."""
    random, body, count = Random(seed), body_of(*values), len(values)
    whole = batch_of(framing, compressed(framing, [body]), count)
    yield whole
    for _ in range(MUTATIONS // 2):
        yield batch_of(framing, compressed(framing, [mutated(random, body)]), count)
    for _ in range(MUTATIONS // 4):
        yield batch_of(framing, mutated(random, whole[61:]), count)
        counted = random.randint(1, count + 1)
        attributes = whole[22] ^ random.choice([0, 1 << random.randrange(15)])
        yield batch_of(framing, whole[61:], counted, attributes=attributes)
    first = len(body_of(values[0]))
    for cut, counted in product((first, first + 3), (1, count)):
        two_streams = compressed(framing, [body[:cut]]) + compressed(framing, [body[cut:]])
        yield batch_of(framing, two_streams, counted)


def produce_each(address, topic, sent):
    with RawClient.to_leader(address, topic) as client:
        return [client.produce(topic, data, acks=1) for data in sent]


def read_by_gateway(data):
    with suppress(Malformed, Overflow):
        read, _ = batches.unpack(data, batches.read_header(data), Inflater(LIMIT), LIMIT)
        return [(record.key, record.value, len(record.headers)) for record in read]


def as_the_broker_reads(kafka, sent):
    """The records of each batch, or None where the broker refuses it.

    To change a batch's codec the broker parses it and writes it anew, so what comes back is its
    own reading, in a form that leaves no room for another.
    """
    other = "lz4" if CODECS[sent[0][22]] == "gzip" else "gzip"
    topic = kafka.create_topic(replicas=[[0]], config={"compression.type": other})
    answers = produce_each(kafka.bootstrap, topic, sent)
    stored = [(record.key, record.value, len(record.headers)) for record in kafka.read(topic)]
    starts = [answer.base_offset for answer in answers if not answer.error_code]
    ends = dict(zip(starts, [*starts[1:], len(stored)], strict=True))
    return [None if a.error_code else stored[a.base_offset : ends[a.base_offset]] for a in answers]


@pytest.mark.parametrize("framing", ["none", *FRAMINGS])
def test_the_broker_reads_what_the_gateway_accepts_as_the_same_records(kafka, framing):
    sent = [data for data in variants(1, framing, VALID, INVALID, None) if read_by_gateway(data)]
    readings = zip(sent, as_the_broker_reads(kafka, sent), strict=True)
    stored = {data: theirs for data, theirs in readings if theirs is not None}
    assert len(stored) > 30, "too few mutations get far enough to prove anything"
    assert {data: read_by_gateway(data) for data in stored} == stored


@pytest.mark.parametrize("framing", ["none", *FRAMINGS])
def test_no_mutation_carries_an_invalid_record_through(kafka, gateway, new_topic, framing):
    topic = new_topic(DROP)
    produce_each(gateway.bootstrap, topic, variants(2, framing, VALID, INVALID, VALID))
    at_offset_0 = [bytes(8) + stored[8:] for stored in kafka.batches(topic)]
    readings = as_the_broker_reads(kafka, at_offset_0)
    values = [value for reading in readings for _, value, _ in reading]
    assert len(values) > 30
    assert all(value is None or orjson.loads(value)["age"] > 18 for value in values)


def test_every_version_and_codec_is_judged_with_and_without_acks(kafka, gateway, new_topic):
    topic = new_topic(REJECT)
    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        for version, framing in product(range(3, 14), ["none", *FRAMINGS]):
            given = client.topic_id(topic) if version >= 13 else topic
            data = batch_of(framing, compressed(framing, [body_of(VALID, INVALID)]), 2)
            client.send(produce_request({(given, 0): data}, acks=0, version=version))
            assert client.produce(given, data, version=version).error_code == POLICY_VIOLATION
        assert client.produce(topic, batch([VALID])).error_code == 0
    assert kafka.values(topic) == [VALID]


def old_format(magic, value):
    message = bytes([magic, 0]) + bytes(8 * magic) + struct.pack(">ii", -1, len(value)) + value
    return bytes(8) + framed(zlib.crc32(message).to_bytes(4) + message)


@pytest.mark.parametrize("action", [REJECT, DROP])
def test_a_batch_that_the_gateway_cannot_judge_is_refused(kafka, gateway, new_topic, action):
    topic, good, bad = new_topic(action), batch([VALID]), batch([user(1, valid=False)])
    unjudgeable = [
        old_format(0, INVALID),
        old_format(1, INVALID),
        altered(bad, magic=3),
        altered(bad, attributes=0x20),
        altered(bad, attributes=0x30, producer_id=1, epoch=0, sequence=0),
        altered(bad, attributes=7),
        good + bad,
        good + old_format(1, INVALID),
        altered(good, body=good[61:] + bad[61:]),
        None,
    ]
    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        for data in unjudgeable:
            client.send(produce_request({(topic, 0): data}, acks=0))
            refusal = client.produce(topic, data)
            assert refusal.error_code == INVALID_RECORD
            assert refusal.error_message.startswith("dqgate can't judge this batch: ")
        assert client.produce(topic, good).error_code == 0
    assert kafka.values(topic) == [VALID]


def test_the_versions_before_kafka_0_11_are_judged_too(kafka, gateway, new_topic):
    topic = new_topic(REJECT)
    name, data = len(topic).to_bytes(2) + topic.encode(), batch([INVALID])
    for version, records in product(range(3), [data, old_format(1, INVALID)]):
        head = struct.pack(">hhihhii", 0, version, 1, -1, 1, 30_000, 1)
        with RawClient.to_leader(gateway.bootstrap, topic) as client:
            client.socket.sendall(framed(head + name + struct.pack(">ii", 1, 0) + framed(records)))
            # Kafka 4 closes the connection when it is asked, in such a version, about permission.
            if not client.closed_by_peer():
                assert client.receive_frame()[20 + len(name) :][:2] != bytes(2)
    assert kafka.values(topic) == []


def test_a_topic_id_is_judged_by_its_name_or_else_refused(kafka, gateway, new_topic):
    topic, strange = new_topic(DROP), UUID(int=12345)
    own = kafka.create_topic(gateway.config["journal"]["topic"])
    with RawClient(kafka.bootstrap) as direct:
        known, journal = direct.topic_id(topic), direct.topic_id(own)
    # kio gives the id of all zeros as None.
    batches = {(id_, 0): batch([INVALID, VALID]) for id_ in (strange, known, None, journal)}
    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        for _ in "asked", "remembered":
            client.send(produce_request(batches, version=13))
            errors = [result.error_code for result in results(client.receive()).values()]
            assert errors == [UNKNOWN_TOPIC_ID, 0, UNKNOWN_TOPIC_ID, NOT_ALLOWED]
        assert client.produce(None, batch([INVALID]), version=13).error_code == UNKNOWN_TOPIC_ID
        client.send(produce_request({(strange, 0): batch([INVALID])}, version=13, acks=0))
        assert client.closed_by_peer()
    assert kafka.values(topic) == [VALID, VALID]


def test_a_second_mention_is_no_way_around(kafka, gateway, new_topic):
    topic = new_topic(REJECT)
    with RawClient(kafka.bootstrap) as direct:
        topic_id = direct.topic_id(topic)
    good, bad = ({"index": 0, "records": batch([value])} for value in (VALID, INVALID))
    for version, topic_data in [
        (13, [{"topic_id": topic_id, "partition_data": [bad, good]}]),
        (11, [{"name": topic, "partition_data": [bad, good]}]),
        (11, [{"name": topic, "partition_data": [data]} for data in (bad, good)]),
    ]:
        fields = {"acks": -1, "timeout": timedelta(seconds=30), "topic_data": topic_data}
        with RawClient.to_leader(gateway.bootstrap, topic) as client:
            client.send(request("produce", version, **fields))
            assert client.closed_by_peer()
    assert kafka.values(topic) == []
