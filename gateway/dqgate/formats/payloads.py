"""A batch's payloads and loops over them, which the build compiles with payloads.pxd's types."""

from collections.abc import Iterator, Sequence, Sized
from typing import Any

from dqgate.formats.projection import Walked
from dqgate.protocol.records import Records

COMPILED = not __file__.endswith(".py")
"""Whether the walks exist, since the build compiles all of its modules or none."""


class BatchValues:
    """The values of a batch's records as a sequence. A walk reads them in place."""

    __slots__ = ("records", "request_state", "topic")

    def __init__(self, records: Records, topic: str, request_state: dict[object, Any]) -> None:
        self.records = records
        self.topic = topic
        self.request_state = request_state

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Any:
        return self.records.value(index)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.records.values())


def all_start_with(payloads: Any, prefix: bytes) -> bool:
    """A null payload doesn't start with the prefix."""
    if type(payloads) is BatchValues:
        return payloads.records.values_start_with(prefix)
    for payload in payloads:  # noqa: SIM110 (a generator would cost more than the test)
        if payload is None or not payload.startswith(prefix):
            return False
    return True


def decline_all(payloads: Sized, skip: int = 0) -> Walked:
    """Stands in where there is no walk."""
    return [None] * len(payloads), list(range(len(payloads)))


def walk_texts(payloads: Sequence[Any]) -> Walked:
    """Reads payloads as text. It declines a first byte of up to 3, which may start a schema id."""
    texts: list[Any] = [None] * len(payloads)
    declined = []
    for index, payload in enumerate(payloads):
        try:
            if payload and payload[0] > 3:
                texts[index] = payload.decode()
                continue
        except UnicodeDecodeError:
            pass
        declined.append(index)
    return texts, declined
