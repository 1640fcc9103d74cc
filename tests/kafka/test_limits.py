"""Past a limit comes a clear refusal and a metric, and other clients carry on."""

import struct
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta

import pytest

from tests.protocol.crafting import FRAMINGS
from tests.protocol.messages import framed
from tests.proxy.heavy import MB, arrays, inflating, mixed, padded, peak, send_at_once
from tests.support.gateway import sql_rule
from tests.support.guarded import AUDIT, DROP, MARK, REJECT, Guarded
from tests.support.kafka import unique
from tests.support.raw import RawClient, batch, encode, produce_request, request, results
from tests.support.records import user
from tests.support.relay import Relay, produce_to
from tests.support.waiting import wait_until

CORRUPT_MESSAGE, MESSAGE_TOO_LARGE, POLICY_VIOLATION = 2, 10, 44
VALID, INVALID = user(0), user(1, valid=False)
TIGHT = {
    "frameBytes": 2 * MB,
    "decompressedBatchBytes": MB,
    "decompressedRequestBytes": 2 * MB,
    "requestRecords": 1000,
    "connectionBufferBytes": MB,
    "totalBufferBytes": 4 * MB,
    "producers": 2,
    "nesting": 16,
}
UNLETTERED = {action: unique("unlettered") for action in (DROP, MARK)}


@pytest.fixture(scope="module")
def guarded(kafka):
    return Guarded(kafka)


@pytest.fixture(scope="module")
def tight(start_module_gateway, guarded):
    return start_module_gateway(guarded.plugins, config={"limits": TIGHT})


@pytest.fixture(scope="module")
def standard(start_module_gateway, guarded):
    """It has the default limits."""
    unlettered = [sql_rule(n, action=a, topicRegex=f"{n}_.+") for a, n in UNLETTERED.items()]
    return start_module_gateway([*guarded.plugins, *unlettered])


@pytest.fixture(scope="module")
def shared_topic(guarded):
    return guarded.topic(DROP, replicas=[[0]])


@contextmanager
def bystanding(gateway, topic):
    """Gives a call that produces a record on a connection of its own, which must stay open."""

    def produce():
        result = client.produce(topic, batch([VALID]))
        assert result.error_code == 0
        return result.base_offset

    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        produce()
        yield produce
        produce()


@contextmanager
def refusing(gateway, reason, times=1):
    before = gateway.metric("dqgate_refusals_total", reason=reason)
    yield
    assert gateway.metric("dqgate_refusals_total", reason=reason) == before + times


def transferred(gateway, direction):
    return gateway.metric("dqgate_bytes_total", direction=direction)


# Connections


def test_a_frame_past_the_limit_is_refused_before_it_is_sent(tight, shared_topic):
    with bystanding(tight, shared_topic), RawClient(tight.bootstrap) as client:
        with refusing(tight, "frameBytes"):
            client.socket.sendall((TIGHT["frameBytes"] + 1).to_bytes(4))
            assert client.closed_by_peer()
        wait_until(lambda: "limits.frameBytes" in tight.logs(), "the setting's name in the log")


PRODUCE = encode(produce_request({("t", 0): batch([VALID])}))[4:]
MALFORMED = {
    "a negative size": b"\xff" * 4,
    "no room for a header": framed(b"\0\0"),
    "an unknown API": framed(struct.pack(">hhih", 999, 0, 1, -1)),
    "a negative version": framed(struct.pack(">hhih", 0, -1, 1, -1)),
    "SASL without headers": encode(request("sasl_handshake", 0, mechanism="PLAIN")),
    "a Produce that is cut off": framed(PRODUCE[:-20]),
    "a client id past the end": framed(PRODUCE[:8] + b"\x7f\xff" + PRODUCE[10:]),
}


@pytest.mark.parametrize("flaw", MALFORMED)
def test_a_malformed_frame_closes_only_its_own_connection(tight, shared_topic, flaw):
    with (
        bystanding(tight, shared_topic),
        refusing(tight, "malformedFrame"),
        RawClient(tight.bootstrap) as client,
    ):
        client.socket.sendall(MALFORMED[flaw])
        assert client.closed_by_peer()
    assert "Traceback" not in tight.logs()


def test_when_unfinished_frames_fill_the_buffer_the_largest_gives_way(tight, shared_topic):
    frame = encode(produce_request({("absent", 0): batch([bytes(1_950_000)])}))
    with ExitStack() as stack:
        stack.enter_context(bystanding(tight, shared_topic))
        stack.enter_context(refusing(tight, "totalBufferBytes"))
        clients = [stack.enter_context(RawClient(tight.bootstrap)) for _ in range(3)]
        for client, size in zip(clients, (1_900_000, 1_200_000, 1_200_000), strict=True):
            read = transferred(tight, "in") + size
            client.socket.sendall(frame[:size])
            wait_until(lambda read=read: transferred(tight, "in") >= read, "the gateway to read")
        assert clients[0].closed_by_peer()
        for client in clients[1:]:
            client.socket.sendall(frame[1_200_000:])
            assert b"absent" in client.receive_frame()


@pytest.fixture(scope="module")
def impatient(start_module_gateway):
    return start_module_gateway(config={"limits": {"connections": 3, "frameTimeMs": 300}})


def test_a_connection_past_the_limit_is_closed_until_another_leaves(impatient):
    def open_connections(count):
        wait_until(lambda: impatient.metric("dqgate_connections") == count, f"{count} connections")

    open_connections(0)
    with ExitStack() as stack:
        clients = [stack.enter_context(RawClient(impatient.bootstrap)) for _ in range(3)]
        open_connections(3)
        with refusing(impatient, "connections"), RawClient(impatient.bootstrap) as extra:
            assert extra.closed_by_peer()
        clients.pop().close()
        open_connections(2)
        clients.append(stack.enter_context(RawClient(impatient.bootstrap)))
        assert all(client.metadata([]).brokers for client in clients)
    open_connections(0)


def test_a_frame_that_never_ends_is_refused_though_it_trickles_but_idling_is_not(impatient):
    def trickling_is_cut_off():
        try:
            slow.socket.sendall(b"\0")
        except ConnectionError:
            return True

    with RawClient(impatient.bootstrap) as idle, RawClient(impatient.bootstrap) as slow:
        assert idle.metadata([]).brokers
        with refusing(impatient, "frameTimeMs"):
            slow.socket.sendall(MB.to_bytes(4))
            wait_until(trickling_is_cut_off, "the refusal")
        assert idle.metadata([]).brokers


# Batches


@pytest.mark.parametrize(
    ("limit", "sizes"),
    [
        ("decompressedBatchBytes", [(9, 100_000), (11, 100_000)]),
        ("decompressedRequestBytes", [(9, 100_000)] * 3),
        ("requestRecords", [(1000, 20), (1, 20)]),
    ],
)
def test_only_the_batch_that_passes_a_limit_is_refused(kafka, guarded, tight, limit, sizes):
    topic = guarded.topic(DROP, replicas=[[0]] * len(sizes))
    sent = {(topic, n): mixed("zstd", *size, valid_every=1) for n, size in enumerate(sizes)}
    with RawClient.to_leader(tight.bootstrap, topic) as client:
        with refusing(tight, limit):
            client.send(produce_request(sent))
            *stored, refused = results(client.receive()).values()
        assert [result.error_code for result in stored] == [0] * len(stored)
        assert refused.error_code == MESSAGE_TOO_LARGE
        assert f"limits.{limit}" in refused.error_message
        assert kafka.end_offsets(topic) == [count for count, _ in sizes[:-1]] + [0]
        assert client.produce(topic, batch([VALID]), len(stored)).error_code == 0


def test_a_rule_that_only_audits_passes_a_batch_past_a_limit_unjudged(kafka, guarded, tight):
    topic = guarded.topic(AUDIT, replicas=[[0]])
    assert send_at_once(tight.bootstrap, topic, [mixed("zstd", 11, 100_000)]) == [0]
    assert kafka.end_offsets(topic) == [11]
    assert tight.metric("dqgate_records_total", topic=topic, outcome="unjudged") == 11


def test_a_wrong_checksum_gets_the_error_that_clients_retry(tight, shared_topic):
    damaged = batch([VALID]).replace(b'"age":30', b'"age":31')
    with refusing(tight, "corruptBatch"):
        assert send_at_once(tight.bootstrap, shared_topic, [damaged]) == [CORRUPT_MESSAGE]


def test_a_value_nested_past_the_limit_is_a_violation(guarded, tight):
    def nested(depth):
        return batch([b'{"age":30,"a":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"])

    topic = guarded.topic(REJECT, replicas=[[0]])
    with RawClient.to_leader(tight.bootstrap, topic) as client:
        assert client.produce(topic, nested(16)).error_code == 0
        for depth in 17, 100_000:
            refusal = client.produce(topic, nested(depth))
            assert refusal.error_code == POLICY_VIOLATION
            assert "16" in refusal.error_message
    assert tight.metric("dqgate_violations_total", topic=topic) == 2


def test_producers_past_the_limit_are_forgotten_and_lose_nothing(kafka, guarded, tight):
    topic, expected = guarded.topic(DROP, replicas=[[0]]), []
    with RawClient.to_leader(tight.bootstrap, topic) as client:
        producers = [client.new_producer_id() for _ in range(TIGHT["producers"] + 2)]
        for turn in range(3):
            for producer in producers:
                expected.append(user(len(expected)))
                values = [INVALID if turn else VALID, expected[-1]]
                data = batch(values, producer_id=producer, epoch=0, sequence=2 * turn)
                assert client.produce(topic, data).error_code == 0
                expected[-1:] = [value for value in values if value != INVALID]
    assert kafka.values(topic) == expected


# Backpressure. A bystander's round trip gives the gateway a turn at every socket, so what hasn't
# moved after several is held back.


def settled(progress, bystander):
    seen = [progress()]
    while len(seen) < 10 or seen[-10] != seen[-1]:
        bystander()
        seen.append(progress())
    return seen[-1]


@pytest.fixture(scope="module")
def relayed(kafka, guarded, start_module_gateway):
    with Relay(kafka.bootstrap) as behind:
        limits = {"connectionBufferBytes": MB}
        gateway = start_module_gateway(
            guarded.plugins, bootstrap=behind.bootstrap, config={"limits": limits}
        )
        yield gateway, behind


@pytest.mark.parametrize(("stalled", "acks"), [("broker", 1), ("broker", 0), ("dead letters", 0)])
def test_a_stall_stops_the_reading_of_its_producer_alone(
    kafka, guarded, relayed, shared_topic, stalled, acks
):
    def push():
        nonlocal sent
        with suppress(BlockingIOError):
            while sent < len(stream):
                sent += client.socket.send(stream[sent:])
        return sent

    (gateway, behind), topic, count, sent = relayed, guarded.topic(DROP, replicas=[[0]]), 80, 0
    values = [padded(MB // 2)] + [INVALID] * (stalled == "dead letters")
    asked = produce_request({(topic, 0): batch(values)}, acks=acks)
    stream = memoryview(b"".join(encode(asked, 1000 + number) for number in range(count)))
    blocked = topic if stalled == "broker" else guarded.dead_letter_topic(DROP)
    with (
        bystanding(gateway, shared_topic) as bystander,
        RawClient.to_leader(gateway.bootstrap, topic) as client,
    ):
        before = transferred(gateway, "in")
        with behind.hold_requests(produce_to(blocked)) as stall:
            client.socket.setblocking(False)
            wait_until(lambda: push() and stall.caught, "the stall")
            assert settled(push, bystander) < len(stream)
            assert transferred(gateway, "in") - before < len(stream) / 2
        client.socket.settimeout(60)
        client.socket.sendall(stream[sent:])
        for _ in range(count * acks):
            client.receive_frame()
        assert client.produce(topic, batch([VALID])).base_offset == count


def test_a_consumer_that_does_not_read_holds_up_only_its_own_responses(
    guarded, tight, shared_topic
):
    topic, value, count = guarded.topic(DROP, replicas=[[0]]), padded(900_000), 60
    wanted = {"partition": 0, "fetch_offset": 0, "partition_max_bytes": MB}
    topics = [{"topic": topic, "partitions": [wanted]}]
    with (
        bystanding(tight, shared_topic) as bystander,
        RawClient.to_leader(tight.bootstrap, topic) as consumer,
    ):
        assert consumer.produce(topic, batch([value])).error_code == 0
        before = transferred(tight, "out")
        for _ in range(count):
            consumer.send(request("fetch", 12, max_wait=timedelta(0), min_bytes=0, topics=topics))
        wait_until(lambda: transferred(tight, "out") - before > MB, "the first responses")
        assert settled(lambda: (transferred(tight, "out") - before) // 900_000, bystander) < 20
        for _ in range(count):
            assert value in consumer.receive().responses[0].partitions[0].records


# Costly batches, under the default limits. benchmarks/memory.py has their peaks.


@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_batch_that_inflates_to_600_mb_leaves_the_gateway_under_400(
    standard, shared_topic, framing
):
    with refusing(standard, "decompressedBatchBytes"):
        codes = send_at_once(standard.bootstrap, shared_topic, [inflating(framing)])
    assert codes == [MESSAGE_TOO_LARGE]
    assert peak(standard) < 400 * MB


def test_a_small_batch_overtakes_a_huge_one_of_mostly_invalid_records(kafka, standard):
    topic = kafka.create_topic(unique(UNLETTERED[DROP]), replicas=[[0]])
    huge = produce_request({(topic, 0): mixed("zstd", 250_000, 230, valid_every=100)})
    with (
        bystanding(standard, topic) as bystander,
        RawClient.to_leader(standard.bootstrap, topic, timeout=200) as client,
    ):
        read = transferred(standard, "in") + len(encode(huge))
        client.send(huge)
        wait_until(lambda: transferred(standard, "in") >= read, "the gateway to have it all")
        overtaking = [bystander() for _ in range(3)]
        result = results(client.receive())[topic, 0]
    assert result.error_code == 0
    assert max(overtaking) < result.base_offset
    assert kafka.end_offsets(topic) == [2500 + 5]


def test_many_inflating_batches_at_once_are_each_refused(standard, shared_topic):
    sent = [*map(inflating, FRAMINGS), *[inflating("zstd")] * 7]
    with bystanding(standard, shared_topic), refusing(standard, "decompressedBatchBytes", 12):
        assert send_at_once(standard.bootstrap, shared_topic, sent) == [MESSAGE_TOO_LARGE] * 12


def test_large_legal_batches_at_once_are_each_judged(kafka, standard):
    topic = kafka.create_topic(unique(UNLETTERED[DROP]), replicas=[[0]])
    assert send_at_once(standard.bootstrap, topic, [mixed("zstd", 100, 600_000)] * 4) == [0] * 4
    assert kafka.end_offsets(topic) == [4 * 50]


def test_a_batch_of_very_many_records_is_marked(kafka, standard):
    topic = kafka.create_topic(unique(UNLETTERED[MARK]), replicas=[[0]])
    sent = mixed("zstd", 80_000, 20, valid_every=100)
    assert send_at_once(standard.bootstrap, topic, [sent]) == [0]
    assert standard.metric("dqgate_records_total", topic=topic, outcome="marked") == 79_200


@pytest.mark.parametrize("count", [1, 16])
def test_values_that_swell_when_read_are_violations(kafka, standard, count):
    topic = kafka.create_topic(unique(UNLETTERED[DROP]), replicas=[[0]])
    sent = arrays(count, 16 * MB // count)
    assert send_at_once(standard.bootstrap, topic, [sent]) == [POLICY_VIOLATION]
