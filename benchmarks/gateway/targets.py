"""What the gateway must achieve. A ratio is taken within each round, and the median is judged."""

from dataclasses import dataclass

from benchmarks.gateway.results import Results, Spread
from benchmarks.gateway.scenarios import (
    FRESH,
    HAPROXY,
    LIBRARY,
    MANY_RULES,
    PEER_RULE,
    REGISTRY_RULE,
    RELAY,
    RULE,
    Cell,
)


@dataclass(frozen=True)
class Target:
    name: str
    """For `--only`. The parts of one target share it."""
    measure: str
    figure: str
    cell: Cell
    against: Cell | None
    """The divisor. With none, the figure is judged as it is."""
    limit: float
    at_least: bool = False

    @property
    def cells(self) -> tuple[Cell, ...]:
        return (self.cell, self.against) if self.against else (self.cell,)

    def measured(self, results: Results) -> Spread | None:
        values = results.series(*self.cell, self.figure)
        if self.against is None:
            return Spread.of(values)
        divisors = results.series(*self.against, self.figure)
        return Spread.of(value / divisor for value, divisor in zip(values, divisors, strict=False))

    def met_by(self, value: float) -> bool:
        return value >= self.limit if self.at_least else value <= self.limit


_CLEAN, _INVALID = ("json", RULE), ("json-invalid", RULE)
_SHORT, _LONG = ("connections", FRESH), ("connections-10x", FRESH)

# fmt: off
TARGETS = (
    Target("json-cpu", "CPU per JSON record, to `orjson.loads`",
           "cpu_ns", _CLEAN, ("json", LIBRARY), 1.0),
    Target("avro-cpu", "CPU per Avro record, to `fastavro.schemaless_reader`",
           "cpu_ns", ("avro", REGISTRY_RULE), ("avro", LIBRARY), 0.33),
    Target("protobuf-cpu", "CPU per Protobuf record, to `FromString` and three fields",
           "cpu_ns", ("protobuf", REGISTRY_RULE), ("protobuf", LIBRARY), 1.5),
    Target("peer-cpu", "CPU per JSON record, to Kroxylicious's validation",
           "cpu_ns", _CLEAN, ("json", PEER_RULE), 1.0),
    Target("relay-cpu", "CPU per byte produced with no rule, to HAProxy",
           "cpu_ns_per_byte", ("json", RELAY), ("json", HAPROXY), 1.5),
    Target("relay-cpu", "CPU per byte consumed with no rule, to HAProxy",
           "cpu_ns_per_byte", ("consume", RELAY), ("consume", HAPROXY), 1.5),
    Target("invalid", "CPU with 1% invalid, to the clean run",
           "cpu_ns", _INVALID, _CLEAN, 3.0),
    Target("invalid", "Throughput with 1% invalid, to the clean run",
           "records_per_s", _INVALID, _CLEAN, 0.5, at_least=True),
    Target("latency", "p50 at one record per request, to HAProxy",
           "p50_us", ("one-record", RULE), ("one-record", HAPROXY), 1.25),
    Target("many-rules", "CPU with 500 rules on other topics, to one rule",
           "cpu_ns", ("json", MANY_RULES), _CLEAN, 1.05),
    Target("memory", "Peak memory with 100 busy connections, over the long run",
           "peak_mb", _LONG, None, 150),
    Target("memory", "Peak memory over ten times the run, to the short run",
           "peak_mb", _LONG, _SHORT, 1.1),
)
# fmt: on
