"""Decodes Avro by walking a schema's nodes, checking every byte."""

import struct
from collections.abc import Callable, Iterator
from typing import Any

from dqgate.formats.avro.binary import Corrupt, read_bytes, read_long
from dqgate.formats.avro.schema import AvroField, AvroType
from dqgate.formats.limits import MAX_VALUES, too_many_values
from dqgate.formats.numbers import widen
from dqgate.formats.projection import Undecodable, Value

FLOAT = struct.Struct("<f")
DOUBLE = struct.Struct("<d")
SPARE_EMPTY_VALUES = 1000
"""A record may hold this many values that take no bytes, and one more for each of its bytes."""
VALUES_PER_BYTE = 4
"""A record may hold this many values for each of its bytes, plus the spare ones.

Without this limit, a schema could wrap one byte in any number of records and nulls.
"""

OnField = Callable[[AvroField, Value, str], None]


class _TooManyValues(Corrupt):
    """The payload holds more than `MAX_VALUES` values."""


def decode(
    root: AvroType, body: bytes, nesting_limit: int, on_field: OnField | None = None
) -> Value:
    """Decode the whole body. `on_field` is called for each field that has constraints."""
    decoder = AvroDecoder(body, nesting_limit, on_field)
    try:
        value = decoder.read(root, 0, "")
    except _TooManyValues:
        raise too_many_values() from None
    except Corrupt as error:
        where = f" in {error.field}" if error.field else ""
        raise Undecodable(f"is not Avro of its schema: {error}{where}") from None
    except RecursionError:
        raise Undecodable("is nested too deeply") from None
    if left := len(body) - decoder.position:
        raise Undecodable(f"is not Avro of its schema: {left} more byte(s) follow its end")
    return value


class AvroDecoder:
    def __init__(self, data: bytes, nesting_limit: int, on_field: OnField | None = None) -> None:
        self.data = data
        self.position = 0
        self._on_field = on_field
        self.has_duplicate_key = False
        self._empty_left = SPARE_EMPTY_VALUES + len(data)
        self._values = 0
        self._max_values = min(SPARE_EMPTY_VALUES + VALUES_PER_BYTE * len(data), MAX_VALUES)
        self._nesting_limit = nesting_limit

    def read(self, node: AvroType, depth: int = 0, path: str = "") -> Value:
        """Raises `Corrupt`. One stack frame per level keeps it within Python's recursion limit."""
        try:
            if node.kind == "union":
                node = node.members[self.index(len(node.members))]
            if node.kind not in ("record", "array", "map"):
                return self._scalar(node)
            if depth >= self._nesting_limit:
                raise Corrupt(f"it is nested more than {self._nesting_limit} levels deep")
            if node.kind == "array":
                items: list[Value] = []
                for _ in self.blocks(node.members[0].empty):
                    member_path = f"{path}[{len(items)}]" if self._on_field else ""
                    items.append(self.read(node.members[0], depth + 1, member_path))
                return items
            members: dict[str, Value] = {}
            if node.kind == "map":
                for _ in self.blocks():
                    key = self.text()
                    self.has_duplicate_key |= key in members
                    members[key] = self.read(node.members[0], depth + 1, f"{path}[*]")
                return members
        except IndexError:
            raise Corrupt("it is cut off") from None
        if node.empty:
            self._count_empty(len(node.fields))
        self._count(len(node.fields))
        for name, field in node.fields.items():
            member_path = f"{path}.{name}" if self._on_field else ""
            try:
                members[name] = self.read(field.type, depth + 1, member_path)
            except Corrupt as error:
                error.field = error.field or f"{node.name}.{name}"
                raise
            if self._on_field and field.keywords:
                self._on_field(field, members[name], member_path)
        return members

    def index(self, choices: int) -> int:
        index = self._long(32)
        if not 0 <= index < choices:
            raise Corrupt("a union's branch or an enum's symbol doesn't exist")
        return index

    def text(self) -> str:
        raw, self.position = read_bytes(self.data, self.position)
        try:
            return raw.decode()
        except UnicodeDecodeError:
            raise Corrupt("text is not valid UTF-8") from None

    def blocks(self, empty_items: bool = False) -> Iterator[int]:
        """Yields before each item of an array or map, which the caller then reads."""
        while count := self._long(64):
            size = self._long(64) if count < 0 else None
            start = self.position
            if empty_items:
                self._count_empty(abs(count))
            elif abs(count) > len(self.data) - start:
                raise IndexError
            self._count(abs(count))
            yield from range(abs(count))
            # A consumer that skips the block trusts its size, and would read different fields.
            if size not in (None, self.position - start):
                raise Corrupt("a block's size doesn't match its items")

    def _scalar(self, node: AvroType) -> Value:
        raw: Any
        match node.kind:
            case "string":
                return self.text()
            case "int" | "long":
                raw = self._long(32 if node.kind == "int" else 64)
                if self._on_field:
                    return int(raw)  # A bound on a date or a time is on its stored number.
            case "null":
                return None
            case "boolean":
                if (byte := self._take(1)[0]) > 1:
                    raise Corrupt("a boolean is neither 0 nor 1")
                return byte == 1
            case "double":
                raw = DOUBLE.unpack(self._take(8))[0]
            case "float":
                return widen(FLOAT.unpack(self._take(4))[0])
            case "enum":
                return node.symbols[self.index(len(node.symbols))]
            case "fixed":
                raw = self._take(node.size)
            case _:
                raw, self.position = read_bytes(self.data, self.position)
        value: Value = node.logical.read(raw) if node.logical else raw
        return value

    def _long(self, bits: int) -> int:
        number, self.position = read_long(self.data, self.position, bits)
        return number

    def _take(self, size: int) -> bytes:
        start = self.position
        self.position += size
        if self.position > len(self.data):
            raise IndexError
        return self.data[start : self.position]

    def _count(self, values: int) -> None:
        self._values += values
        if self._values > self._max_values:
            if self._values > MAX_VALUES:
                raise _TooManyValues(f"it holds more than {MAX_VALUES:,} values")
            raise Corrupt("it declares too many values that take no bytes")

    def _count_empty(self, empty_values: int) -> None:
        self._empty_left -= empty_values
        if self._empty_left < 0:
            raise Corrupt("it declares too many values that take no bytes")
