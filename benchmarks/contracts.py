"""What a 20-column contract costs, as a multiple of `orjson.loads` on the same records.

Without masks, a batch that needs no change must cost at most three times as much. The rows for
records that are rewritten are for comparison. Counting for monitors must add at most a quarter.
"""

import argparse
import asyncio
import json
import math
import random
import sys
import tempfile
import time
from collections import deque
from pathlib import Path
from typing import Any

import orjson

from dqgate.plugin import Batch, Context, NewRecord, Verdict
from dqgate.protocol.records import Records, write_records
from dqgate_plugins.contract import ContractConfig, ContractPlugin

TARGET = 3.0
COUNTING_TARGET = 1.25
BATCH_RECORDS = 500
PART_RECORDS = 75
"""The gateway gives a rule about 32 KiB at a time."""
COUNTRIES = ["DE", "DK", "FI", "NO", "SE"]
STATUSES = ["new", "paid", "shipped", "returned"]


def column(name: str, type_: str, *checks: str, **valued: Any) -> dict[str, Any]:
    listed = [{"name": check} for check in checks]
    listed += [{"name": check, "value": value} for check, value in valued.items()]
    return {"name": name, "type": type_, "checks": listed}


COLUMNS = [
    column("id", "bigint", "not_null", "positive"),
    column("customer_id", "integer", "not_null", "positive"),
    column("store_id", "smallint", "not_null"),
    column("email", "varchar(254)", "not_null", pattern="^[^@ ]+@[^@ ]+$"),
    column("first_name", "varchar(80)"),
    column("last_name", "varchar(80)", "not_null"),
    column("street", "string"),
    column("city", "varchar(80)", "not_null"),
    column("postcode", "varchar(10)"),
    column("country", "string", "not_null", accepted_values=COUNTRIES),
    column("status", "string", "not_null", accepted_values=STATUSES),
    column("currency", "varchar(3)", "not_null"),
    column("amount", "decimal(10,2)", "not_null", "positive"),
    column("weight", "double", "non_negative"),
    column("quantity", "integer", "not_null", min=1, max=100),
    column("points", "integer", "non_negative"),
    column("gift", "boolean"),
    column("coupon", "varchar(20)"),
    column("due", "date"),
    column("placed_at", "timestamp", "not_null"),
]


def order(number: int, draw: random.Random) -> dict[str, Any]:
    return {
        "id": 10_000_000 + number,
        "customer_id": draw.randint(1, 900_000),
        "store_id": draw.randint(1, 300),
        "email": f"customer{number}@example.com",
        "first_name": draw.choice(["Astrid", "Mikko", "Jonas", "Freja"]),
        "last_name": draw.choice(["Berg", "Virtanen", "Keller", "Holm"]),
        "street": f"{draw.randint(1, 200)} Harbour Road",
        "city": draw.choice(["Oslo", "Turku", "Bremen", "Aarhus"]),
        "postcode": str(draw.randint(10_000, 99_999)),
        "country": draw.choice(COUNTRIES),
        "status": draw.choice(STATUSES),
        "currency": "EUR",
        "amount": draw.randint(100, 99_999) / 100,
        "weight": draw.randint(1, 9_999) / 1000,
        "quantity": draw.randint(1, 9),
        "points": draw.randint(0, 5000),
        "gift": draw.random() < 0.1,
        "coupon": draw.choice([None, "SPRING10"]),
        "due": f"2025-04-{draw.randint(1, 30):02}",
        "placed_at": f"2025-03-{draw.randint(1, 31):02}T{draw.randint(0, 23):02}:26:53Z",
    }


MONITORS = [
    {"metric": "unknown_fields", "window": "15m", "max": 0},
    *(
        {"metric": "null_rate", "column": name, "window": "1h", "max": "2%"}
        for name in ("street", "postcode", "coupon")
    ),
]


def load(folder: Path, changes: dict[str, dict[str, str]], **keys: object) -> ContractPlugin:
    asset = {
        "name": "orders",
        "type": "kafka.topic",
        "parameters": {"enforce_schema": "true"},
        "columns": [each | changes.get(each["name"], {}) for each in COLUMNS],
        **keys,
    }
    (folder / "orders.asset.yml").write_text(json.dumps(asset))
    context = Context("orders", print, folder.joinpath)
    return ContractPlugin(ContractConfig(path="orders.asset.yml"), context)


async def judge(plugin: ContractPlugin, batches: list[Batch]) -> int:
    """Returns how many records were rewritten."""
    rewritten = 0
    for batch in batches:
        verdict = plugin.judge(batch)
        verdict = verdict if isinstance(verdict, Verdict) else await verdict
        if verdict.violations or verdict.unjudged:
            raise SystemExit(f"a valid record was refused: {verdict.violations[:1]}")
        rewritten += len(verdict.rewrites)
    return rewritten


async def measure(
    plugin: ContractPlugin, values: list[bytes], rounds: int, rewrites: int
) -> tuple[float, float]:
    """The best CPU seconds of the contract and of orjson, which take turns."""
    records = [NewRecord(value=value) for value in values]
    parts = [records[at : at + BATCH_RECORDS] for at in range(0, len(records), BATCH_RECORDS)]
    batches = [Batch("orders", 0, part, range(len(part))) for part in parts]
    times = []
    for _ in range(rounds):
        start = time.process_time()
        rewritten = await judge(plugin, batches)
        middle = time.process_time()
        deque(map(orjson.loads, values), maxlen=0)
        times.append((middle - start, time.process_time() - middle))
        if rewritten != rewrites:
            raise SystemExit(f"{rewritten} records were rewritten, not {rewrites}")
    contract, baseline = map(min, zip(*times, strict=True))
    return contract, baseline


async def measure_counting(folder: Path, values: list[bytes], rounds: int) -> float:
    """The contract's CPU time with monitors over that without, on batches as the wire has them."""
    plugins = load(folder, {}), load(folder, {}, monitors=MONITORS)
    parts = [values[at : at + PART_RECORDS] for at in range(0, len(values), PART_RECORDS)]
    packed = [
        Records(bytes(write_records([NewRecord(value=v) for v in part], 0)[0]), len(part), 0)
        for part in parts
    ]
    best = [math.inf, math.inf]
    for _ in range(rounds):
        for index, plugin in enumerate(plugins):
            start = time.process_time()
            for records in packed:
                await judge(plugin, [Batch("orders", 0, records, range(len(records)))])
            best[index] = min(best[index], time.process_time() - start)
    return best[1] / best[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=7, help="of which the best counts")
    options = parser.parse_args()
    draw = random.Random(1)
    values = [orjson.dumps(order(number, draw)) for number in range(options.records)]
    old_form = [value.replace(b'"first_name"', b'"fname"') for value in values]
    reshaping = {"first_name": {"source_column": "fname"}, "currency": {"default": "'EUR'"}}
    masks = {"email": {"mask": "hash"}, "last_name": {"mask": "first_letter"}}
    cases = [
        ("types and checks", {}, values, False),
        ("a rename and a default, not needed", reshaping, values, False),
        ("every record renamed", reshaping, old_form, True),
        ("two masks", masks, values, True),
    ]
    print(f"{len(values):,} records of {sum(map(len, values)) // len(values)} bytes")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for name, changes, sent, rewrites in cases:
            plugin = load(Path(folder), changes)
            measuring = measure(plugin, sent, options.rounds, len(sent) * rewrites)
            contract, baseline = asyncio.run(measuring)
            ratio = contract / baseline
            missed |= ratio > TARGET and not rewrites
            print(
                f"{name:36} {contract / len(sent) * 1e9:8,.0f} ns  "
                f"orjson {baseline / len(sent) * 1e9:6,.0f} ns  ratio {ratio:4.1f}"
                + ("" if rewrites else f"  (at most {TARGET})")
            )
        ratio = asyncio.run(measure_counting(Path(folder), values, options.rounds))
    print(f"with {len(MONITORS)} monitors: {ratio:.2f} of the contract (at most {COUNTING_TARGET})")
    return int(missed or ratio > COUNTING_TARGET)


if __name__ == "__main__":
    sys.exit(main())
