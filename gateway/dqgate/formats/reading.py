"""Reading the keys, or the values, of a batch: each payload goes to the reader for its format.

Plain JSON is tried first, on the whole batch at once, so such a batch pays nothing for schemas.
Whatever is framed with a schema id goes to a `FramedReader`, in one call per batch.
"""

from __future__ import annotations

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias

from dqgate.formats.json import JsonReader, decode_text
from dqgate.formats.projection import WHOLE, Projection, Shape, Undecodable
from dqgate.plugin import Record, Unavailable

Part: TypeAlias = Literal["key", "value"]

_PREFIX_BYTES = 5


@dataclass(slots=True)
class Column:
    """What was read from one part of some records."""

    shapes: list[Shape]
    """One per record. It is None for a null payload and for the records named below."""
    nulls: list[int] = field(default_factory=list)
    """The indexes of null payloads."""
    undecodable: dict[int, Undecodable] = field(default_factory=dict)
    """The record's fault, by index: a corrupt payload or an unknown schema id."""
    unavailable: dict[int, Unavailable] = field(default_factory=dict)
    """Our fault, by index: the schema is out of reach."""


class FramedReader(Protocol):
    """Reads payloads that name their schema, by Confluent's prefix or by a header."""

    def read(
        self, part: Part, projection: Projection, records: Sequence[Record]
    ) -> Column | Awaitable[Column]:
        """Read these records, all framed. Returns an awaitable only to fetch a schema."""


class Reading:
    """Reads one part of each record: as a projection's shape, or with no projection as text.

    In place of text, a framed payload gives its whole decoded value.
    """

    def __init__(
        self, part: Part, projection: Projection | None, framed: FramedReader | None = None
    ) -> None:
        self.part = part
        self._projection = projection or WHOLE
        self._framed = framed
        self._header = f"__{part}_schema_id"
        self._json = JsonReader(projection) if projection else None
        self._read_plain = self._json.read if self._json else decode_text
        # Avro or Protobuf can pass for text or a bare number, though hardly for a JSON object.
        self._headers_first = framed is not None and self._projection.whole

    def read(self, records: Sequence[Record]) -> Column | Awaitable[Column]:
        payloads = [r.value for r in records] if self.part == "value" else [r.key for r in records]
        leading = self._json if not self._headers_first else None
        column = Column(leading.read_leading(payloads) if leading else [])
        if len(column.shapes) == len(payloads):
            return column
        framed = self._read_unframed(records, payloads, column)
        if not framed:
            return column
        if self._framed is None:
            error = Undecodable("has a schema id, but the rule has no schemaRegistryConfig")
            column.undecodable.update(dict.fromkeys(framed, error))
            return column
        found = self._framed.read(self.part, self._projection, [records[i] for i in framed])
        if isinstance(found, Column):
            return _merge(column, framed, found)
        return _merge_later(column, framed, found)

    def _read_unframed(
        self, records: Sequence[Record], payloads: Sequence[bytes | None], column: Column
    ) -> list[int]:
        """Complete the column, and return the indexes of the framed records."""
        framed = []
        for index in range(len(column.shapes), len(payloads)):
            payload, shape = payloads[index], None
            if payload is None:
                column.nulls.append(index)
            elif (len(payload) >= _PREFIX_BYTES and payload[0] == 0) or (
                (self._headers_first or (self._json and payload[:1] != b"{"))
                and self._has_header(records[index])
            ):
                framed.append(index)
            else:
                try:
                    shape = self._read_plain(payload)
                except Undecodable as error:
                    if self._has_header(records[index]):
                        framed.append(index)
                    else:
                        column.undecodable[index] = error.with_traceback(None)
            column.shapes.append(shape)
        return framed

    def _has_header(self, record: Record) -> bool:
        return any(name == self._header and value for name, value in record.headers)


def _merge(column: Column, indexes: Sequence[int], found: Column) -> Column:
    if len(indexes) == len(column.shapes):
        return found
    for index, shape in zip(indexes, found.shapes, strict=True):
        column.shapes[index] = shape
    column.undecodable.update({indexes[i]: error for i, error in found.undecodable.items()})
    column.unavailable.update({indexes[i]: error for i, error in found.unavailable.items()})
    return column


async def _merge_later(column: Column, indexes: Sequence[int], found: Awaitable[Column]) -> Column:
    return _merge(column, indexes, await found)
