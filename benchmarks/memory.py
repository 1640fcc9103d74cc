"""The gateway's resident memory under costly batches, and under ten times the usual load.

    python -m benchmarks.memory [--bootstrap HOST:PORT] [--only WORD]

Each row has a fresh `dqgate run` with the default limits, before real Apache Kafka. Linux only.
"""

import argparse
import os
import resource
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.protocol.crafting import FRAMINGS
from tests.proxy.heavy import (
    MB,
    TIMEOUT_S,
    arrays,
    inflating,
    mixed,
    padded,
    peak,
    resident,
    send_at_once,
)
from tests.support.cluster import KafkaCluster
from tests.support.gateway import GatewayProcess, sql_rule
from tests.support.guarded import DROP, MARK
from tests.support.kafka import Kafka, unique
from tests.support.raw import RawClient, altered, batch, produce_request, results
from tests.support.records import user
from tests.support.sequenced import POLICY_VIOLATION, TOO_LARGE

MOST_BYTES = 400 * MB
MOST_GROWTH = 1.25

Load = Callable[[GatewayProcess, str, int, ExitStack], None]


class Costly(NamedTuple):
    batches: Callable[[], list[bytes]]
    """One for each connection."""
    error: int = 0
    """The code that every batch must get."""
    repeats: int = 1
    action: str = DROP


COSTLY = {
    **{
        f"inflates to 600 MB, {framing}": Costly(lambda f=framing: [inflating(f)], TOO_LARGE)
        for framing in FRAMINGS
    },
    "inflates to 600 MB, 10 at once": Costly(lambda: [*map(inflating, FRAMINGS)] * 2, TOO_LARGE),
    "60 MB, half invalid": Costly(lambda: [mixed("zstd", 100, 600_000)]),
    "60 MB, half invalid, 4 at once": Costly(lambda: [mixed("zstd", 100, 600_000)] * 4),
    # The gateway judges it, and then the broker finds the valid half too large.
    "60 MB, half invalid, uncompressed": Costly(lambda: [mixed("none", 100, 600_000)], TOO_LARGE),
    "250,000 tiny, 99% dropped": Costly(lambda: [mixed("zstd", 250_000, 230, valid_every=100)]),
    "100,000 tiny, 99% marked": Costly(
        lambda: [mixed("zstd", 100_000, 230, valid_every=100)], action=MARK
    ),
    "20 million arrays in one value": Costly(lambda: [arrays(1, 60 * MB)]),
    "20 million arrays in 60 values": Costly(lambda: [arrays(60, MB)]),
    "60 MB in one value, invalid, uncompressed": Costly(
        lambda: [batch([padded(60 * MB, valid=False)])]
    ),
    # Its dead letter fits no topic.
    "60 MB of random bytes in one value": Costly(
        lambda: [batch([os.urandom(60 * MB)])], POLICY_VIOLATION
    ),
    "1,000,000 headers, 4 at once": Costly(lambda: [mixed("zstd", 100, 20, headers=10_000)] * 4),
    "3 MB, half invalid, 3 in a row, 50 at once": Costly(
        lambda: [mixed("zstd", 30, 100_000)] * 50, repeats=3
    ),
    "240 MB of uncompressed requests at once": Costly(
        lambda: [mixed("none", 100, 600_000, valid_every=100)] * 4
    ),
    "60 MB, half invalid, uncompressed, 4 at once": Costly(
        lambda: [mixed("none", 100, 600_000)] * 4, TOO_LARGE
    ),
    "3 MB, uncompressed, 100 at once": Costly(
        lambda: [mixed("none", 5, 600_000, valid_every=5)] * 100
    ),
    "1 MB, uncompressed, 2 in a row, 400 at once": Costly(
        lambda: [mixed("none", 100, 10_000, valid_every=100)] * 400, repeats=2
    ),
    "3 MB on 100 connections, beside 60 MB": Costly(
        lambda: [mixed("zstd", 100, 600_000), *[mixed("none", 5, 600_000, valid_every=5)] * 100]
    ),
    "250,000 tiny, 99% marked": Costly(
        lambda: [mixed("zstd", 250_000, 230, valid_every=100)], action=MARK
    ),
}


@contextmanager
def guarded(
    kafka: Kafka, action: str = DROP, where: str = "age > 18"
) -> Iterator[tuple[GatewayProcess, str]]:
    """A gateway that guards a new topic, and dead-letters its invalid records."""
    topic, letters = unique(), unique("dead")
    kafka.create_topics([topic, letters])
    rules = [sql_rule(topic, where, action=action, deadLetterTopic=letters)]
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            GatewayProcess(Path(folder), kafka.bootstrap, rules) as gateway,
        ):
            yield gateway, topic
    finally:
        for deletion in kafka.admin.delete_topics([topic, letters]).values():
            deletion.result()


def values(count: int) -> list[bytes]:
    """One in twenty is invalid."""
    return [user(number, valid=number % 20 != 1) for number in range(count)]


def pipelined(client: RawClient, topic: str, batches: list[bytes]) -> None:
    for start in range(0, len(batches), 5):
        window = batches[start : start + 5]
        for data in window:
            client.send(produce_request({(topic, 0): data}))
        for _ in window:
            result = results(client.receive())[topic, 0]
            if result.error_code:
                raise SystemExit(f"a batch was refused: {result}")


def producers(gateway: GatewayProcess, topic: str, count: int, _: ExitStack) -> None:
    """Each is idempotent and has had a drop, so the gateway must remember it."""
    clean, flawed = batch([user(0)], epoch=0, sequence=0), batch(values(100), epoch=0, sequence=1)
    with RawClient.to_leader(gateway.bootstrap, topic) as client:
        ids = [client.new_producer_id() for _ in range(count)]
        pipelined(
            client,
            topic,
            [altered(data, producer_id=id_) for id_ in ids for data in (clean, flawed)],
        )


def connections(gateway: GatewayProcess, topic: str, count: int, held: ExitStack) -> None:
    """Each sends a batch, and stays open."""
    data = batch(values(100))
    with RawClient(gateway.bootstrap) as client:
        leader = client.leader(topic)
    for _ in range(count):
        pipelined(held.enter_context(RawClient(leader)), topic, [data])


def records(gateway: GatewayProcess, topic: str, count: int, _: ExitStack) -> None:
    with RawClient.to_leader(gateway.bootstrap, topic, timeout=TIMEOUT_S) as client:
        data = batch(values(1000), codec="lz4", producer_id=client.new_producer_id(), epoch=0)
        pipelined(client, topic, [altered(data, sequence=n) for n in range(0, count, 1000)])


USUAL: dict[Load, int] = {producers: 200, connections: 100, records: 100_000}


def measure_peak(kafka: Kafka, name: str) -> bool:
    make, expected, each, action = COSTLY[name]
    with guarded(kafka, action) as (gateway, topic):
        idle = resident(gateway)
        codes = set(send_at_once(gateway.bootstrap, topic, make(), each))
        most = peak(gateway)
    verdict = "" if codes == {expected} else f"  got errors {codes}, not {expected}"
    print(f"{name:48} idle {idle / MB:4.0f} MB  peak {most / MB:4.0f} MB{verdict}", flush=True)
    return most < MOST_BYTES and not verdict


def measure_growth(kafka: Kafka, load: Load) -> bool:
    usual = USUAL[load]
    with guarded(kafka) as (gateway, topic), ExitStack() as held:
        load(gateway, topic, usual, held)
        once = resident(gateway)
        load(gateway, topic, 9 * usual, held)
        tenfold = resident(gateway)
    name = f"{usual:,} {load.__name__}, then {10 * usual:,}"
    figures = f"1x {once / MB:6.1f} MB  10x {tenfold / MB:6.1f} MB  ratio {tenfold / once:.2f}"
    print(f"{name:48} {figures}", flush=True)
    return tenfold / once <= MOST_GROWTH


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bootstrap", help="a running cluster; by default one is started")
    parser.add_argument("--only", default="", help="only the rows whose name has this word")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with ExitStack() as stack:
        kafka = Kafka(options.bootstrap or stack.enter_context(KafkaCluster(1)).bootstrap)
        met = [measure_peak(kafka, name) for name in COSTLY if options.only in name]
        met += [measure_growth(kafka, load) for load in USUAL if options.only in load.__name__]
    if not met:
        parser.error(f"no row has {options.only!r} in its name")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
