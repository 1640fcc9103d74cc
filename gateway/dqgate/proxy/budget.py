"""The bytes of requests that all connections hold together."""

from operator import attrgetter
from typing import Protocol

from dqgate.protocol.wire import LimitExceeded

_ALWAYS_ALLOWED = 64 * 1024
"""Per connection, so that a few stalled ones don't stop the others."""
_LARGE_FRAME = 4 << 20
_LONGEST_TURN_S = 10.0
"""Enough to judge the largest request, and well under the 30 s for which clients wait."""


class BufferHolder(Protocol):
    @property
    def unfinished(self) -> int:
        """The bytes of the frame that is still arriving."""

    @property
    def held(self) -> int:
        """The bytes of its whole requests that aren't answered yet."""

    def update_reading(self) -> None: ...
    def refuse(self, error: Exception) -> None: ...


class BufferBudget:
    """Past the limit, connections stop reading until requests have drained.

    Unfinished frames never drain by waiting, so when they are what fills the budget, the
    connection with the largest is refused.

    Judging takes memory on top of what is read, so reading ahead stops early: at a third of the
    limit, and at a fifth for large requests, which are judged one at a time anyway. From there
    frames are read in turn, in their order of arrival. A turn that lasts too long is passed on:
    see `pass_over_stalled`. However much the large requests take, the others get a sixteenth.
    """

    def __init__(self, limit: int) -> None:
        self.holders: set[BufferHolder] = set()
        self._limit = limit
        self._whole = self._unfinished = 0
        self._waiting: set[BufferHolder] = set()
        self._line: dict[BufferHolder, int] = {}
        """The holders that take turns, in order, and how much of each one's frame was read."""
        self._large: set[BufferHolder] = set()
        """The holders of a large request, whole or not."""
        self._stalled: set[BufferHolder] = set()
        """The holders that take no turns, and whose bytes keep nobody else waiting for one."""
        self._next: tuple[BufferHolder, int] | None = None
        """The first holder that waits for its turn, and how much of its frame is read."""
        self._next_since = 0.0

    def add(self, whole: int, unfinished: int = 0) -> None:
        self._whole += whole
        self._unfinished += unfinished
        if self._whole + self._unfinished <= self._limit:
            if self._waiting:
                self._wake()
        elif self._unfinished > max(self._limit // 2, self._whole):
            message = f"unfinished requests hold more than {self._limit // 2} bytes in all"
            largest = max(self.holders, key=attrgetter("unfinished"))
            largest.refuse(LimitExceeded("totalBufferBytes", message))

    def allows(self, holder: BufferHolder, held: int) -> bool:
        """Whether it may read on. If not, it is told to `update_reading` when it may."""
        is_large = held >= _LARGE_FRAME and holder.unfinished >= _LARGE_FRAME
        if is_large or held > self._limit // 16:
            self._large.add(holder)
        elif self._large:
            self._large.discard(holder)
        if held < _ALWAYS_ALLOWED:
            self._stalled.discard(holder)
            return True
        is_within_limit = self._whole + self._unfinished <= self._limit
        if is_within_limit and not is_large and self._has_room():
            return True
        self._join_line(holder)
        if is_within_limit and self._is_turn_of(holder, self._limit // (5 if is_large else 3)):
            return True
        self._waiting.add(holder)
        return False

    def remove(self, holder: BufferHolder) -> None:
        self.holders.discard(holder)
        self._waiting.discard(holder)
        self._line.pop(holder, None)
        self._large.discard(holder)
        self._stalled.discard(holder)

    def pass_over_stalled(self, now: float) -> None:
        """If the next in turn has waited too long, stop counting the holders that it waits for.

        A slow upload, a stalled broker or a client that takes no responses would otherwise stop
        every other large request. Call it about once a second while a holder waits.
        """
        queue = [(h, h.unfinished) for h in self._line if h in self._waiting]
        first = queue[0] if queue else None
        if first is None or first != self._next:
            self._next, self._next_since = first, now
        elif now - self._next_since >= _LONGEST_TURN_S:
            self._stalled.update(self._line.keys() - self._waiting)
            self._stalled.update(h for h in self.holders if h.held >= _ALWAYS_ALLOWED)
            self._wake()

    def _wake(self) -> None:
        if self._stalled or self._has_room():
            waiting, self._waiting = self._waiting, set()
            for holder in waiting:
                holder.update_reading()
        elif (first := self._first_in_line()) and first in self._waiting:  # No other may read.
            self._waiting.remove(first)
            first.update_reading()

    def _has_room(self) -> bool:
        """Whether requests that aren't large may be read out of turn."""
        total = self._whole + self._unfinished
        if total <= self._limit // 3:
            return True
        return total - sum([h.held + h.unfinished for h in self._large]) <= self._limit // 16

    def _join_line(self, holder: BufferHolder) -> None:
        if holder.unfinished < self._line.get(holder, 0):  # That frame has ended.
            del self._line[holder]
        # With less, it reads on once its own requests have drained.
        if holder.unfinished >= _ALWAYS_ALLOWED:
            self._line[holder] = holder.unfinished

    def _is_turn_of(self, holder: BufferHolder, read_ahead: int) -> bool:
        stalled = self._stalled
        if holder in stalled:
            return True
        whole = self._whole - sum([h.held for h in stalled])
        unfinished = self._unfinished - sum([h.unfinished for h in stalled])
        return whole + (0 if holder is self._first_in_line() else unfinished) <= read_ahead

    def _first_in_line(self) -> BufferHolder | None:
        while self._line:
            first = next(iter(self._line))
            if first.unfinished >= self._line[first] and first not in self._stalled:
                return first
            del self._line[first]
        return None
