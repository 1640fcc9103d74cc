"""What the usual library takes to decode the same records, with nothing else to do."""

import io
import time
from collections.abc import Sequence

import fastavro
import orjson

from benchmarks.gateway.records import PARSED_AVRO, PREFIXES, Format, OrderMessage, pool

NAMES = {
    "json": "orjson.loads",
    "avro": "fastavro.schemaless_reader",
    "protobuf": "FromString and three fields",
}
_LEAST_NS = 200_000_000


def cpu_ns(format: Format, size: int) -> float:
    """Per record. The schema id is cut off before the clock starts."""
    bodies = [value.removeprefix(PREFIXES[format]) for value in pool(format, size)]
    decode = {"json": _json, "avro": _avro, "protobuf": _protobuf}[format]
    decode(bodies)
    started, records = time.thread_time_ns(), 0
    while (spent := time.thread_time_ns() - started) < _LEAST_NS:
        decode(bodies)
        records += len(bodies)
    return spent / records


def _json(bodies: Sequence[bytes]) -> None:
    loads = orjson.loads
    for body in bodies:
        loads(body)


def _avro(bodies: Sequence[bytes]) -> None:
    # One stream for all, or making a BytesIO for each record would count as fastavro's time.
    read, stream = fastavro.schemaless_reader, io.BytesIO(b"".join(bodies))
    for _ in bodies:
        read(stream, PARSED_AVRO)


def _protobuf(bodies: Sequence[bytes]) -> None:
    parse = OrderMessage.FromString
    for body in bodies:
        order = parse(body)
        _total, _currency, _email = order.total, order.currency, order.email
