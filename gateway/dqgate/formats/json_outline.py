"""Finds the sites of a JSON value.

As Confluent's clients do, it follows `properties`, `items`, `$ref`, `allOf`, and the branches of
`anyOf` and `oneOf` that the value meets.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from dqgate.formats.json_dialect import at_pointer, subschemas
from dqgate.formats.json_validator import JsonValidator, referenced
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
from dqgate.formats.projection import Value


@dataclass(slots=True, eq=False)
class _Node:
    uri: str
    schema: dict[str, Any]
    always: list[_Node] = field(default_factory=list)
    branches: list[_Node] = field(default_factory=list)
    items: list[_Node] = field(default_factory=list)
    properties: dict[str, _Node] = field(default_factory=dict)
    holders: set[str] = field(default_factory=set)
    """The names of the properties whose values it can describe."""
    rules: list[InlineRule] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)

    @property
    def children(self) -> list[_Node]:
        return [*self.always, *self.branches, *self.items, *self.properties.values()]


class JsonOutline(SchemaOutline):
    def __init__(self, validator: JsonValidator, decode: Callable[[bytes], Value]) -> None:
        self._validator, self._decode = validator, decode
        documents = validator.documents
        self._nodes = {id(schema): _Node(uri, schema) for uri, schema in subschemas(documents)}
        for node in self._nodes.values():
            self._link(node)
        self._roots = self._nodes_of([next(iter(documents.values()))])
        pending = [(root, "message") for root in self._roots]
        for node, name in pending:
            if name not in node.holders:
                if not node.holders:
                    pending += ((child, key) for key, child in node.properties.items())
                node.holders.add(name)
                pending += ((each, name) for each in (*node.always, *node.branches, *node.items))
        reached = [node for node in self._nodes.values() if node.holders]
        of_fields = _with_parts(each for node in reached for each in node.properties.values())
        of_others = _with_parts([*self._roots, *(each for node in reached for each in node.items)])
        self.rules, self.fields, self.type_tags, self.unreached = [], [], [], []
        for node in self._nodes.values():
            place = f"#{unquote(node.uri.rpartition('#')[2])}"
            node.rules = rules_in(node.schema, place, node.holders)
            node.tags = tags_in(node.schema)
            if node.holders:
                self.rules += node.rules
            elif node.rules or node.tags:
                self.unreached.append(place)
            if node in of_fields:
                self.fields.append(Field("", node.tags))
            if node in of_others:
                self.type_tags.append((place, node.tags))

    def select(self, is_wanted: Callable[[Field], bool]) -> None:
        nodes = self._nodes.values()
        self._is_wanted = is_wanted
        self._followed = leading_to(
            (node for node in nodes if node.rules or is_wanted(Field("", node.tags))),
            ((node, child) for node in nodes for child in node.children),
        )

    def sites(self, body: bytes, *, stored: bool = False) -> list[Site]:
        pending = [(Site(value=self._decode(body)), self._roots)]
        for site, declared in pending:
            value = site.value
            nodes = self._applying(declared, value)
            site.rules = [rule for node in nodes for rule in node.rules]
            if isinstance(site.step, str):
                site.field = Field("", [tag for node in nodes for tag in node.tags])
            if isinstance(value, dict):
                site.is_record = True
                for name, member in value.items():
                    inner = [n.properties[name] for n in nodes if name in n.properties]
                    if not self._followed.isdisjoint(inner):
                        pending.append((Site(site, name, value=member), inner))
            elif not isinstance(value, list):
                site.type_name = _type_name(value, [node.schema for node in nodes])
                if value is not None and not site.type_name:
                    site.skipped = "an enum, or has no `type`"
            elif inner := [item for node in nodes for item in node.items]:
                is_wanted = site.field and self._is_wanted(site.field)
                if is_wanted or not self._followed.isdisjoint(inner):
                    limit_sites(len(pending) + len(value))
                    pending += (
                        (Site(site, index, site.field, value=each), inner)
                        for index, each in enumerate(value)
                    )
            limit_sites(len(pending))
        return [site for site, _ in pending]

    def _applying(self, declared: list[_Node], value: Value) -> list[_Node]:
        """Each schema counts once, however many ways lead to it."""
        meets = self._validator.meets
        return reachable(
            declared, lambda node: node.always + [b for b in node.branches if meets(b.uri, value)]
        )

    def _link(self, node: _Node) -> None:
        get = node.schema.get
        node.always = self._nodes_of([*get("allOf", ()), self._target(node)])
        node.branches = self._nodes_of([*get("anyOf", ()), *get("oneOf", ())])
        node.items = self._nodes_of([get("items")])
        for name, schema in get("properties", {}).items():
            if child := self._nodes.get(id(schema)):
                node.properties[name] = child

    def _nodes_of(self, schemas: Iterable[Any]) -> list[_Node]:
        return [self._nodes[id(schema)] for schema in schemas if id(schema) in self._nodes]

    def _target(self, node: _Node) -> Any:
        """The schema that `$ref` names by a pointer, or None."""
        with suppress(LookupError, ValueError, AttributeError):
            uri, _, fragment = node.schema["$ref"].partition("#")
            own = self._validator.documents[node.uri.rpartition("#")[0]]
            is_own = uri in ("", str(own.get("$id")).rstrip("#"))
            document = own if is_own else referenced(self._validator.references, uri)
            return at_pointer(document, fragment)
        return None


def _with_parts(nodes: Iterable[_Node]) -> set[_Node]:
    """These schemas, and those that can describe the same value through them."""
    return set(reachable(nodes, lambda node: node.always + node.branches))


def _type_name(value: Value, schemas: list[dict[str, Any]]) -> str:
    """Confluent's clients skip a null, an enum, and a value whose type isn't declared."""
    types = [schema["type"] for schema in schemas if "type" in schema]
    if value is None or not types or any("enum" in s or "const" in s for s in schemas):
        return ""
    if isinstance(value, str | bool):
        return "STRING" if isinstance(value, str) else "BOOLEAN"
    is_integer = isinstance(value, int) and any("integer" in each for each in types)
    return "INT" if is_integer else "DOUBLE"
