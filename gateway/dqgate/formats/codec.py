"""The interface that each format implements for a compiled schema."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import TypeAlias

from dqgate.formats.connect import ConnectType
from dqgate.formats.framing import Frame
from dqgate.formats.outline import SchemaOutline
from dqgate.formats.projection import Path, Projection, Shape, Undecodable, Value, Walk, Walked
from dqgate.formats.reading import Column
from dqgate.formats.sharing import shared
from dqgate.plugin import Reason
from dqgate.registry.rule_set import Metadata, RuleSet
from dqgate.registry.source import BadSchema

Reader: TypeAlias = Callable[[Sequence[bytes], bytes], Column]
"""Reads one projection from payloads that all start with the given prefix."""


class DoesNotFit(Exception):
    """A value that a schema can't hold. The message names the field, and quotes no value."""

    @classmethod
    def at(cls, path: str, problem: str) -> DoesNotFit:
        return cls(f"the schema can't hold {path.removeprefix('.') or 'the value'}: {problem}")


class Codec(ABC):
    """Decodes and encodes the payloads of one type.

    A body is a payload without its schema id and message indexes.
    """

    is_json = False
    resolves = False
    """Whether the format can read a payload with the fields of a later schema."""
    kind: str
    """The same for two codecs only if they read payloads alike."""
    record_name: str | None = None
    """The type's name in a subject: its full name, or a JSON Schema's title."""

    @abstractmethod
    def decode(self, body: bytes) -> Value:
        """Decode the whole value. Raises `Undecodable`."""

    def decode_sent(self, body: bytes) -> Value:
        """Decode the whole value, without filling in defaults for fields that the body lacks."""
        return self.decode(body)

    @abstractmethod
    def walk(self, projection: Projection) -> Walk:
        """The format's compiled walk, or `decline_all`."""

    def reader(self, projection: Projection, *, shares_rows: bool = True) -> Reader:
        """The walk, and `decode` for each payload that it declines."""
        walk = shared(self.kind, projection, self.walk) if shares_rows else self.walk(projection)

        def read(payloads: Sequence[bytes], prefix: bytes) -> Column:
            walked = walk(payloads, len(prefix))
            return _complete(walked, payloads, prefix, lambda b: projection.project(self.decode(b)))

        return read

    @abstractmethod
    def rewrite(self, body: bytes, value: Value) -> bytes:
        """Encode `value`, keeping the bytes of `body` for unchanged parts. Raises `DoesNotFit`."""

    @abstractmethod
    def check(self, body: bytes) -> list[Reason]:
        """The constraints of the schema that the body breaks. Raises `Undecodable`."""

    def check_all(self, payloads: Sequence[bytes], prefix: bytes) -> Column:
        """The result of `check` as the shape of each payload. None also means no reasons."""
        return _complete(self.walk_valid(payloads, len(prefix)), payloads, prefix, self.check)

    @property
    @abstractmethod
    def walk_valid(self) -> Walk:
        """A walk that declines at least the payloads that `check` would find fault with."""

    @abstractmethod
    def outline(self) -> SchemaOutline:
        """Where the rules in the schema's text apply. Raises `BadSchema`."""

    @abstractmethod
    def fields_at(self, path: Path) -> Collection[str] | None:
        """The fields that the value at `path` can have, or None if any name is possible."""

    @cached_property
    def connect_type(self) -> ConnectType | None:
        """Where the schema marks Connect's logical types, if it does."""
        return None

    def annotating_reader(self, projection: Projection) -> Reader:
        """`reader`, which also gives Connect's logical types if the projection asks for them."""
        types = self.connect_type if projection.connect_types else None
        if not (annotate := types and types.annotator(projection)):
            return self.reader(projection)
        read = self.reader(projection, shares_rows=False)  # The annotator changes them.

        def read_annotated(payloads: Sequence[bytes], prefix: bytes) -> Column:
            column = read(payloads, prefix)
            column.shapes = list(map(annotate, column.shapes))
            return column

        return read_annotated

    def resolving_reader(self, projection: Projection, latest: Schema) -> Reader | None:
        """A reader that takes missing fields from `latest`, if the projection reads any."""
        return None

    @cached_property
    def readers(self) -> dict[tuple[Projection, Schema | None], Reader]:
        """The callers' cache of readers. It is kept here so that it is evicted with the schema."""
        return {}


class Schema(ABC):
    """A compiled schema."""

    unenforced: Sequence[str] = ()
    """The rules and constraints in the schema that `check` ignores, each with its place."""
    rule_set = RuleSet()
    metadata = Metadata()

    @abstractmethod
    def locate(self, frame: Frame) -> tuple[Codec, int]:
        """The frame's type, and the offset of its body. Raises `Undecodable`."""

    def codec_named(self, message_type: str | None) -> Codec:
        """The type of records that have no frame. Raises `BadSchema`."""
        if message_type or not isinstance(self, Codec):
            raise BadSchema("only Protobuf takes a messageType")
        return self


def _complete(
    walked: Walked, payloads: Sequence[bytes], prefix: bytes, read: Callable[[bytes], Shape]
) -> Column:
    column = Column(walked[0])
    for index in walked[1]:
        try:
            column.shapes[index] = read(payloads[index][len(prefix) :])
        except Undecodable as error:
            column.undecodable[index] = error.with_traceback(None)
    return column


def identical(old: Value, new: Value) -> bool:
    """Compare two values. Unlike with `==`, 1 differs from True, and NaN equals NaN."""
    if type(old) is str:
        return old == new
    pairs = [(old, new)]
    for old, new in pairs:
        if type(old) is not type(new):
            return False
        if isinstance(old, dict) and isinstance(new, dict):
            if old.keys() != new.keys():
                return False
            pairs += ((member, new[name]) for name, member in old.items())
        elif isinstance(old, list) and isinstance(new, list):
            if len(old) != len(new):
                return False
            pairs += zip(old, new, strict=True)
        elif old != new and (old == old or new == new):
            return False
    return True
