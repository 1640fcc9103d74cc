"""What is known of an expression's result: its sources and its labels, but no data."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sqlglot import exp

from dqgate.config.problems import nearest


class Unresolved(Exception):
    """SQL whose lineage can't be established."""

    def __init__(self, message: str, at: exp.Expr | int | None = None) -> None:
        super().__init__(message)
        if isinstance(at, exp.Expr):
            at = next((node.meta["line"] for node in at.walk() if "line" in node.meta), None)
        self.line: int = at or 1
        """Within the SQL text."""


def suggestion(name: str, choices: Iterable[str]) -> str:
    """The end of a message about a name that isn't among the choices."""
    choice = nearest(name, list(choices))
    return f"; did you mean {choice}?" if choice else ""


class Kind(enum.StrEnum):
    COPY = "copy"
    """The source's values appear unchanged."""
    MOD = "mod"
    """The values are computed from the source's."""
    SCAN = "scan"
    """The source only selects, groups or orders rows. Labels don't follow."""


class ColumnId(NamedTuple):
    table: str
    name: str

    def __str__(self) -> str:
        return f"{self.table}.{self.name}"


Source = tuple[ColumnId, Kind]


@dataclass(frozen=True, slots=True)
class Value:
    sources: frozenset[Source] = frozenset()
    labels: frozenset[str] = frozenset()
    type: exp.DataType | None = field(default=None, compare=False)
    members: Mapping[str, Value] = field(default_factory=dict, compare=False)
    """The fields of a struct that are told apart, by case-folded name."""

    def modified(self) -> Value:
        sources = ((c, Kind.MOD if kind is Kind.COPY else kind) for c, kind in self.sources)
        return Value(frozenset(sources), self.labels)

    def scanned(self) -> Value:
        return Value(frozenset((column, Kind.SCAN) for column, _ in self.sources))

    def member(self, path: Sequence[str]) -> Value:
        """A nested field. One that isn't told apart may hold anything that the whole does."""
        value = self
        for name in path:
            value = value.members.get(name.casefold()) or value.modified()
        return value


def union(values: Iterable[Value]) -> Value:
    """A value that may be any of these."""
    values = list(values)
    if len(values) == 1:
        return values[0]
    return Value(
        frozenset().union(*(value.sources for value in values)),
        frozenset().union(*(value.labels for value in values)),
        next((value.type for value in values if value.type), None),
    )


class Field(NamedTuple):
    name: str
    value: Value


@dataclass(frozen=True, slots=True)
class Relation:
    """A table, or the result of a query."""

    fields: Sequence[Field] = ()
    scans: Value = field(default_factory=Value)
    """What decided its rows, and so bears on every field."""
    unlisted: tuple[str, ...] = ()
    """Tables whose further, undeclared columns it also has."""

    def listed(self, at: exp.Expr | None = None) -> Sequence[Field]:
        """The fields, for a use that needs every one of them."""
        if self.unlisted:
            raise Unresolved(
                f"the columns of {self.unlisted[0]} aren't all known, so * can't be expanded; "
                "declare them with their types, or name the ones to select",
                at,
            )
        return self.fields

    def with_scans(self, *values: Value) -> Relation:
        return replace(self, scans=union([self.scans, *values]).scanned())


def union_by_name(relations: Sequence[Relation]) -> Relation:
    named: dict[str, list[Field]] = {}
    for relation in relations:
        for each in relation.listed():
            named.setdefault(each.name.casefold(), []).append(each)
    fields = [Field(same[0].name, union(f.value for f in same)) for same in named.values()]
    return Relation(fields).with_scans(*(relation.scans for relation in relations))


def nest(fields: Iterable[Field]) -> list[Field]:
    """Gather dotted paths into structs, so that `customer` holds all that `customer.email` does."""
    groups: dict[str, list[Field]] = {}
    for each in fields:
        groups.setdefault(each.name.partition(".")[0], []).append(each)
    nested = []
    for name, group in groups.items():
        own = [f.value for f in group if f.name == name]
        inner = nest(Field(f.name[len(name) + 1 :], f.value) for f in group if f.name != name)
        if not inner:
            nested.append(Field(name, union(own)))
            continue
        members: dict[str, Value] = {}
        for member, value in inner:
            # A label on the struct covers each of its fields.
            twins = [members[member.casefold()]] if member.casefold() in members else []
            members[member.casefold()] = union([value, *twins, *(v.modified() for v in own)])
        whole = union([*own, *(f.value for f in inner)])
        nested.append(Field(name, Value(whole.sources, whole.labels, None, members)))
    return nested
