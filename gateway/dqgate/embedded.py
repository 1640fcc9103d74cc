"""A broker with nothing to install: librdkafka's in-memory cluster, on loopback.

It suits a demo and quick tests. It keeps only the last few megabytes of each partition, creates a
topic of four partitions when one is first named, and checks no sequence numbers outside
transactions.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

FIRST_BROKER_ID = 1

_START_TIMEOUT_S = 30


@contextmanager
def embedded_cluster(brokers: int = 1) -> Iterator[str]:
    """Run a cluster until the block ends, and give its bootstrap servers."""
    # The cluster lives on a thread of the client that asked for it, and ends with that client.
    owner = Producer({"test.mock.num.brokers": brokers, "log_level": 0})
    try:
        found = owner.list_topics(timeout=_START_TIMEOUT_S).brokers
        yield ",".join(f"{broker.host}:{broker.port}" for _, broker in sorted(found.items()))
    finally:
        owner.close()
