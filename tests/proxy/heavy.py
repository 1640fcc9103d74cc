"""Batches that are costly to open, and the memory of the process that opens them."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from tests.protocol.crafting import batch_of, compressed, record
from tests.support.raw import RawClient, produce_request, results
from tests.support.toolchain import unavailable

MB = 1_000_000
TIMEOUT_S = 600


def padded(size: int, *, valid: bool = True) -> bytes:
    """A JSON value of exactly that size, which passes `age > 18` or fails it."""
    return (b'{"age":%d,"pad":"' % (30 if valid else 12)).ljust(size - 2, b"0") + b'"}'


@cache
def inflating(framing: str) -> bytes:
    """600 valid records of 1 MB."""
    value = padded(MB)
    return batch_of(framing, compressed(framing, (record(n, value) for n in range(600))), 600)


def mixed(framing: str, count: int, size: int, *, valid_every: int = 2, headers: int = 0) -> bytes:
    """`count` records of `size` bytes, of which one in `valid_every` is valid."""
    good, bad = padded(size), padded(size, valid=False)
    records = (record(n, bad if n % valid_every else good, headers=headers) for n in range(count))
    return batch_of(framing, compressed(framing, [b"".join(records)]), count)


def arrays(count: int, size: int) -> bytes:
    """Records whose `age` is all empty arrays: 27 times their size, once a rule reads them."""
    value = b'{"age":[' + b"[]," * (size // 3) + b"[]]}"
    return batch_of("zstd", compressed("zstd", (record(n, value) for n in range(count))), count)


def send_at_once(bootstrap: str, topic: str, batches: list[bytes], each: int = 1) -> list[int]:
    """Every batch on a connection of its own, `each` times in a row. Returns the error codes."""

    def send(data: bytes) -> list[int]:
        with RawClient.to_leader(bootstrap, topic, timeout=TIMEOUT_S) as client:
            for _ in range(each):
                client.send(produce_request({(topic, 0): data}))
            return [int(results(client.receive())[topic, 0].error_code) for _ in range(each)]

    with ThreadPoolExecutor(len(batches)) as pool:
        return [code for codes in pool.map(send, batches) for code in codes]


def resident(gateway) -> int:
    """In bytes."""
    return _status(gateway, "VmRSS")


def peak(gateway) -> int:
    """The most that was ever resident."""
    return _status(gateway, "VmHWM")


def _status(gateway, field: str) -> int:
    if sys.platform != "linux":
        unavailable("reads a process's memory from Linux's /proc")
    status = Path(f"/proc/{gateway.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024
