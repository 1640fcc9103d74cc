"""What Apache Kafka does with sequence numbers. The gateway's renumbering rests on these facts."""

import pytest
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from tests.support.raw import altered
from tests.support.sequenced import FENCED, INVALID_RECORD, OK, OUT_OF_ORDER, SEQUENCES, Dropping


@pytest.fixture(scope="module")
def dropping(kafka):
    with Dropping(kafka) as dropping:
        yield dropping


@pytest.fixture
def producer(kafka, dropping):
    return dropping.producer(kafka)


def described(client, topic):
    topics = [{"name": topic, "partition_indexes": [0]}]
    [partition] = client.call("describe_producers", 0, topics=topics).topics[0].partitions
    return [(p.producer_id, p.producer_epoch, p.last_sequence) for p in partition.active_producers]


def test_each_sequence_number_costs_a_stored_record(producer):
    whole = producer.batch(0, "vv")
    empty = altered(whole, body=b"", count=0, last_offset_delta=-1)
    hollow = altered(whole, body=b"", count=0)
    sparse = altered(whole, last_offset_delta=2)
    for records in empty, hollow, sparse:
        assert producer.client.produce(producer.topic, records).error_code == INVALID_RECORD
    assert producer.stored() == []


def test_a_batch_starts_where_the_last_ended(producer):
    producer.store(0, "vv")
    assert [producer.send(sequence, "vv") for sequence in (3, 1, 2)] == [OUT_OF_ORDER] * 2 + [OK]
    assert producer.stored() == [0, 1, 2, 3]


def test_a_new_epoch_starts_at_zero_and_fences_the_old(producer):
    producer.store(0, "vv")
    producer.epoch = 1
    assert [producer.send(2, "v"), producer.send(0, "v")] == [OUT_OF_ORDER, OK]
    producer.epoch = 0
    assert producer.send(2, "v") == FENCED


def test_an_unknown_producer_starts_anywhere_and_numbers_wrap(kafka, dropping, producer):
    producer.store(0, "v")
    other = dropping.producer(kafka, producer.topic)
    other.store(SEQUENCES - 2, "vvv")
    assert [other.send(0, "v"), other.send(1, "v")] == [OUT_OF_ORDER, OK]


def test_a_retry_is_known_by_its_range_and_not_by_its_content(producer):
    producer.store(0, "v")
    offset = producer.store(1, "vv")
    assert producer.store(1, "vv", first_id=100) == offset
    assert producer.stored() == [0, 1, 2]


def test_a_retry_is_known_among_the_last_five_batches_only(producer):
    for sequence in range(6):
        producer.store(sequence, "v")
    assert [producer.send(1, "v"), producer.send(0, "v")] == [OK, OUT_OF_ORDER]
    assert producer.stored() == list(range(6))


def test_uncompressed_offset_deltas_are_stored_as_sent(kafka, producer):
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1 << 20)
    for delta in 0, 2:
        builder.append(delta, None, None, b"{}", [])
    gapped = altered(bytes(builder.build()), last_offset_delta=1)
    assert producer.client.produce(producer.topic, gapped).error_code == OK
    [stored] = kafka.batches(producer.topic)
    assert [record.offset for record in DefaultRecordBatch(stored)] == [0, 2]
    assert kafka.end_offsets(producer.topic) == [2]


def test_the_broker_describes_only_a_producers_last_sequence_number(producer):
    producer.store(0, "vv")
    producer.store(2, "vvv")
    assert described(producer.client, producer.topic) == [(producer.id, 0, 4)]


def test_a_follower_describes_producers_too(kafka, producer):
    producer.store(0, "vv")
    kafka.move_leader(producer.topic)
    assert described(producer.client, producer.topic) == [(producer.id, 0, 1)]
