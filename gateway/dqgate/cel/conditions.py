"""Compiles the rules that a schema carries, and names those that can't be enforced.

The gateway sees a record after the client's own rules ran. So it never runs a transform, which
would then apply twice, and it keeps with each condition the transforms that may have followed it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Literal

from dqgate.cel.program import Program
from dqgate.formats.outline import Field, InlineRule, SchemaOutline
from dqgate.plugin import ConfigError
from dqgate.registry.rule_set import DomainRule, Metadata, RuleSet
from dqgate.sql.patterns import compile_regex

MAX_RULES = 500
_MAX_GUARD_WORK = 50_000
"""A costlier guard of a transform isn't run, and counts as true."""
_MAX_NAME = 100
_FIELD_VARIABLES = ("value", "name", "fullName", "typeName", "tags", "message")
_WILDCARDS = {"**": ".*", "*": "[^.]*", "?": "[^.]"}


@dataclass(frozen=True, slots=True)
class FieldTransform:
    name: str
    tags: frozenset[str]
    guard: Program | None
    """None unless it reads only what a transform can't change, such as the field's name."""


@dataclass(frozen=True, slots=True, eq=False)
class Condition:
    kind: Literal["CEL", "CEL_FIELD", "confluent", "conduktor"]
    name: str
    doc: str
    program: Program
    guard: Program | None = None
    tags: frozenset[str] = frozenset()
    later_transforms: Sequence[FieldTransform] = ()


class Conditions:
    """The conditions for one type of record."""

    def __init__(self, outline: SchemaOutline, rule_set: RuleSet, metadata: Metadata) -> None:
        self.domain: list[Condition] = []
        self.inline: dict[InlineRule, Condition] = {}
        self.unenforced = [
            f"the rules and tags at {place} (only properties, items, allOf, anyOf, oneOf "
            "and a $ref with a pointer are followed)"
            for place in outline.unreached
        ]
        self.unenforced += (
            f"{rule} (it is an encoding rule, and the gateway reads the payload as it is sent)"
            for rule in rule_set.encoding_rules or ()
        )
        self._pool, self._metadata = outline.pool, metadata
        self._tag_patterns = [
            (compile_regex(_regex_of(pattern), whole=True).matches, tags)
            for pattern, tags in (metadata.tags or {}).items()
            if rule_set.domain_rules
        ]
        self.tags_of = lru_cache(maxsize=4096)(self._tags_of)
        rules = rule_set.domain_rules or []
        runs_anywhere = rule_set.enable_at != "NONE"
        transforms = {
            index: self._field_transform(rule) or rule
            for index, rule in enumerate(rules)
            if runs_anywhere and rule.kind != "CONDITION" and _runs_on_write(rule)
        }
        for index, rule in enumerate(rules):
            later = [transform for at, transform in transforms.items() if at > index]
            try:
                self.domain.append(self._domain_condition(rule, rule_set.enable_at, later))
            except ConfigError as error:
                self.unenforced.append(f"{rule} ({error})")
        for inline in dict.fromkeys(outline.rules):
            try:
                self.inline[inline] = self._inline_condition(inline, list(transforms.values()))
            except ConfigError as error:
                name = " ".join(filter(None, ["the rule", inline.name, "at", inline.place]))
                self.unenforced.append(f"{name} ({error})")
        on_fields = [each for each in self.domain if each.kind == "CEL_FIELD"]
        self.unenforced += (
            f"the CEL_FIELD rule {each.name} (no field has any of its tags)"
            for each in on_fields
            if each.tags and not any(self._may_have(field, each.tags) for field in outline.fields)
        )
        self.unenforced += (
            f"the CEL_FIELD rule {each.name} at {place} (a tag on a type or on an array's items "
            "selects nothing; put it on the field)"
            for each in on_fields
            for place, tags in outline.type_tags
            if not each.tags.isdisjoint(tags)
        )
        later_ones = (t for c in (*self.domain, *self.inline.values()) for t in c.later_transforms)
        self._wanted_tags = {*(c.tags for c in on_fields), *(t.tags for t in later_ones)}

    def wants(self, field: Field) -> bool:
        """Whether a condition on fields, or a transform that follows one, may apply to it."""
        return any(not tags or self._may_have(field, tags) for tags in self._wanted_tags)

    def _may_have(self, field: Field, tags: frozenset[str]) -> bool:
        if field.full_name:
            return not tags.isdisjoint(self.tags_of(field.full_name).union(field.tags))
        # In JSON Schema the full name is the path, so any pattern may match.
        return not tags.isdisjoint(chain(field.tags, *(given for _, given in self._tag_patterns)))

    def _tags_of(self, full_name: str) -> frozenset[str]:
        """The tags that the metadata gives a field."""
        found = (tags for matches, tags in self._tag_patterns if matches(full_name))
        return frozenset().union(*found)

    def _domain_condition(
        self, rule: DomainRule, enable_at: str | None, later: list[FieldTransform | DomainRule]
    ) -> Condition:
        if cause := _why_unenforced(rule, enable_at):
            raise ConfigError(cause)
        kind: Literal["CEL", "CEL_FIELD"] = "CEL" if rule.type == "CEL" else "CEL_FIELD"
        variables = ["message"] if kind == "CEL" else _FIELD_VARIABLES
        guard, body = self._split(rule)
        condition = Condition(
            kind,
            _label(rule.name or str(rule)),
            rule.doc or "",
            self._compile(body, variables),
            self._compile(guard, variables) if guard else None,
            frozenset(rule.tags or ()),
            _only_on_fields(later),
        )
        if _on_write(rule.on_success) not in ("", "NONE"):
            self.unenforced.append(f"onSuccess of {rule}")
        if self._parameter(rule, "dlq.topic"):
            self.unenforced.append(f"dlq.topic of {rule} (letters go to deadLetterTopic)")
        if self._parameter(rule, "cel.regex.engine") == "pcre":
            self.unenforced.append(f"cel.regex.engine of {rule} (matches searches, with RE2)")
        return condition

    def _inline_condition(
        self, rule: InlineRule, transforms: list[FieldTransform | DomainRule]
    ) -> Condition:
        # A client's setting decides whether Confluent's inline rules run before its transforms.
        is_confluent = rule.dialect == "confluent"
        variables = [name for name in rule.variables if name in rule.expression]
        if "now" in variables:
            raise ConfigError("the variable now is the time, and can't be a field too")
        return Condition(
            rule.dialect,
            _label(rule.name or f"the rule at {rule.place}"),
            rule.doc,
            self._compile(rule.expression, variables, gives_text=is_confluent),
            later_transforms=_only_on_fields(transforms) if is_confluent else (),
        )

    def _field_transform(self, rule: DomainRule) -> FieldTransform | None:
        """None for a transform of the whole record."""
        if rule.type not in ("CEL_FIELD", "ENCRYPT"):
            return None
        try:
            guard = self._compile(self._split(rule)[0], ("name", "fullName", "typeName", "tags"))
        except ConfigError:
            guard = None
        if guard and guard.work({}, 0) > _MAX_GUARD_WORK:
            guard = None
        return FieldTransform(str(rule), frozenset(rule.tags or ()), guard)

    def _split(self, rule: DomainRule) -> tuple[str, str]:
        """The guard and the body. As in Confluent's clients, even a `;` in quotes parts them."""
        text = rule.expr or ""
        if ";" not in text or self._parameter(rule, "cel.ignore.guard.separator") == "true":
            return "", text
        guard, _, body = text.partition(";")
        return guard.strip(), body

    def _parameter(self, rule: DomainRule, name: str) -> str:
        parameters = (self._metadata.properties or {}) | (rule.params or {})
        return str(parameters.get(name) or "").lower()

    def _compile(self, text: str, variables: Sequence[str], *, gives_text: bool = False) -> Program:
        if not text.strip():
            raise ConfigError("it has no expression")
        if len(self.domain) + len(self.inline) >= MAX_RULES:
            raise ConfigError(f"a schema may have {MAX_RULES} rules")
        program = Program(text, dict.fromkeys([*variables, "now"]), self._pool)
        if program.result_type not in ("bool", "dyn", "string" if gives_text else "bool"):
            raise ConfigError(f"it gives {program.result_type}, not true or false")
        return program


def _why_unenforced(rule: DomainRule, enable_at: str | None) -> str | None:
    if rule.kind != "CONDITION":
        return "it is a transform, which only a client runs"
    if enable_at not in (None, "ALL", "GATEWAY"):
        return f"enableAt is {enable_at}"
    if not _runs_on_write(rule):
        return "it is disabled" if rule.disabled else f"its mode is {rule.mode}"
    if rule.type not in ("CEL", "CEL_FIELD"):
        return "only CEL and CEL_FIELD are supported"
    if (action := _on_write(rule.on_failure)) not in ("", "ERROR", "DLQ"):
        return f"onFailure is {action}"
    return None


def _runs_on_write(rule: DomainRule) -> bool:
    return not rule.disabled and rule.mode in (None, "WRITE", "WRITEREAD")


def _on_write(actions: str | None) -> str:
    """An action may be a pair, such as `ERROR,NONE`, for writing and reading."""
    return (actions or "").partition(",")[0].strip().upper()


def _only_on_fields(transforms: list[FieldTransform | DomainRule]) -> list[FieldTransform]:
    for transform in transforms:
        if isinstance(transform, DomainRule):
            raise ConfigError(f"{transform} may have changed the record since")
    return [each for each in transforms if isinstance(each, FieldTransform)]


def _label(name: str) -> str:
    """A condition's name goes into logs, headers and metrics."""
    return (name if name.isprintable() else repr(name))[:_MAX_NAME]


def _regex_of(pattern: str) -> str:
    parts = re.split(r"(\*\*|\*|\?)", pattern)
    return "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts)
