"""A registered Avro schema."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from dqgate.formats.avro.binary import Corrupt, encode_bytes, read_bytes
from dqgate.formats.avro.decoding import VALUES_PER_BYTE, decode
from dqgate.formats.avro.encoding import rewrite
from dqgate.formats.avro.outline import AvroOutline
from dqgate.formats.avro.resolution import adds_fields, resolve
from dqgate.formats.avro.schema import AvroField, AvroType, SchemaParser, branches
from dqgate.formats.codec import Codec, DoesNotFit, Reader, Schema
from dqgate.formats.connect import ConnectType, SchemaNode, connect_type
from dqgate.formats.constraints import MAX_REASONS, Constraints
from dqgate.formats.framing import Frame
from dqgate.formats.limits import MAX_VALUES
from dqgate.formats.payloads import COMPILED, decline_all
from dqgate.formats.projection import WHOLE, Path, Projection, Value, Walk
from dqgate.formats.reading import Column
from dqgate.plugin import Reason
from dqgate.registry.source import Source

if COMPILED:
    from dqgate.formats.avro import walk


class AvroSchema(Schema, Codec):
    resolves = True

    def __init__(self, source: Source, nesting_limit: int) -> None:
        self._nesting_limit = nesting_limit
        self.kind = f"{source.digest} {nesting_limit}"
        parsed = SchemaParser(source.text, source.references.values())
        self.root = parsed.root
        self.record_name = self.root.name or self.root.kind
        self.unenforced = parsed.unenforced
        self._nodes = parsed.nodes
        # Confluent's serializers write a value of the type bytes as it is, with no length.
        self._is_raw_bytes = self.root.kind == "bytes"
        self._values_per_byte = _max_values_per_byte(self._nodes)
        self._interpreted = (
            self._is_raw_bytes
            or self._values_per_byte > VALUES_PER_BYTE
            or any(map(_repeats_empty_values, self._nodes))
        )

    def locate(self, frame: Frame) -> tuple[Codec, int]:
        return self, frame.start

    def decode(self, body: bytes) -> Value:
        if not self._is_raw_bytes:
            return decode(self.root, body, self._nesting_limit)
        return self.root.logical.read(body) if self.root.logical else body

    def walk(self, projection: Projection | None) -> Walk:
        if self._interpreted or not COMPILED:
            return decline_all
        max_bytes = int(MAX_VALUES / self._values_per_byte)
        return walk.Plan(self.root, projection, self._nesting_limit, max_bytes).read_payloads

    def resolving_reader(self, projection: Projection, latest: Schema) -> Reader | None:
        if not (isinstance(latest, AvroSchema) and adds_fields(self.root, latest.root, projection)):
            return None
        read_whole = self.annotating_reader(replace(WHOLE, connect_types=projection.connect_types))
        types = latest.connect_type if projection.connect_types else None

        def read(payloads: Sequence[bytes], prefix: bytes) -> Column:
            column = read_whole(payloads, prefix)
            for index, value in enumerate(column.shapes):
                resolve(self.root, latest.root, value)
                column.shapes[index] = projection.project(types.annotate(value) if types else value)
            return column

        return read

    def rewrite(self, body: bytes, value: Value) -> bytes:
        try:
            if self._is_raw_bytes:
                return read_bytes(rewrite(self.root, encode_bytes(body), value), 0)[0]
            return rewrite(self.root, body, value)
        except Corrupt as error:  # A slice of the body has a lower value limit than the valid.
            raise DoesNotFit.at("", str(error)) from None

    def check(self, body: bytes) -> list[Reason]:
        constraints = self._constraints
        reasons: list[Reason] = []

        def check_field(field: AvroField, value: Value, path: str) -> None:
            if len(reasons) < MAX_REASONS:
                reasons.extend(constraints[field].broken_by(value, path))

        if not self._is_raw_bytes:
            decode(self.root, body, self._nesting_limit, check_field if constraints else None)
        return reasons

    def outline(self) -> AvroOutline:
        return AvroOutline(self.root, self._nodes)

    def fields_at(self, path: Path) -> Collection[str] | None:
        nodes = branches([self.root])
        for step in path:
            if isinstance(step, str):
                children = [node.fields[step].type for node in nodes if step in node.fields]
                children += [node.members[0] for node in nodes if node.kind == "map"]
            else:
                children = [node.members[0] for node in nodes if node.kind == "array"]
            nodes = branches(children)
        if any(node.kind == "map" for node in nodes):
            return None
        return {name for node in nodes for name in node.fields}

    @cached_property
    def connect_type(self) -> ConnectType | None:
        return connect_type(self.root, _describe)

    @cached_property
    def walk_valid(self) -> Walk:
        return decline_all if self._constraints else self.walk(None)

    @cached_property
    def _constraints(self) -> dict[AvroField, Constraints]:
        return {
            field: Constraints(
                f"{node.name.rpartition('.')[2]}.{name}", field.keywords, _levels(field.type)
            )
            for node in self._nodes
            for name, field in node.fields.items()
            if field.keywords
        }


def _describe(node: AvroType) -> SchemaNode:
    """A value doesn't show its branch, so only a union of null and one type can be described."""
    types = [branch for branch in branches([node]) if branch.kind != "null"]
    if len(types) != 1:
        return SchemaNode()
    (node,) = types
    return SchemaNode(
        None if node.logical else node.attributes.get("connect.name"),
        node.attributes.get("connect.parameters"),
        {name: field.type for name, field in node.fields.items()},
        node.members[0] if node.kind == "array" else None,
        node.members[0] if node.kind == "map" else None,
    )


def _repeats_empty_values(node: AvroType) -> bool:
    """Whether the type can repeat values that take no bytes, which only `decoding` counts."""
    if node.kind == "array":
        return node.members[0].empty
    return node.empty and bool(node.fields)


def _max_values_per_byte(nodes: list[AvroType]) -> float:
    """The most values per byte in any type. Only records and empty types can exceed one."""
    sizes: dict[AvroType, tuple[int, int]] = {}

    def values_and_bytes(node: AvroType) -> tuple[int, int]:
        if node.kind != "record":
            return 1, not node.empty
        if node not in sizes:
            sizes[node] = 1, 0  # This ends the recursion if the record contains itself.
            parts = [values_and_bytes(field.type) for field in node.fields.values()]
            sizes[node] = 1 + sum(part[0] for part in parts), sum(part[1] for part in parts)
        return sizes[node]

    return max(
        min(values, MAX_VALUES * size) / size if size else 1
        for values, size in map(values_and_bytes, nodes)
    )


def _levels(node: AvroType) -> int:
    return (node.kind in ("array", "map")) + max(map(_levels, node.members), default=0)
