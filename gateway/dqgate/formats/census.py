"""Counts, over a batch, which fields have a value and which fields were not expected.

A projection can't do that, because it reads a missing field as null and skips every other name.
JSON is counted as it was written. Avro and Protobuf are read only where their schema leaves the
answer open. Nothing here waits: a record that can't be read just now isn't counted.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from inspect import iscoroutine
from itertools import chain
from operator import attrgetter
from typing import Any, Final
from weakref import WeakKeyDictionary

import msgspec

from dqgate.formats.codec import Codec
from dqgate.formats.framed import SchemaGroup, Schemas
from dqgate.formats.framing import HEADERS, any_header
from dqgate.formats.json import decode_json
from dqgate.formats.payloads import COMPILED
from dqgate.formats.projection import EACH, WHOLE, Path, Projection, Shape, Undecodable
from dqgate.formats.reading import PAYLOADS, Column, Part, payloads_in_place
from dqgate.plugin import Batch, FieldState

if COMPILED:
    from dqgate.formats import json_walk

_MISSING: Final = object()


@dataclass(frozen=True, slots=True)
class Outline:
    """What to count. Every path starts at a row."""

    rows: Sequence[Path]
    """Where a payload may hold its row. Anything but an object there is no row."""
    fields: Mapping[str, Mapping[Path, Sequence[Path]]]
    """Each field's spellings, by the elements that hold it. `()` stands for the row itself."""
    objects: Mapping[Path, Collection[str]]
    """The objects whose members are all known, with their names."""


@dataclass(slots=True)
class Counts:
    states: dict[tuple[str, FieldState], int] = field(default_factory=lambda: defaultdict(int))
    """By field and `present`, `null` or `missing`. The best of a field's spellings counts."""
    unknown: dict[Path, int] = field(default_factory=lambda: defaultdict(int))


class Census:
    """Counts one part of a topic's records. `framed` describes the payloads with a schema id."""

    def __init__(
        self,
        part: Part,
        plain: Outline,
        framed: Outline,
        schemas: Schemas | None,
        nesting_limit: int,
    ) -> None:
        self._part = part
        self._schemas = schemas
        self._framed = framed
        self._plain_json = _JsonCensus(plain, nesting_limit)
        self._framed_json = _JsonCensus(framed, nesting_limit)
        self._plans: WeakKeyDictionary[Codec, _SchemaPlan] = WeakKeyDictionary()

    def count(self, batch: Batch, counts: Counts) -> None:
        records = batch.records
        # Avro or Protobuf bytes can also be valid JSON, and consumers follow the header.
        if self._schemas is None or not any_header(records, HEADERS[self._part]):
            if not (declined := self._plain_json.walk(self._part, batch, counts)):
                return
            if len(declined) < len(records):
                records = [records[index] for index in declined]
        if self._schemas is not None:
            visitor = partial(self._count_group, counts)
            found = self._schemas.visit(self._part, records, visitor, {}, batch.topic)
            if not isinstance(found, Column):
                assert iscoroutine(found)
                found.close()
                return
            records = [records[index] for index in found.undecodable]
        if records:
            self._plain_json.count(PAYLOADS[self._part](records), 0, counts)

    def _count_group(self, counts: Counts, group: SchemaGroup) -> Column:
        if group.codec.is_json:
            self._framed_json.count(group.payloads, len(group.prefix), counts)
        else:
            if (plan := self._plans.get(group.codec)) is None:
                plan = self._plans[group.codec] = _SchemaPlan(self._framed, group.codec)
            plan.count(group, counts)
        return Column([None] * len(group.payloads))


class _JsonCensus:
    """The compiled `Tally` counts nearly every payload. Those that it declines are decoded."""

    def __init__(self, outline: Outline, nesting_limit: int) -> None:
        self._outline = outline
        self._nesting_limit = nesting_limit
        self._tally = None
        if COMPILED:
            self._tally = json_walk.Tally(outline, msgspec.json.decode, nesting_limit)

    def walk(self, part: Part, batch: Batch, counts: Counts) -> Sequence[int]:
        """Returns the indexes of the records that are left to count."""
        records = batch.records
        if self._tally is None:
            return range(len(records))
        payloads = payloads_in_place(part, records, batch.topic, batch.request_state)
        return self._tally.count_payloads(payloads, 0, counts)

    def count(self, payloads: Sequence[Any], skip: int, counts: Counts) -> None:
        if self._tally is not None:
            payloads = [payloads[at] for at in self._tally.count_payloads(payloads, skip, counts)]
        values = []
        for payload in filter(None, payloads):
            with suppress(Undecodable):
                values.append(decode_json(payload[skip:], self._nesting_limit))
        for row in self._outline.rows if values else ():
            rows = Values(values, WHOLE).at(row).objects()
            _count_fields(self._outline, rows, counts)
            for path, known in self._outline.objects.items():
                for name, count in Counter(chain(*rows.at(path).objects().shapes)).items():
                    if name not in known:
                        counts.unknown[(*path, name)] += count


class _SchemaPlan:
    """What to read of the records of one Avro or Protobuf type."""

    def __init__(self, outline: Outline, codec: Codec) -> None:
        self._outline = outline
        self._fills_defaults = type(codec).decode_sent is not Codec.decode_sent
        # Where the schema has a map, it names no fields, so a map's keys are never unknown.
        self._unknown = {
            row: [
                (*path, name)
                for path, known in outline.objects.items()
                for name in (_is_in(codec, row + path) and codec.fields_at(row + path)) or ()
                if name not in known
            ]
            for row in outline.rows
        }
        paths = [row + path for row, unknown in self._unknown.items() for path in unknown]
        paths += (path for row in outline.rows for path in _paths_to_read(outline, codec, row))
        self._projection = Projection.of(paths) if paths else None

    def count(self, group: SchemaGroup, counts: Counts) -> None:
        if self._projection is None:
            return
        values = Values(group.read(self._projection).shapes, self._projection)
        for row, unknown in self._unknown.items():
            rows = values.at(row).objects()
            _count_fields(self._outline, rows, counts, self._fills_defaults)
            for path in unknown:
                found = (each for each in rows.at(path).shapes if each not in (None, _MISSING))
                if count := sum(1 for each in found if each or not self._fills_defaults):
                    counts.unknown[path] += count


def _is_in(codec: Codec, path: Path) -> bool:
    return all(
        (names := codec.fields_at(path[:end])) is None or step in names
        for end, step in enumerate(path)
        if isinstance(step, str)
    )


def _paths_to_read(outline: Outline, codec: Codec, row: Path) -> Iterator[Path]:
    for spellings in outline.fields.values():
        for element, names in spellings.items():
            if _is_in(codec, holder := row + element):
                paths = [holder + name for name in names if _is_in(codec, holder + name)]
                # With no spelling in the schema, any other field shows how many places lack it.
                others = sorted(codec.fields_at(holder) or ())[:1]
                yield from paths or [(*holder, *others)]


@dataclass(slots=True)
class Values:
    """What many records hold at one path, as shapes of one projection."""

    shapes: list[Shape]
    projection: Projection

    def at(self, path: Path) -> Values:
        """One value for each of these, or with `EACH` in the path for each of their elements."""
        if not path:
            return self
        shapes, projection = self.shapes, self.projection
        for step in path:
            if step is EACH:
                shapes = [each for array in shapes if type(array) is list for each in array]
            elif isinstance(step, int):
                shapes = [
                    a[step] if type(a) is list and step < len(a) else _MISSING for a in shapes
                ]
            elif step in projection.fields:
                get = attrgetter(projection.attribute(step))
                try:
                    shapes = list(map(get, shapes))
                except AttributeError:  # Some of the objects are null or missing.
                    shapes = [_MISSING if s is None or s is _MISSING else get(s) for s in shapes]
            else:
                shapes = [s.get(step, _MISSING) if type(s) is dict else _MISSING for s in shapes]
            inner = projection.fields.get(step) if isinstance(step, str) else projection.elements
            projection = inner or WHOLE
        return Values(shapes, projection)

    def any_present(self) -> bool:
        return any(each is not None and each is not _MISSING for each in self.shapes)

    def objects(self) -> Values:
        if self.projection.fields:
            found = [each for each in self.shapes if each is not None and each is not _MISSING]
        else:
            found = [each for each in self.shapes if type(each) is dict]
        return Values(found, self.projection)


def _count_fields(
    outline: Outline, rows: Values, counts: Counts, fills_defaults: bool = False
) -> None:
    for name, spellings in outline.fields.items():
        for element, paths in spellings.items():
            holders = rows.at(element)
            best, *others = (holders.at(path).shapes for path in paths)
            for other in others:
                best = list(map(_better, best, other))
            nulls = missing = 0
            for each in best:
                if each is None:
                    nulls += 1
                elif each is _MISSING:
                    missing += 1
            if fills_defaults:  # Such a format has no null, and reads unset text as empty.
                nulls, missing = 0, missing + nulls + best.count("")
            counts.states[name, "present"] += len(best) - nulls - missing
            counts.states[name, "null"] += nulls
            counts.states[name, "missing"] += missing


def _better(one: Any, other: Any) -> Any:
    if other is _MISSING or (other is None and one is not _MISSING):
        return one
    return other if one in (_MISSING, None, "") else one
