"""The rules and tags that a schema's text carries, and the values of a record that they apply to.

Each format has a `SchemaOutline`. Nothing here reads an expression: `dqgate.cel` does.
"""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from dqgate.formats.projection import Undecodable

T = TypeVar("T")

MAX_SITES = 20_000
"""The most values of one record that rules go through. Each takes microseconds of Python."""

Step: TypeAlias = str | int | None
"""A field's name, an array's index, or None for a map's key, which is record data."""


class InlineRule(NamedTuple):
    dialect: Literal["confluent", "conduktor"]
    place: str
    expression: str
    variables: tuple[str, ...]
    """The names under which the expression may read the value."""
    name: str = ""
    doc: str = ""


class Field(NamedTuple):
    full_name: str
    """Empty in JSON Schema, where the path is the full name."""
    tags: Sequence[str]


@dataclass(slots=True, eq=False)
class Site:
    """One value within a record."""

    parent: Site | None = None
    step: Step = None
    field: Field | None = None
    """The field whose value this is, or holds it as an element."""
    rules: Sequence[InlineRule] = ()
    value: Any = None
    type_name: str = ""
    """Confluent's name for a primitive type, such as `LONG`. Any other type has none."""
    skipped: str = ""
    """What it is, such as `an enum`, if rules on fields see neither it nor its content."""
    is_record: bool = False
    """A record's fields don't inherit the tags of the field that holds it."""

    @property
    def path(self) -> list[Step]:
        steps, site = [], self
        while site.parent:
            steps.append(site.step)
            site = site.parent
        return steps[::-1]

    @property
    def of_field(self) -> Site:
        """This site, or for an element that of the field's whole value."""
        site = self
        while site.parent and not isinstance(site.step, str):
            site = site.parent
        return site


class SchemaOutline(ABC):
    rules: Sequence[InlineRule]
    """Every rule that a site can have."""
    fields: Sequence[Field]
    """Every field that a site can have. In JSON Schema, a site may have the tags of several."""
    type_tags: Sequence[tuple[str, Sequence[str]]]
    """Places that are no field, with their tags. Confluent's clients read only a field's tags."""
    unreached: Sequence[str] = ()
    """The places of the rules and tags that no site can have."""
    pool: Any = None
    """The descriptor pool, if values can be Protobuf messages."""
    has_stored_forms = False

    @abstractmethod
    def select(self, is_wanted: Callable[[Field], bool]) -> None:
        """Says which fields need sites, beside those with rules. Call it before `sites`."""

    @abstractmethod
    def sites(self, body: bytes, *, stored: bool = False) -> list[Site]:
        """The whole value of a body that decodes, then those on the way to a rule or wanted field.

        With `stored`, a logical or unsigned type gives its plain number or bytes.
        Raises `Undecodable` past `MAX_SITES`.
        """


def limit_sites(count: int) -> None:
    if count > MAX_SITES:
        raise Undecodable(f"has more than {MAX_SITES:,} values for its schema's rules to check")


def leading_to(targets: Iterable[Any], edges: Iterable[tuple[Any, Any]]) -> set[Any]:
    """The targets, and whatever holds one at any depth. An edge is a holder and what it holds."""
    holders = defaultdict(list)
    for holder, held in edges:
        holders[held].append(holder)
    return set(reachable(targets, holders.__getitem__))


def reachable(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> list[T]:
    """The starts and all that they lead to, nearest first. Each comes once."""
    found: dict[T, None] = {}
    pending = list(starts)
    for each in pending:
        if each not in found:
            found[each] = None
            pending += neighbours(each)
    return list(found)


def rules_in(attributes: Mapping[str, Any], place: str, names: Collection[str]) -> list[InlineRule]:
    """`names` are those of the fields that can hold the value, or `message` for the whole one."""
    rules = [
        InlineRule("confluent", place, expression, ("this",), name, doc)
        for expression, name, doc in _members(attributes.get("confluent:rules"), "expr", "doc")
    ]
    if isinstance(expression := attributes.get("expression"), str):
        rules.append(InlineRule("conduktor", place, expression, tuple(sorted(names))))
    if isinstance(metadata := attributes.get("metadata"), str):
        # Protobuf's parameters are text. If it is broken, the rule that stands for it is too.
        text, metadata = metadata, {"rules": [{}] if '"rules"' in metadata else []}
        with suppress(ValueError, RecursionError):
            metadata = json.loads(text)
    if isinstance(metadata, dict):
        rules += (
            InlineRule("conduktor", place, expression, ("message",), name, doc)
            for expression, name, doc in _members(metadata.get("rules"), "expression", "message")
        )
    return rules


def tags_in(attributes: Mapping[str, Any]) -> list[str]:
    return [str(tag) for tag in _listed(attributes.get("confluent:tags"))]


def path_text(path: Sequence[Step]) -> str:
    """Such as `items[0].price`, with `[*]` for the value of a map."""
    steps = (f".{s}" if isinstance(s, str) else f"[{'*' if s is None else s}]" for s in path)
    return "".join(steps).removeprefix(".")


def _members(rules: Any, expression: str, doc: str) -> Iterator[list[str]]:
    """A malformed rule gets an empty expression, so that it is named as one that can't run."""
    for rule in _listed(rules):
        members = rule if isinstance(rule, dict) else {}
        yield [str(members.get(key) or "") for key in (expression, "name", doc)]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
