"""A registered Protobuf schema, and the message types in it."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.unknown_fields import UnknownFieldSet

from dqgate.formats.codec import Codec, Schema, identical
from dqgate.formats.connect import VARIABLE_DECIMAL, ConnectType, SchemaNode, connect_type
from dqgate.formats.constraints import KEYWORDS, MAX_REASONS, Constraints
from dqgate.formats.framing import Frame
from dqgate.formats.limits import too_many_values
from dqgate.formats.outline import reachable
from dqgate.formats.payloads import COMPILED, decline_all
from dqgate.formats.projection import Path, Projection, Undecodable, Value, Walk
from dqgate.formats.protobuf import meta
from dqgate.formats.protobuf.counting import ValueCounter
from dqgate.formats.protobuf.editing import edit
from dqgate.formats.protobuf.files import SchemaFiles
from dqgate.formats.protobuf.indexes import message_at
from dqgate.formats.protobuf.outline import ProtobufOutline
from dqgate.formats.protobuf.values import field_value, map_keys, map_values, message_value
from dqgate.formats.protobuf.well_known import well_known
from dqgate.plugin import Reason
from dqgate.registry.source import BadSchema, Source

if COMPILED:
    from dqgate.formats.protobuf import walk


class ProtobufSchema(Schema):
    def __init__(self, source: Source, nesting_limit: int) -> None:
        self._nesting_limit = nesting_limit
        self._digest = source.digest
        files = SchemaFiles(source)
        self.unenforced = files.unenforced
        self.messages = files.messages
        """The descriptors of the file's top-level messages, in order."""
        self._implied_entries = files.implied_entries
        self._counts_entries = source.counts_map_entries
        self._codecs: dict[tuple[int, ...], MessageCodec] = {}

    def locate(self, frame: Frame) -> tuple[Codec, int]:
        indexes, start = frame.message()
        if indexes not in self._codecs:
            # Glue's one index counts all the messages by name, map entries included.
            messages = self._by_name if frame.is_glue else self.messages
            message_type = message_at(
                messages, indexes, self._implied_entries, self._counts_entries
            )
            self._codecs[indexes] = MessageCodec(message_type, self._digest, self._nesting_limit)
        return self._codecs[indexes], start

    def codec_named(self, message_type: str | None) -> Codec:
        """The name may leave out the package, and a file of one message needs none."""
        found = declared = [each for each in self._by_name if not each.GetOptions().map_entry]
        if message_type:
            found = [
                each
                for each in declared
                if each.full_name in (message_type, f"{each.file.package}.{message_type}")
            ]
        elif len(self.messages) == 1:
            found = self.messages
        if not declared:
            raise BadSchema("it declares no message")
        if len(found) != 1:
            names = ", ".join(each.full_name for each in declared)
            raise BadSchema(f"set messageType to one of {names}")
        return MessageCodec(found[0], self._digest, self._nesting_limit)

    @cached_property
    def _by_name(self) -> list[Any]:
        """All the file's messages, nested ones included, in the order of their full names."""
        messages = reachable(self.messages, lambda message: message.nested_types)
        return sorted(messages, key=lambda message: message.full_name)


class MessageCodec(Codec):
    def __init__(self, message_type: Any, digest: str, nesting_limit: int) -> None:
        self.kind = f"{digest} {message_type.full_name} {nesting_limit}"
        self._nesting_limit = nesting_limit
        self._type = message_type
        self.record_name = message_type.full_name
        self._class = GetMessageClass(message_type)
        self._fields = _reachable_fields(message_type)
        self._has_required = any(field.is_required for field in self._fields)
        self._counter = ValueCounter(message_type)
        self._safe_bytes = self._counter.safe_bytes

    def decode(self, body: bytes) -> Value:
        return message_value(self._message(body), self._nesting_limit)

    def decode_sent(self, body: bytes) -> Value:
        return message_value(self._message(body), self._nesting_limit, defaults=False)

    def walk(self, projection: Projection | None) -> Walk:
        if not COMPILED:
            return decline_all
        return walk.Plan(
            self._type, projection, self._nesting_limit, self._safe_bytes
        ).read_payloads

    def rewrite(self, body: bytes, value: Value) -> bytes:
        message = self._message(body)
        before = message_value(message, self._nesting_limit)
        edit(message, value)
        rewritten = bytes(self._class.SerializeToString(message, deterministic=True))
        # A longer original may send a field twice, hiding a value that no mask has seen.
        if len(rewritten) < len(body):
            return rewritten
        return body if identical(before, message_value(message, self._nesting_limit)) else rewritten

    def check(self, body: bytes) -> list[Reason]:
        violations = self._violations(self._constraints, self._message(body), "")
        return list(islice(violations, MAX_REASONS))

    def outline(self) -> ProtobufOutline:
        return ProtobufOutline(self._type, self._fields)

    def fields_at(self, path: Path) -> Collection[str] | None:
        message_type, field = self._type, None
        for step in path:
            if field and (item := map_values(field)):
                message_type, field = item.message_type, None
            elif not isinstance(step, str):
                field = None
            elif message_type and not well_known(message_type):
                field = message_type.fields_by_name.get(step)
                message_type = field and field.message_type
        if field and field.is_repeated:
            return None if map_values(field) else ()
        if message_type and well_known(message_type):
            return None if message_type.name in ("Struct", "Value", "ListValue") else ()
        return list(message_type.fields_by_name) if message_type else ()

    @cached_property
    def connect_type(self) -> ConnectType | None:
        return connect_type(self._type, _describe)

    def _message(self, body: bytes) -> Any:
        try:
            if len(body) > self._safe_bytes and self._counter.too_many(body):
                raise too_many_values()
            message = self._class.FromString(body)
        except (DecodeError, LookupError, ValueError):
            raise Undecodable(f"is not a Protobuf {self._type.full_name}") from None
        # Other languages refuse a message without its required fields, but Python's parser doesn't.
        if self._has_required and not self._class.IsInitialized(message):
            raise Undecodable(f"lacks a required field of {self._type.full_name}")
        return message

    def _violations(
        self, by_field: dict[Any, Constraints], message: Any, path: str
    ) -> Iterator[Reason]:
        message_type = message.DESCRIPTOR
        # The parser treats a value of the wrong wire type as an unknown field.
        for number in sorted({unknown.field_number for unknown in UnknownFieldSet(message)}):
            if field := message_type.fields_by_number.get(number):
                yield Reason(f"{message_type.name}.{field.name} has its declared type", "", ())
        for field in message_type.fields:
            constraints = by_field.get(field)
            item = map_values(field) or field
            if not (constraints or item.message_type):
                continue
            if field.has_presence and not type(message).HasField(message, field.name):
                continue
            held, field_path = getattr(message, field.name), f"{path}.{field.name}"
            if constraints:
                value = field_value(field, held, self._nesting_limit)
                yield from constraints.broken_by(value, field_path)
            if item.message_type:
                for step, member in _members(field, held):
                    yield from self._violations(by_field, member, field_path + step)

    @cached_property
    def walk_valid(self) -> Walk:
        return decline_all if self._constraints else self.walk(None)

    @cached_property
    def _constraints(self) -> dict[Any, Constraints]:
        found = {}
        for field in self._fields:
            parameters = meta.parameters(field.GetOptions())
            if keywords := {name: parameters[name] for name in parameters if name in KEYWORDS}:
                name = f"{field.containing_type.name}.{field.name}"
                found[field] = Constraints(name, keywords, levels=int(field.is_repeated))
        return found


def _describe(node: Any) -> SchemaNode:
    """`node` is a message type, or a repeated field of messages.

    Confluent's converter keeps the name of a struct, without its package, but not that of a scalar.
    """
    if isinstance(node, FieldDescriptor):
        item = map_values(node)
        return SchemaNode(values=item.message_type) if item else SchemaNode(items=node.message_type)
    return SchemaNode(
        VARIABLE_DECIMAL if node.name == "VariableScaleDecimal" else None,
        fields={
            field.name: field if field.is_repeated else field.message_type
            for field in node.fields
            if field.message_type
        },
    )


def _members(field: Any, held: Any) -> Iterator[tuple[str, Any]]:
    if map_values(field):
        return (("[*]", held[key]) for key in map_keys(held))
    if field.is_repeated:
        return ((f"[{index}]", member) for index, member in enumerate(held))
    return iter([("", held)])


def _reachable_fields(root: Any) -> list[Any]:
    types = reachable([root], lambda each: (f.message_type for f in each.fields if f.message_type))
    return [field for each in types for field in each.fields]
