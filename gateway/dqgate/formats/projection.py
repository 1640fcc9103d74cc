"""Which fields a rule reads, and the shape in which every reader returns them.

A reader, of any format, is made for one `Projection` and returns its *shape*:

    projection            shape
    whole                 a plain `Value`
    with `fields`         `projection.row(*shapes of the fields, in order)`, or None
    with `elements`       a list of the elements' shapes, or None

None stands for null, for a missing field, and for data of another kind, such as a number where
the rule expects an object. So a rule can follow a path with no test but `is None`.
"""

from __future__ import annotations

import enum
from codecs import utf_8_decode
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any, Final, TypeAlias

import msgspec

_PIECE_BYTES = 1 << 20

Value: TypeAlias = (
    "bool | int | Decimal | float | str | bytes | date | time | datetime"
    " | list[Value] | dict[str, Value] | None"
)
"""What a field can hold. Each is of exactly that class, never a subclass.

- A JSON number is an `int`, or a `Decimal` if it has a fraction, an exponent or thousands of
  digits. A `Decimal` is finite.
- A `float` stands for the decimal number that `repr` shows. So a reader widens a 32-bit float
  through its own shortest text: 19.99 must not become 19.989999771118164.
- A `datetime` without a zone is in UTC. Enums and UUIDs are text.
"""

Shape: TypeAlias = Any

Walked: TypeAlias = tuple[list[Shape], list[int]]
"""What a compiled walk makes of payloads: a shape for each, and the indexes that it declines.

It declines a payload that is null, invalid or of a rare form, and gives None for it.
"""

Walk: TypeAlias = Callable[[Sequence[Any], int], Walked]
"""Reads one projection from payloads, after that many bytes of each."""


class Each(enum.Enum):
    EACH = "*"


EACH: Final = Each.EACH
"""The step `[*]`."""

Path: TypeAlias = tuple[str | int | Each, ...]
"""Steps from the root of a key or value: a field's name, an index from 0, or `EACH`."""


class Undecodable(Exception):
    """A payload that can't be read, which is the record's fault.

    The message follows "the value" or "the key", as in `is not JSON: trailing characters`. It
    quotes nothing from the payload.
    """


@dataclass(frozen=True, slots=True, eq=False)
class Projection:
    """A tree of the fields to read. It has `fields` or `elements` or neither, never both.

    Projections compare and hash by identity, so one can key a cache of readers.
    """

    fields: Mapping[str, Projection] = field(default_factory=dict)
    elements: Projection | None = None
    connect_types: bool = False
    """On the root: whether Connect's logical types are returned as `connect.ConnectValue`s."""
    floats: bool = False
    """On a whole value: whether a JSON fraction may be the `float` that stands for it."""

    @classmethod
    def of(cls, paths: Iterable[Path], floats: Collection[Path] = (), depth: int = 0) -> Projection:
        """The smallest projection that holds the whole value at each path."""
        paths = list(paths)
        if any(len(path) == depth for path in paths):
            only_floats = all(len(path) == depth and path in floats for path in paths)
            return _WHOLE_OR_FLOAT if only_floats else WHOLE
        members: dict[str, list[Path]] = {}
        elements: list[Path] = []
        for path in paths:
            step = path[depth]
            (members.setdefault(step, []) if isinstance(step, str) else elements).append(path)
        if elements:
            return WHOLE if members else cls(elements=cls.of(elements, floats, depth + 1))
        return cls({name: cls.of(rest, floats, depth + 1) for name, rest in members.items()})

    @property
    def whole(self) -> bool:
        return not self.fields and self.elements is None

    @property
    def row(self) -> type[Any]:
        """The class of the shape. A reader may use any other that has the same attributes."""
        return _row(tuple(self.fields))

    def attribute(self, name: str) -> str:
        """The attribute of a row that holds this field."""
        return _attribute(name)

    def union(self, other: Projection) -> Projection | None:
        """One whose shape serves for both. None if they read some value in different forms."""
        if self.whole and other.whole:
            return other if self.floats else self
        if self.elements and other.elements:
            elements = self.elements.union(other.elements)
            return elements and Projection(elements=elements)
        if not (self.fields and other.fields):
            return None
        fields = dict(self.fields)
        for name, inner in other.fields.items():
            if (both := fields[name].union(inner) if name in fields else inner) is None:
                return None
            fields[name] = both
        return Projection(fields)

    def project(self, value: Value) -> Shape:
        """The shape of a value that is already decoded in full."""
        if self.fields:
            if not isinstance(value, dict):
                return None
            return self.row(*[p.project(value.get(name)) for name, p in self.fields.items()])
        if self.elements is not None:
            return list(map(self.elements.project, value)) if isinstance(value, list) else None
        return value


WHOLE: Final = Projection()
_WHOLE_OR_FLOAT: Final = Projection(floats=True)
TEXT: Final = Projection(connect_types=True)
"""Like `WHOLE`, except that an object or an array is returned as JSON text."""


def decode_text(payload: bytes) -> str:
    """Raises `Undecodable`."""
    try:
        return payload.decode()
    except UnicodeDecodeError as error:
        raise _not_text(error.start) from None


def check_text(payload: bytes) -> None:
    """`decode_text` without the text, which can take four times the payload's size."""
    start = 0
    try:
        while piece := payload[start : start + _PIECE_BYTES]:
            start += utf_8_decode(piece, None, len(piece) < _PIECE_BYTES)[1]
    except UnicodeDecodeError as error:
        raise _not_text(start + error.start) from None


def _not_text(offset: int) -> Undecodable:
    return Undecodable(f"is not valid UTF-8 (byte {offset})")


def _attribute(name: str) -> str:
    """It appears in generated code, so it holds none of the name's own characters."""
    return f"f{name.encode(errors='surrogatepass').hex()}"


@lru_cache(4096)
def _row(names: tuple[str, ...]) -> type[Any]:
    return msgspec.defstruct("Row", [(_attribute(name), Any, None) for name in names], gc=False)
