"""Reads the keys or the values of a batch, passing each payload to the reader for its format.

A batch that is all of one schema is read at once. In any other, a walk reads the plain JSON or
text. Of the payloads that it declines, those with a schema id go to `Schemas` in one call,
and the rest are read one by one.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

from dqgate.formats.envelope import NULL_PAYLOAD, ChangeEvents, WrapperReader, may_be_wrapper
from dqgate.formats.framing import HEADERS, Headers, any_header, is_framed
from dqgate.formats.json import JsonReader
from dqgate.formats.options import DEFAULT_DECODING, DecodingConfig
from dqgate.formats.payloads import BatchValues, decline_all, walk_texts
from dqgate.formats.plain import DESERIALIZERS
from dqgate.formats.projection import (
    TEXT,
    Projection,
    Shape,
    Undecodable,
    Walk,
    Walked,
    decode_text,
)
from dqgate.formats.sharing import shared
from dqgate.plugin import DEFAULT_NESTING_LIMIT, ConfigError, Record, Unavailable
from dqgate.protocol.records import Records, keys_of, values_of
from dqgate.registry.budget import RequestState

if TYPE_CHECKING:
    from dqgate.formats.framed import Schemas

Part: TypeAlias = Literal["key", "value"]

PAYLOADS = {"key": keys_of, "value": values_of}
"""How to take that part from each of a batch's records."""

_LONG_BYTES = 8


def payloads_in_place(
    part: Part, records: Sequence[Record], topic: str, request_state: RequestState
) -> Sequence[Any]:
    """That part of each record, for a walk: a batch's values aren't copied."""
    if part == "value" and isinstance(records, Records):
        return cast("Sequence[Any]", BatchValues(records, topic, request_state))
    return PAYLOADS[part](records)


@dataclass(slots=True)
class Column:
    """What was read from one part of some records."""

    shapes: list[Shape]
    """One per record. It is None for a null payload and for the records named below."""
    nulls: list[int] = field(default_factory=list)
    """The indexes of null payloads."""
    undecodable: dict[int, Undecodable] = field(default_factory=dict)
    """The errors that make a record invalid, by index, such as a corrupt payload."""
    unavailable: dict[int, Unavailable] = field(default_factory=dict)
    """The errors that leave a record unjudged, by index: its schema can't be fetched now."""
    rowless: list[int] = field(default_factory=list)
    """The indexes of Debezium's events that have no `after`, such as deletes."""


class ColumnReader:
    """Reads one part of each record: as a projection's shape, or with no projection as text.

    In place of text, a framed payload of a primitive type gives its decoded value.
    Paths start inside the JSON converter's wrapper, but outside Debezium's `after`.

    Raises `ConfigError` if the part's format can't have the projection's fields.
    """

    def __init__(
        self,
        part: Part,
        projection: Projection | None,
        framed: Schemas | None = None,
        nesting_limit: int = DEFAULT_NESTING_LIMIT,
        decoding: DecodingConfig = DEFAULT_DECODING,
    ) -> None:
        self.part = part
        self._events = None
        if decoding.envelope == "debezium" and part == "value" and projection:
            self._events = ChangeEvents(projection)
            projection = self._events.projection
        self._projection = projection or TEXT
        self._format = decoding.key_format if part == "key" else decoding.value_format
        self._framed = None if self._format else framed
        self._reads_latest = decoding.reader_schema == "latest"
        self._header = HEADERS[part]
        self._walk_plain: Walk = _walk_texts
        self._read_plain: Callable[[bytes], Shape] = decode_text
        if projection:
            self._walk_plain = shared(
                f"JSON {nesting_limit}", projection, lambda p: JsonReader(p, nesting_limit).walk
            )
            self._read_plain = JsonReader(projection, nesting_limit).read
        self._unwraps = bool(decoding.envelope and not self._format)
        if self._unwraps:
            required = decoding.envelope == "connect" and part == "value"
            otherwise = None if required else self._read_plain
            self._read_plain = WrapperReader(self._projection, nesting_limit, otherwise).read
            if required or not projection:
                self._walk_plain = decline_all
        elif self._format and self._projection.whole:
            self._read_plain = DESERIALIZERS[self._format]
            self._walk_plain = _walk_texts if self._read_plain is decode_text else decline_all
        elif self._format not in (None, "string"):
            raise ConfigError(
                f"under `{part}Format: {self._format}` the {part} has no fields; read it whole"
            )

    def read(
        self, records: Sequence[Record], request_state: RequestState, topic: str = ""
    ) -> Column | Awaitable[Column]:
        """Returns an awaitable only when a schema must be fetched. `topic` gives its subject."""
        column = self._read(records, request_state, topic)
        return then(column, partial(_find_rows, self._events)) if self._events else column

    def _read(
        self, records: Sequence[Record], request_state: RequestState, topic: str
    ) -> Column | Awaitable[Column]:
        payloads = payloads_in_place(self.part, records, topic, request_state)
        walk = self._walk_plain
        if self._framed is not None:
            if not self._reads_latest and (
                column := self._framed.read_uniform(
                    self.part, self._projection, records, payloads, topic
                )
            ):
                return column
            # Avro or Protobuf can also be valid JSON or text, and consumers follow the header.
            if any_header(records, self._header):
                walk = decline_all
        if self._unwraps and any(map(may_be_wrapper, payloads)):
            walk = decline_all
        shapes, declined = walk(payloads, 0)
        column = Column(shapes)
        if not declined:
            return column
        framed = self._read_unframed(records, payloads, declined, column)
        if not framed:
            return column
        if self._framed is None:
            cause = "has a schema id, but the rule has no schemaRegistryConfig"
            if self.part == "key" and len(payloads[framed[0]] or b"") == _LONG_BYTES:
                cause += "; if it is a plain long, set `keyFormat: long`"
            error = Undecodable(cause)
            column.undecodable.update(dict.fromkeys(framed, error))
            return column
        selected = [records[index] for index in framed]
        found = self._framed.read(
            self.part, self._projection, selected, request_state, topic, self._reads_latest
        )
        return then(found, partial(merge, column, framed))

    def _read_unframed(
        self,
        records: Sequence[Record],
        payloads: Sequence[bytes | None],
        indexes: Sequence[int],
        column: Column,
    ) -> list[int]:
        """Read these payloads into the column, but return the indexes of the framed ones."""
        framed = []
        for index in indexes:
            payload, shape = payloads[index], None
            if payload is None:
                column.nulls.append(index)
            elif self._is_framed(payload, records[index].headers if self._framed else ()):
                framed.append(index)
            else:
                try:
                    shape = self._read_plain(payload)
                except Undecodable as error:
                    if self._is_framed(payload, records[index].headers):
                        framed.append(index)
                    else:
                        column.undecodable[index] = error.with_traceback(None)
                if shape is NULL_PAYLOAD:
                    shape = None
                    column.nulls.append(index)
            column.shapes[index] = shape
        return framed

    def _is_framed(self, payload: bytes, headers: Headers) -> bool:
        return not self._format and is_framed(payload, headers, self._header)


def _walk_texts(payloads: Sequence[Any], _skip: int) -> Walked:
    return walk_texts(payloads)


def _find_rows(events: ChangeEvents, column: Column) -> Column:
    unread = {*column.nulls, *column.undecodable, *column.unavailable}
    for index, event in enumerate(column.shapes):
        try:
            if index not in unread and not events.has_row(event):
                column.rowless.append(index)
        except Undecodable as error:
            column.shapes[index] = None
            column.undecodable[index] = error.with_traceback(None)
    return column


def merge(column: Column, indexes: Sequence[int], found: Column) -> Column:
    """Copy `found` into the column, at these ascending indexes."""
    if len(indexes) == len(column.shapes):
        return found
    for index, shape in zip(indexes, found.shapes, strict=True):
        column.shapes[index] = shape
    column.undecodable.update({indexes[i]: error for i, error in found.undecodable.items()})
    column.unavailable.update({indexes[i]: error for i, error in found.unavailable.items()})
    return column


def then(
    column: Column | Awaitable[Column], change: Callable[[Column], Column]
) -> Column | Awaitable[Column]:
    """Change the column now, or if it waits for a schema, once it is read."""
    return change(column) if isinstance(column, Column) else _change_later(column, change)


async def _change_later(column: Awaitable[Column], change: Callable[[Column], Column]) -> Column:
    return change(await column)
