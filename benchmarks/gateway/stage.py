"""One broker, the proxies before it, and single verified runs through them."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean

from benchmarks.gateway import baselines, haproxy, kroxylicious, records, scenarios
from benchmarks.gateway.load import Digest, Load
from benchmarks.gateway.processes import Proxy
from benchmarks.gateway.results import Figures
from benchmarks.gateway.scenarios import Scenario
from tests.support.cluster import KafkaCluster
from tests.support.gateway import GatewayProcess, sql_rule
from tests.support.guarded import DROP
from tests.support.kafka import Kafka, unique
from tests.support.ports import PortBlock
from tests.support.registry import Registry

_TOPICS = "orders"
_DEAD_LETTERS = "dead_letters"
_OTHER_RULES = 500
_AFTERMATH_S = 0.05
"""Work that a proxy puts off until after its last answer counts too."""
_BROKER = {
    "auto.create.topics.enable": "false",
    "log.segment.delete.delay.ms": 0,
    "log.initial.task.delay.ms": 0,
}


@dataclass(frozen=True)
class Expected:
    topic: Digest
    dead_letters: Digest
    refused: int


@cache
def expected(scenario: Scenario, contender: str) -> Expected:
    pool = records.pool(scenario.format, scenario.size, scenario.flawed)
    judged = scenario.flawed and contender in scenarios.VALIDATING
    kept, invalid = [], []
    for index, value in enumerate(islice(cycle(pool), scenario.records // scenario.producers)):
        (invalid if judged and records.is_flawed(index) else kept).append(value)
    refused, dropped = (invalid, []) if contender == scenarios.PEER_RULE else ([], invalid)
    return Expected(
        Digest.of(kept, copies=scenario.producers, ordered=scenario.producers == 1),
        Digest.of(dropped, copies=scenario.producers, ordered=False),
        len(refused) * scenario.producers,
    )


class Stage:
    """Everything that it starts ends with `stack`. A proxy starts when it is first needed."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        temporary = tempfile.TemporaryDirectory(prefix="dqgate-bench-")
        self._folder = Path(stack.enter_context(temporary))
        self._load = Load(self._folder)
        stack.callback(self._load.close)
        self._haproxy_ports = PortBlock()
        stack.callback(self._haproxy_ports.release)
        # The usual listener advertises HAProxy's port, so everyone else needs a second one.
        self._cluster = stack.enter_context(
            KafkaCluster(
                properties=_BROKER,
                listeners={"DIRECT": "PLAINTEXT"},
                advertised_port=self._haproxy_ports.first,
                full_jit=True,
            )
        )
        self._kafka = Kafka(self._cluster.address(0, "DIRECT"))
        self._kafka.create_topic(_DEAD_LETTERS)
        self._registry = stack.enter_context(Registry(first_id=records.AVRO_ID))
        self._registry.add(records.AVRO_SCHEMA)
        self._registry.add(records.PROTOBUF_SCHEMA, "PROTOBUF")
        self.proxies: dict[str, Proxy] = {}

    def run(self, scenario: Scenario, contender: str) -> Figures:
        """Raises `RuntimeError` unless exactly the right records arrive."""
        if contender == scenarios.LIBRARY:
            return {"cpu_ns": baselines.cpu_ns(scenario.format, scenario.size)}
        topic = self._kafka.create_topic(unique(_TOPICS))
        with self._proxy(contender) as proxy:
            work = self._consume if scenario.mode == "consume" else self._produce
            try:
                figures = work(scenario, contender, proxy, topic)
            except (RuntimeError, OSError) as error:
                logs = [self._load.log, *([proxy.log] if proxy else [])]
                ends = (f"{log.name} ends:\n{log.read_text()[-3000:]}" for log in logs)
                cause = f"{scenario.name} through {contender}: {error}"
                raise RuntimeError("\n\n".join([cause, *ends])) from error
        self._kafka.admin.delete_topics([topic])[topic].result()
        figures["records_per_s"] = scenario.records / figures.pop("seconds")
        return figures

    def prove_checks(self, scenario: Scenario, contender: str) -> None:
        """On clean records, a proxy that checks nothing would look right: make each check fail."""
        count = len(records.FLAWS) * records.INVALID_EVERY
        proof = replace(scenario, records=count, flawed=True, mode="one-by-one", producers=1)
        self.run(proof, contender)

    def _produce(
        self, scenario: Scenario, contender: str, proxy: Proxy | None, topic: str
    ) -> Figures:
        [letters_before] = self._kafka.end_offsets(_DEAD_LETTERS)
        with _metered(proxy, scenario) as figures:
            figures |= self._load.produce(self._bootstrap(proxy), topic, scenario)
        wanted = expected(scenario, contender)
        if (failed := figures.pop("failed")) != wanted.refused:
            raise RuntimeError(f"{failed} records failed, not {wanted.refused}")
        _compare("the topic", wanted.topic, self._stored(topic, 0))
        letters = self._stored(_DEAD_LETTERS, letters_before)
        _compare("the dead-letter topic", wanted.dead_letters, letters)
        return figures

    def _consume(
        self, scenario: Scenario, contender: str, proxy: Proxy | None, topic: str
    ) -> Figures:
        self._load.produce(self._kafka.bootstrap, topic, scenario)
        with _metered(proxy, scenario) as figures:
            bootstrap = self._bootstrap(proxy)
            found, figures["seconds"] = self._load.consume(bootstrap, topic, scenario.records)
        _compare("the consumer", expected(scenario, contender).topic, found)
        return figures

    def _bootstrap(self, proxy: Proxy | None) -> str:
        return (proxy or self._kafka).bootstrap

    def _stored(self, topic: str, start: int) -> Digest:
        [end] = self._kafka.end_offsets(topic)
        return self._load.read(self._kafka.bootstrap, topic, start, end)

    def _proxy(self, contender: str) -> AbstractContextManager[Proxy | None]:
        if contender == scenarios.FRESH:
            return self._start(contender)
        if contender != scenarios.DIRECT and contender not in self.proxies:
            self.proxies[contender] = self._stack.enter_context(self._start(contender))
        return nullcontext(self.proxies.get(contender))

    def _start(self, contender: str) -> AbstractContextManager[Proxy]:
        folder = Path(tempfile.mkdtemp(prefix=f"{contender}-", dir=self._folder))
        if contender == scenarios.HAPROXY:
            return haproxy.start(folder, self._haproxy_ports.first, self._cluster.address())
        if contender in (scenarios.PEER, scenarios.PEER_RULE):
            validating = contender == scenarios.PEER_RULE
            return kroxylicious.start(folder, self._kafka.bootstrap, validating=validating)
        return self._gateway(folder, contender)

    @contextmanager
    def _gateway(self, folder: Path, contender: str) -> Iterator[Proxy]:
        """With the default settings: one worker, and the journal, metrics and limits on."""
        config: dict[str, object] = {"action": DROP, "deadLetterTopic": _DEAD_LETTERS}
        if contender == scenarios.REGISTRY_RULE:
            config["schemaRegistryConfig"] = {"host": self._registry.url}
        rules = []
        if contender == scenarios.MANY_RULES:
            rules += (sql_rule(f"other_{n}", records.WHERE, **config) for n in range(_OTHER_RULES))
        if contender != scenarios.RELAY:
            rules.append(sql_rule(_TOPICS, records.WHERE, topicRegex=f"{_TOPICS}_.+", **config))
        with GatewayProcess(folder, self._kafka.bootstrap, rules) as gateway:
            yield Proxy(gateway.bootstrap, gateway.process.pid, folder / "gateway.log")


@contextmanager
def _metered(proxy: Proxy | None, scenario: Scenario) -> Iterator[Figures]:
    """Yields figures, and adds to them what the block cost the proxy."""
    figures: Figures = {}
    if proxy is None:
        yield figures
        return
    record_bytes = fmean(map(len, records.pool(scenario.format, scenario.size, scenario.flawed)))
    proxy.forget_peak()
    before = proxy.cpu_ns()
    yield figures
    time.sleep(_AFTERMATH_S)
    figures["cpu_ns"] = (proxy.cpu_ns() - before) / scenario.records
    figures["cpu_ns_per_byte"] = figures["cpu_ns"] / record_bytes
    figures["peak_mb"] = proxy.peak_bytes() / 1e6


def _compare(what: str, wanted: Digest, found: Digest) -> None:
    if not wanted.admits(found):
        raise RuntimeError(f"{what} has {found}, not {wanted}")
