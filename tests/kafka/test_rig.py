"""The rig tells the truth about what a broker holds."""

from confluent_kafka import Producer

from tests.support.kafka import unique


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
