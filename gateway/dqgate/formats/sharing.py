"""Reads a batch once for all of a topic's rules.

Rules don't know of each other. The first one to walk a batch leaves a note in the request's state,
through which each later one adds its projection to a union. From then on one walk reads the union,
and its rows serve them all, since a row's attributes depend only on its fields' names.

No verdict depends on the other rules: what the union's walk declines, a rule walks by itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from dqgate.formats.payloads import COMPILED, BatchValues
from dqgate.formats.projection import Projection, Shape, Walk, Walked

_SHARED_BYTES = 2 << 20
"""A larger batch is walked by each rule, since its rows could take many times its size."""
_MOST_TOPICS = 1000
_MOST_MEMBERS = 4000
"""A union never learns that a rule was replaced, so it starts again at this size."""


@dataclass(slots=True)
class _Union:
    plan: Callable[[Projection], Walk]
    projection: Projection
    members: dict[Projection, bool]
    """Each rule's projection, and whether the union holds it."""
    walk: Walk | None = None
    """None until it serves two rules."""

    def add(self, member: Projection) -> bool:
        wider = self.projection.union(member)
        if wider is not None:
            self.projection, self.walk = wider, self.plan(wider)
        return self.members.setdefault(member, wider is not None)


@dataclass(slots=True)
class _Reading:
    data: bytes
    union: _Union
    walk: Walk | None = None
    rows: list[Shape] = field(default_factory=list)
    """What `walk` made, by index in the whole batch, as far as it has got."""


def shared(kind: str, projection: Projection, plan: Callable[[Projection], Walk]) -> Walk:
    """The projection's walk, whose rows must not be changed.

    `kind` names the type that `plan` walks: plans of one kind accept and read payloads alike.
    """
    if COMPILED and projection.fields:
        return _SharedWalk(kind, projection, plan).walk
    return plan(projection)


class _SharedWalk:
    def __init__(
        self, kind: str, projection: Projection, plan: Callable[[Projection], Walk]
    ) -> None:
        self._kind, self._projection, self._plan = kind, projection, plan
        self._alone = plan(projection)
        self._unions: dict[str, _Union] = {}

    def walk(self, payloads: Any, skip: int) -> Walked:
        is_in_place = type(payloads) is BatchValues
        if not is_in_place or len(data := payloads.records.data) > _SHARED_BYTES:
            return self._alone(payloads, skip)
        key = _SharedWalk, self._kind, skip
        reading = payloads.request_state.get(key)
        if reading is None or reading.data is not data:
            union = self._unions.get(payloads.topic)
            if union is None or len(union.members) > _MOST_MEMBERS:
                union = self._new_union(payloads.topic)
            reading = payloads.request_state[key] = _Reading(data, union)
        union = reading.union
        if (is_member := union.members.get(self._projection)) is None:
            is_member = union.add(self._projection)
        if not is_member or union.walk is None:
            return self._alone(payloads, skip)
        if reading.walk is not union.walk:  # This request or another has widened the union.
            reading.walk, reading.rows = union.walk, []
        rows = _rows(reading.rows, union.walk, payloads, skip)
        if all(rows):
            return rows, []
        rest = [index for index, row in enumerate(rows) if row is None]
        shapes, declined = self._alone([payloads[index] for index in rest], skip)
        for index, shape in zip(rest, shapes, strict=True):
            rows[index] = shape
        return rows, [rest[position] for position in declined]

    def _new_union(self, topic: str) -> _Union:
        if len(self._unions) >= _MOST_TOPICS:
            self._unions.clear()
        own = self._projection
        union = self._unions[topic] = _Union(self._plan, own, {own: True})
        return union


def _rows(kept: list[Shape], walk: Walk, payloads: Any, skip: int) -> list[Shape]:
    """The rows of a part of the batch, which is walked unless they are kept."""
    indexes = payloads.records.indexes
    is_run = type(indexes) is range
    if not indexes or indexes[-1] < len(kept):
        if is_run and indexes:
            return kept[indexes[0] : indexes[-1] + 1]
        return list(map(kept.__getitem__, indexes))
    rows = walk(payloads, skip)[0]
    kept += [None] * (indexes[-1] + 1 - len(kept))
    if is_run:
        kept[indexes[0] :] = rows
    else:
        for index, row in zip(indexes, rows, strict=True):
            kept[index] = row
    return rows
