"""A bound on the fetches that one Produce request can cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from dqgate.plugin import Unavailable

MAX_FETCHES = 1000
MAX_FRUITLESS_FETCHES = 50


@dataclass(slots=True)
class Budget:
    fetches: int = 0
    fruitless: int = 0
    outages: dict[object, Unavailable] = field(default_factory=dict)
    """By cache. A request waits for a failing registry once, not once for each id."""

    @property
    def spent(self) -> bool:
        return self.fetches >= MAX_FETCHES or self.fruitless >= MAX_FRUITLESS_FETCHES


_current: ContextVar[Budget | None] = ContextVar("budget", default=None)


@contextmanager
def one_request() -> Iterator[None]:
    """Every batch that is judged in here, or in a task started here, shares one budget."""
    token = _current.set(Budget())
    try:
        yield
    finally:
        _current.reset(token)


def renew() -> None:
    """Start afresh, when the gateway retries a request on behalf of its producer."""
    if _current.get():
        _current.set(Budget())


def current_budget() -> Budget:
    """Outside a request, each batch has its own."""
    return _current.get() or Budget()
