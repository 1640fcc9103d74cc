"""Finds the sites of a Protobuf message. Messages stay as they are, since CEL knows their types."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from google.protobuf.message_factory import GetMessageClass
from google.protobuf.wrappers_pb2 import UInt64Value

from dqgate.formats.numbers import widen
from dqgate.formats.outline import (
    Field,
    InlineRule,
    SchemaOutline,
    Site,
    leading_to,
    limit_sites,
    rules_in,
    tags_in,
)
from dqgate.formats.protobuf import meta
from dqgate.formats.protobuf.values import map_keys, map_values

_LEAF_MESSAGES = {"google.protobuf.Timestamp": "LONG", "confluent.type.Decimal": "BYTES"}
"""Confluent's clients give these to a field's rule as one value."""


class ProtobufOutline(SchemaOutline):
    """`fields` are all those that the message type can hold, at any depth."""

    def __init__(self, message_type: Any, fields: Sequence[Any]) -> None:
        self._class = GetMessageClass(message_type)
        self.pool = message_type.file.pool
        self.has_stored_forms = any(map(_is_unsigned, fields))
        self._fields: dict[Any, tuple[Field, list[InlineRule]]] = {}
        holders: dict[Any, set[str]] = defaultdict(set, {message_type: {"message"}})
        for field in fields:
            attributes = meta.attributes(field.GetOptions())
            rules = rules_in(attributes, f"{field.containing_type.name}.{field.name}", [field.name])
            self._fields[field] = Field(field.full_name, tags_in(attributes)), rules
            if held := (map_values(field) or field).message_type:
                holders[held].add(field.name)
        self._type_rules = {
            held: rules_in(meta.attributes(held.GetOptions()), held.name, names)
            for held, names in holders.items()
        }
        self.type_tags = [(held.name, meta.tags(held.GetOptions())) for held in holders]
        declared = [*self._type_rules.values(), *(rules for _, rules in self._fields.values())]
        self.rules = [rule for rules in declared for rule in rules]
        self.fields = [field for field, _ in self._fields.values()]

    def select(self, is_wanted: Callable[[Field], bool]) -> None:
        self._wanted = {field for field, (about, _) in self._fields.items() if is_wanted(about)}
        ruled = [held for held, rules in self._type_rules.items() if rules]
        edges = [(field, (map_values(field) or field).message_type) for field in self._fields]
        self._followed = leading_to(
            [*self._wanted, *ruled, *(field for field, (_, r) in self._fields.items() if r)],
            [*edges, *((field.containing_type, field) for field in self._fields)],
        )
        self._followed_fields = {
            held: [field for field in held.fields if field in self._followed]
            for held in self._type_rules
        }

    def sites(self, body: bytes, *, stored: bool = False) -> list[Site]:
        root = Site(value=self._class.FromString(body))
        sites, messages = [root], [root]

        def add(site: Site, field: Any) -> None:
            sites.append(site)
            site.type_name = _type_name(field)
            if field.enum_type:
                site.skipped = "an enum"
            elif field.message_type and not site.type_name:
                # A path through a Struct's own fields is not the one that a mask would name.
                if field.message_type.file.name == "google/protobuf/struct.proto":
                    site.skipped = f"a {field.message_type.name}"
                else:
                    site.is_record = True
                    messages.append(site)

        for parent in messages:
            limit_sites(len(sites))
            message = parent.value
            parent.rules = [*parent.rules, *self._type_rules[message.DESCRIPTOR]]
            for field in self._followed_fields[message.DESCRIPTOR]:
                if field.has_presence and not type(message).HasField(message, field.name):
                    continue
                site = Site(parent, field.name, *self._fields[field])
                held, item = getattr(message, field.name), map_values(field) or field
                convert = _conversion(item, stored)
                if not field.is_repeated:
                    site.value = convert(held)
                    add(site, field)
                    continue
                sites.append(site)
                has_sites = field in self._wanted or item.message_type in self._followed
                limit_sites(len(sites) + has_sites * len(held))
                members: Iterable[tuple[int | None, Any]]
                if item is field:
                    site.value = list(map(convert, held))
                    members = enumerate(site.value)
                else:
                    site.value = {key: convert(held[key]) for key in map_keys(held)}
                    members = ((None, each) for each in site.value.values())
                for step, each in members if has_sites else ():
                    add(Site(site, step, site.field, value=each), item)
        return sites


def _conversion(field: Any, stored: bool) -> Callable[[Any], Any]:
    if field.type == field.TYPE_FLOAT:
        return widen
    if _is_unsigned(field) and not stored:
        return lambda value: UInt64Value(value=value)
    return lambda value: value


def _is_unsigned(field: Any) -> bool:
    return field.cpp_type in (field.CPPTYPE_UINT32, field.CPPTYPE_UINT64)


def _type_name(field: Any) -> str:
    match field.cpp_type:
        case field.CPPTYPE_STRING:
            return "BYTES" if field.type == field.TYPE_BYTES else "STRING"
        case field.CPPTYPE_INT32 | field.CPPTYPE_UINT32:
            return "INT"
        case field.CPPTYPE_INT64 | field.CPPTYPE_UINT64:
            return "LONG"
        case field.CPPTYPE_FLOAT:
            return "FLOAT"
        case field.CPPTYPE_DOUBLE:
            return "DOUBLE"
        case field.CPPTYPE_BOOL:
            return "BOOLEAN"
        case field.CPPTYPE_MESSAGE:
            return _LEAF_MESSAGES.get(field.message_type.full_name, "")
    return ""
