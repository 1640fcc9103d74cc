"""How one gateway renumbers an idempotent producer's batches once it has dropped records."""

import pytest

from tests.support.raw import produce_request
from tests.support.relay import METADATA, Relay, produce_to
from tests.support.sequenced import (
    FENCED,
    OK,
    OUT_OF_ORDER,
    SEQUENCES,
    TIGHTENED,
    TOO_LARGE,
    TRY_AGAIN,
    UNKNOWN_TOPIC_ID,
    Dropping,
)
from tests.support.waiting import wait_until

SMALL = {"max.message.bytes": 2000}


@pytest.fixture(scope="module")
def dropping(kafka):
    with Dropping(kafka) as dropping:
        yield dropping


@pytest.fixture(scope="module")
def behind(kafka):
    with Relay(kafka.bootstrap) as relay:
        yield relay


@pytest.fixture(scope="module")
def gateway(kafka, start_module_gateway, dropping, behind):
    kafka.create_topic(dropping.journal)
    config = {"journal": {"topic": dropping.journal}, "kafka": {"timeoutMs": 2000}}
    return start_module_gateway(dropping.plugins(), bootstrap=behind.bootstrap, config=config)


@pytest.fixture
def producer(dropping, gateway):
    """It has stored record 0, so the broker checks its sequence numbers."""
    producer = dropping.producer(gateway, dropping.topic(config=SMALL))
    producer.store(0, "v")
    return producer


def test_what_is_left_of_a_batch_is_renumbered(kafka, dropping, producer):
    assert producer.store(1, "xvxv") == 1
    assert producer.store(5, "vv", codec="zstd") == 3
    assert producer.stored() == [0, 2, 4, 5, 6]
    assert [record.offset for record in kafka.read(producer.topic)] == [0, 1, 2, 3, 4]
    assert dropping.dead(producer.topic) == [1, 3]


def test_a_shifted_clean_batch_keeps_its_compressed_bytes(kafka, producer):
    producer.store(1, "xv")
    clean = producer.batch(3, "vvv", codec="gzip")
    assert producer.client.produce(producer.topic, clean).error_code == OK
    stored = kafka.batches(producer.topic)[-1]
    assert (int.from_bytes(stored[53:57]), stored[57:]) == (2, clean[57:])


def test_the_shift_follows_the_producer_to_another_connection(gateway, producer):
    producer.store(1, "xv")
    producer.through(gateway).store(3, "vv")
    assert producer.stored() == [0, 2, 3, 4]


def test_each_producer_partition_and_epoch_has_its_own_shift(dropping, gateway):
    topic = dropping.topic(replicas=[[0, 1, 2], [0, 1, 2]])
    first, second = dropping.producer(gateway, topic), dropping.producer(gateway, topic)
    first.store(0, "vxxv")
    for sequence in 0, 1:
        first.store(sequence, "v", partition=1, first_id=300 + sequence)
        second.store(sequence, "v", first_id=100 + sequence)
    first.epoch = 1
    first.store(0, "vx", first_id=200)
    first.store(2, "v", first_id=202)
    first.epoch = 0
    assert first.send(4, "v") == FENCED
    assert first.stored() == [0, 3, 100, 101, 200, 202, 300, 301]


def test_five_batches_can_be_retried_and_nothing_is_subtracted_twice(dropping, gateway, producer):
    batches = {1: "xv", 3: "vv", 5: "vxx", 8: "xvx", 11: "vx"}
    offsets = [producer.store(*each) for each in batches.items()]
    writes = gateway.metric("dqgate_journal_writes_total")
    for _ in range(2):
        producer.through(gateway)
        assert [producer.store(*each) for each in batches.items()] == offsets
    producer.store(13, "v")
    assert producer.stored() == [0, 2, 3, 4, 5, 9, 11, 13]
    assert dropping.dead(producer.topic) == [1, 6, 7, 8, 10, 12]
    assert gateway.metric("dqgate_journal_writes_total") == writes


@pytest.mark.parametrize(("age", "kept"), [(None, [7, 8, 9]), (TIGHTENED, [9])])
def test_a_retry_gets_its_first_verdict_after_a_rule_change(dropping, gateway, producer, age, kept):
    offsets = [producer.store(1, "xbv"), producer.store(4, "bvv")]
    with dropping.changed(gateway, age):
        producer.through(gateway)
        assert [producer.store(1, "xbv"), producer.store(4, "bvv")] == offsets
        producer.store(7, "xbv")
        producer.store(10, "v")
    assert producer.stored() == [0, 2, 3, 4, 5, 6, *kept, 10]


def test_batches_keep_their_order_while_the_first_waits(behind, dropping, producer):
    batches = {1: "xxv", 4: "vv", 6: "xv", 8: "v", 9: "vx"}
    with behind.hold_responses(produce_to(dropping.letters)) as hold:
        for each in batches.items():
            producer.post(*each)
        hold.wait()
    assert [producer.answer().base_offset for _ in batches] == [1, 2, 4, 5, 6]
    assert producer.stored() == [0, 3, 4, 5, 7, 8, 9]


@pytest.mark.parametrize(
    ("again", "kept"),
    [("vvv", [101, 102, 103]), ("vvx", [101, 102]), ("xvv", [102, 103]), ("v", [101]), ("xxx", [])],
)
def test_numbers_are_reused_for_other_records_after_a_failure(producer, again, kept):
    producer.post(1, "xvv", padding=1500)
    producer.post(4, "xxv")
    assert producer.errors(2) == [TOO_LARGE, OUT_OF_ORDER]
    producer.store(1, again, first_id=101)
    producer.store(1 + len(again), "vxv", first_id=200)
    assert producer.stored() == [0, *kept, 200, 202]


def test_a_batch_that_is_too_large_is_split(kafka, dropping, producer):
    producer.post(1, "vxvxvv", padding=600)
    producer.post(7, "xv")
    assert producer.errors(2) == [TOO_LARGE, OUT_OF_ORDER]
    producer.store(1, "vxv", padding=600)
    producer.store(4, "xvv", padding=600)
    producer.store(7, "xv")
    assert producer.stored() == [0, 1, 3, 5, 6, 8]
    assert set(dropping.dead(producer.topic)) == {2, 4, 7}


def test_a_retry_that_was_built_anew_is_still_a_retry(dropping, gateway, producer):
    offset = producer.store(1, "xv")
    with dropping.changed(gateway, None):
        assert producer.store(1, "xv", timestamp=1_700_000_005_000) == offset
    producer.store(3, "v")
    assert producer.stored() == [0, 2, 3]


def test_other_records_under_a_stored_range_are_never_written(producer):
    producer.store(1, "xv")
    assert producer.send(1, "vx", first_id=100) == OK
    producer.store(3, "v")
    assert producer.stored() == [0, 2, 3]


@pytest.mark.parametrize("before_the_wrap", [1, 2, 4, 5, 7])
def test_numbers_wrap_around(kafka, dropping, gateway, producer, before_the_wrap):
    """The producer's numbers wrap at one batch, and the broker's at a later one."""
    wrapping, start = dropping.producer(gateway, producer.topic), SEQUENCES - before_the_wrap
    batches = {0: "v", 1: "xvx", 4: "vv", 6: "xx", 8: "vxv", 11: "v"}
    for _ in range(2):
        for place, kinds in list(batches.items()):
            wrapping.store(start + place, kinds, first_id=100 + place)
        wrapping.through(gateway)
    assert producer.stored() == [0, 100, 102, 104, 105, 108, 110, 111]


def test_wholly_dropped_batches_are_acknowledged_and_skipped(dropping, gateway):
    producer = dropping.producer(gateway)
    batches = {0: "xx", 2: "v", 3: "x", 4: "xxx", 7: "v"}
    for _ in range(2):
        for each in batches.items():
            producer.post(*each)
        assert producer.errors(5) == [OK] * 5
    assert producer.stored() == [2, 7]
    assert dropping.dead(producer.topic) == [0, 1, 3, 4, 5, 6]


def test_a_wholly_dropped_batch_is_refused_behind_one_that_the_broker_refused(producer):
    producer.post(1, "vv", padding=1500)
    producer.post(3, "xx")
    assert producer.errors(2) == [TOO_LARGE, OUT_OF_ORDER]
    for each in (1, "v"), (2, "v"), (3, "xx"), (5, "v"):
        producer.store(*each)
    assert producer.stored() == [0, 1, 2, 5]


def test_a_wholly_dropped_batch_is_refused_behind_one_that_is_missing(gateway, producer):
    assert producer.through(gateway).send(3, "xx") == OUT_OF_ORDER
    for each in (1, "vv"), (3, "xx"), (5, "v"):
        producer.store(*each)
    assert producer.stored() == [0, 1, 2, 5]


def test_a_wholly_dropped_batch_is_refused_behind_one_that_is_on_its_way(
    behind, dropping, gateway, producer
):
    twin = dropping.producer(gateway, producer.topic, producer_id=producer.id)
    delayed = producer.batch(1, "vv")
    with behind.hold_requests(lambda exchange: delayed in exchange.request) as hold:
        producer.post(1, "vv")
        hold.wait()
        assert twin.send(3, "xx") == OUT_OF_ORDER
    assert producer.errors(1) == [OK]
    twin.store(3, "xx")
    twin.store(5, "v")
    assert producer.stored() == [0, 1, 2, 5]


def test_a_wholly_dropped_batch_waits_for_one_that_is_resent_on_an_older_connection(
    kafka, behind, dropping, gateway, producer
):
    """After a leader change, a client uses the connection that it has long had to that broker."""
    newer = dropping.producer(gateway, producer.topic, producer_id=producer.id)
    delayed, source = producer.batch(1, "vv"), producer.topic.encode()
    with behind.hold_requests(lambda exchange: delayed in exchange.request) as hold:
        newer.post(1, "vv")
        hold.wait()
        producer.post(1, "vv")
        producer.post(3, "xx")
        wait_until(
            lambda: any(("X-TOPIC", source) in e.headers for e in kafka.read(dropping.letters)),
            "the dead letters",
        )
    assert producer.errors(2) == [OK, OK]
    producer.store(5, "v")
    assert producer.stored() == [0, 1, 2, 5]


def test_many_refusals_dont_make_the_gateway_forget_a_failed_first_batch(
    behind, dropping, gateway, producer
):
    new = dropping.producer(gateway, producer.topic)
    with behind.outage(produce_to(dropping.letters)):
        assert new.send(0, "xv") == TRY_AGAIN
    assert {new.send(2, "vv") for _ in range(30)} == {OUT_OF_ORDER}
    assert producer.stored() == [0]


def test_nothing_overtakes_a_first_batch_that_the_gateway_failed(
    behind, dropping, gateway, producer
):
    """The broker would take any of the later ones, since it doesn't know this producer."""
    new = dropping.producer(gateway, producer.topic)
    batches = {0: "xv", 2: "vv", 4: "xx", 6: "v"}
    with behind.outage(produce_to(dropping.letters)):
        for sequence, kinds in batches.items():
            new.post(sequence, kinds, first_id=100 + sequence)
        assert new.errors(4) == [TRY_AGAIN] + [OUT_OF_ORDER] * 3
        producer.store(1, "v")
    assert new.send(2, "vv") == OUT_OF_ORDER
    assert new.through(gateway).send(2, "vv") == OUT_OF_ORDER
    for sequence, kinds in batches.items():
        new.store(sequence, kinds, first_id=100 + sequence)
    assert producer.stored() == [0, 1, 101, 102, 103, 106]


def test_a_new_epoch_ends_the_wait_for_a_failed_batch(behind, dropping, producer):
    with behind.outage(produce_to(dropping.letters)):
        assert producer.send(1, "xv") == TRY_AGAIN
    assert producer.send(3, "v") == OUT_OF_ORDER
    producer.epoch = 1
    producer.store(0, "vvv", first_id=100)
    producer.store(3, "v", first_id=103)
    assert producer.stored() == [0, 100, 101, 102, 103]


def test_nothing_overtakes_a_failed_batch_in_a_new_epoch_but_its_first(
    behind, dropping, gateway, producer
):
    new = dropping.producer(gateway, producer.topic)
    with behind.outage(produce_to(dropping.letters)):
        assert new.send(0, "xv") == TRY_AGAIN
    new.epoch = 1
    assert new.send(2, "v", first_id=102) == OUT_OF_ORDER
    new.store(0, "vv", first_id=100)
    new.store(2, "v", first_id=102)
    assert producer.stored() == [0, 100, 101, 102]


def test_nothing_overtakes_a_refused_batch_once_the_one_before_is_wholly_dropped(
    behind, dropping, gateway, producer
):
    new = dropping.producer(gateway, producer.topic)
    with behind.outage(produce_to(dropping.letters)):
        assert new.send(0, "x") == TRY_AGAIN
    assert new.send(1, "v", first_id=101) == OUT_OF_ORDER
    new.store(0, "x")
    assert new.send(2, "v", first_id=102) == OUT_OF_ORDER
    for sequence in 1, 2:
        new.store(sequence, "v", first_id=100 + sequence)
    assert producer.stored() == [0, 101, 102]


def test_nothing_overtakes_a_first_batch_whose_topic_id_the_broker_didnt_know_yet(
    behind, dropping, gateway
):
    producer = dropping.producer(gateway)
    topic_id = producer.client.topic_id(producer.topic)

    def send(sequence):
        batches = {(topic_id, 0): producer.batch(sequence, "v")}
        producer.client.send(produce_request(batches, version=13))
        return producer.answer().error_code

    behind.alter(
        "request",
        lambda exchange: exchange.api_key == METADATA and topic_id.bytes in exchange.request,
        lambda request: request.replace(topic_id.bytes, topic_id.bytes[::-1]),
    )
    assert [send(0), send(1), send(0), send(1)] == [UNKNOWN_TOPIC_ID, OUT_OF_ORDER, OK, OK]
    assert producer.stored() == [0, 1]


def test_a_failure_ends_once_its_batch_is_wholly_dropped_through_another_gateway(
    behind, dropping, gateway, producer, start_gateway
):
    """After two leader changes, a client is back on the connection where the batch failed."""
    with behind.outage(produce_to(dropping.letters)):
        assert producer.send(1, "xx") == TRY_AGAIN
    other = start_gateway(dropping.plugins(), config={"journal": {"topic": dropping.journal}})
    dropping.producer(other, producer.topic, producer_id=producer.id).store(1, "xx")
    assert [producer.send(3, "v") for _ in range(2)] == [TRY_AGAIN, OK]
    assert producer.stored() == [0, 3]
