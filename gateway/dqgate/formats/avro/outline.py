"""Finds the sites of an Avro record. It reads the bytes, as only they show a union's branch."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from dqgate.formats.avro.decoding import AvroDecoder
from dqgate.formats.avro.schema import PRIMITIVES, AvroField, AvroType
from dqgate.formats.limits import NO_NESTING_LIMIT
from dqgate.formats.outline import (
    Field,
    InlineRule,
    SchemaOutline,
    Site,
    leading_to,
    limit_sites,
    reachable,
    rules_in,
    tags_in,
)
from dqgate.formats.projection import Undecodable, Value

_MAX_VALUES = 100_000
"""Even a value with no site is decoded in Python here."""
_SKIPPED = {"enum": "an enum", "fixed": "a fixed"}


class AvroOutline(SchemaOutline):
    def __init__(self, root: AvroType, nodes: Sequence[AvroType]) -> None:
        self._root = root
        self.has_stored_forms = any(node.logical for node in nodes)
        self._fields: dict[AvroField, tuple[Field, list[InlineRule]]] = {}
        holders: dict[AvroType, dict[str, str]] = defaultdict(dict)
        for held in _held_types(root):
            holders[held]["message"] = "the top"
        for node in nodes:
            for name, field in node.fields.items():
                place = f"{node.name.rpartition('.')[2]}.{name}"
                described = Field(f"{node.name}.{name}", tags_in(field.attributes))
                self._fields[field] = described, rules_in(field.attributes, place, [name])
                for held in _held_types(field.type):
                    holders[held][name] = place
        self._type_rules: dict[AvroType, list[InlineRule]] = {}
        self.type_tags = []
        for node, names in holders.items():
            place = node.name.rpartition(".")[2] or min(names.values())
            self._type_rules[node] = rules_in(node.attributes, place, names)
            self.type_tags.append((place, tags_in(node.attributes)))
        declared = [*self._type_rules.values(), *(rules for _, rules in self._fields.values())]
        self.rules = [rule for rules in declared for rule in rules]
        self.fields = [field for field, _ in self._fields.values()]

    def select(self, is_wanted: Callable[[Field], bool]) -> None:
        self._wanted = {field for field, (about, _) in self._fields.items() if is_wanted(about)}
        ruled = [node for node, rules in self._type_rules.items() if rules]
        edges = [(n, held) for n in self._type_rules for held in (*n.members, *n.fields.values())]
        self._followed = leading_to(
            [*self._wanted, *ruled, *(field for field, (_, r) in self._fields.items() if r)],
            [*edges, *((field, field.type) for field in self._fields)],
        )

    def sites(self, body: bytes, *, stored: bool = False) -> list[Site]:
        decoder, followed = _Decoder(body, stored), self._followed
        sites: list[Site] = []

        def read(node: AvroType, site: Site, is_wanted: bool) -> object:
            sites.append(site)
            limit_sites(len(sites))
            if node.kind == "union":
                node = node.members[decoder.index(len(node.members))]
            if rules := self._type_rules[node]:
                site.rules = [*site.rules, *rules]
            if node.kind == "record":
                site.value, site.is_record = {}, True
                for name, field in node.fields.items():
                    if field in followed:
                        inner = Site(site, name, *self._fields[field])
                        site.value[name] = read(field.type, inner, field in self._wanted)
                    else:
                        site.value[name] = decoder.read(field.type)
            elif not (node.members and (is_wanted or node.members[0] in followed)):
                site.type_name = node.kind.upper() if node.kind in PRIMITIVES else ""
                site.skipped = _SKIPPED.get(node.kind, "")
                site.value = decoder.read(node)
            elif node.kind == "array":
                site.value, item = [], node.members[0]
                for index, _ in enumerate(decoder.blocks(item.empty)):
                    site.value.append(read(item, Site(site, index, site.field), is_wanted))
            else:
                site.value, item = {}, node.members[0]
                for _ in decoder.blocks():
                    key = decoder.text()
                    site.value[key] = read(item, Site(site, None, site.field), is_wanted)
            return site.value

        if self._root.kind == "bytes":  # Confluent's serializers write these with no length.
            return [Site(rules=self._type_rules[self._root], value=body)]
        read(self._root, Site(), False)
        return sites


class _Decoder(AvroDecoder):
    def __init__(self, body: bytes, stored: bool) -> None:
        super().__init__(body, NO_NESTING_LIMIT)
        self._stored = stored

    def _scalar(self, node: AvroType) -> Value:
        # Confluent's clients give a date or a time of day as its number.
        if node.logical and (self._stored or _is_date_or_time(node)):
            node = AvroType(node.kind, size=node.size)
        return super()._scalar(node)

    def _count(self, values: int) -> None:
        self._values += values
        if self._values > _MAX_VALUES:
            raise Undecodable(f"has more than {_MAX_VALUES:,} values, too many for rules in Avro")


def _is_date_or_time(node: AvroType) -> bool:
    return node.attributes["logicalType"] in ("date", "time-millis", "time-micros")


def _held_types(node: AvroType) -> list[AvroType]:
    """The type with its branches and elements, but not its fields."""
    return reachable([node], lambda each: each.members)
