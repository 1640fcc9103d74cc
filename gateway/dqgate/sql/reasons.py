"""Explains why a record failed a term, by quoting the term's inputs: `age is 12`."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, time
from functools import lru_cache
from typing import Any

import msgspec

from dqgate.formats.connect import ConnectValue
from dqgate.formats.envelope import unwrap
from dqgate.formats.projection import EACH, Path
from dqgate.formats.reading import Part
from dqgate.plugin import Reason, Record
from dqgate.quoting import cut
from dqgate.sql.budget import TOO_LARGE
from dqgate.sql.compiler import OVER_BUDGET, FailedElements, repeated_inputs, single_inputs
from dqgate.sql.expression import (
    Call,
    FieldRef,
    Header,
    Input,
    Labelled,
    Payload,
    Term,
    inputs,
    walk,
)
from dqgate.sql.format_checks import has_card_number
from dqgate.sql.values import text_form

_QUOTED_CHARACTERS = 64
_CARD_CHARACTERS = 24
"""A card number that starts in the quoted text may run this far past it."""
_CHECK_TERM_CHARACTERS = 120
_INSPECTED_BYTES = 16_384
"""A longer payload isn't decoded again merely to tell a null field from a missing one."""


class Explainer:
    """Explains the failures of one term. With `redact`, it quotes no value."""

    def __init__(self, term: Term, *, redact: bool = False) -> None:
        self._label = term.label
        self._quoted = term.quoted
        self._single = [(node, input_name(node)) for node in single_inputs(term.condition)]
        self._repeated = repeated_inputs(term.condition)
        self._redact = redact or any(
            isinstance(node, Call) and node.function.is_sensitive for node in walk(term.condition)
        )
        read = inputs(term.condition)
        self._quotes = tuple(dict.fromkeys(path for node in read for path in _quoted_paths(node)))

    def explain(
        self, record: Record, values: Sequence[Any], failed_elements: FailedElements | None
    ) -> Reason:
        if failed_elements is OVER_BUDGET:
            return Reason(self._label, TOO_LARGE, ())
        details: list[str] = []
        has_data = failed_elements is not None
        for (node, name), value in zip(self._single, values, strict=True):
            # No mask changes a null, so saying that a field has no value reveals nothing.
            has_data |= value is not None
            if len(details) < self._quoted:
                details.append(f"{name} is {_describe(value, record, node, self._redact)}")
        if failed_elements is not None:
            found = [node for node in self._repeated if node in failed_elements]
            details[:0] = dict.fromkeys(
                [self._element(record, node, *failed_elements[node]) for node in found]
                or [f"no {input_name(node)} fails its comparison" for node in self._repeated]
            )
        quotes = self._quotes if has_data else ()
        return Reason(self._label, ", ".join(details[: self._quoted]), quotes)

    def _element(
        self, record: Record, node: FieldRef | Labelled, indexes: Sequence[int | None], value: Any
    ) -> str:
        if isinstance(node, FieldRef) and (field := node.in_record):
            remaining = iter(indexes)
            path: list[str | int] = []
            for step in field.path:
                found = next(remaining) if step is EACH else step
                if found is None:
                    return f"{input_name(field.at(tuple(path)))} is missing or not an array"
                path.append(found)
            node = field.at(tuple(path))
        return f"{input_name(node)} is {_describe(value, record, node, self._redact)}"


def by_check(terms: Sequence[Term], reasons: Sequence[Reason]) -> list[Reason]:
    """One reason for each named check, whose detail gives the check's failed terms and values."""
    details: dict[str, list[str]] = {}
    quotes: dict[str, tuple[str, ...]] = {}
    for term, reason in zip(terms, reasons, strict=True):
        details.setdefault(term.check, []).append(str(Reason(abridged(term.label), reason.detail)))
        quotes[term.check] = (*quotes.get(term.check, ()), *(reason.quotes or ()))
    return [Reason(check, " AND ".join(details[check]), quotes[check]) for check in details]


@lru_cache(1024)
def abridged(condition: str) -> str:
    """Cuts a long condition, to leave room in a reason for the values."""
    return cut(condition, _CHECK_TERM_CHARACTERS)


def input_name(node: Input | Labelled) -> str:
    match node:
        case Labelled(label):
            return label
        case FieldRef(in_record=FieldRef() as field) if node.root:
            return input_name(field)
        case FieldRef(path, "value") if path and isinstance(path[0], str):
            return _steps(path)[1:]
        case FieldRef(path, part):
            return f"record.{part}{_steps(path)}"
        case Payload(part):
            return f"record.{part}"
        case Header(name):
            return f"record.header.{name}"
    return "NOW()" if node.name == "now" else f"record.{node.name}"


def _steps(path: Path) -> str:
    return "".join(
        (f".{step}" if step.isidentifier() else f'."{step}"')
        if isinstance(step, str)
        else f"[{'*' if step is EACH else step}]"
        for step in path
    )


def _quoted_paths(node: Input) -> list[str]:
    match node:
        case FieldRef(path, "value"):
            return [".".join(step for step in path if isinstance(step, str))]
        case Payload("value"):
            return [""]
        case FieldRef(path, "key"):
            return [".".join(("record.key", *(step for step in path if isinstance(step, str))))]
        case Payload() | Header():
            return [input_name(node)]
    return []


def _describe(value: Any, record: Record, node: Input | Labelled, redact: bool) -> str:
    if value is None:
        if isinstance(node, FieldRef):
            return "null" if _is_json_null(record, node.part, node.path) else "missing"
        return "null" if isinstance(node, Payload | Labelled) else "missing"
    return describe(value, redact=redact)


def describe(value: Any, *, redact: bool) -> str:
    """A value that isn't null, in a few words that are safe to print."""
    if type(value) is list:
        return f"an array of {_count(len(value), 'element')}"
    if type(value) is dict:
        return f"an object of {_count(len(value), 'field')}"
    if type(value) is bytes:
        return _count(len(value), "byte")
    text = text_form(value) or ""
    if redact or has_card_number(text[: _QUOTED_CHARACTERS + _CARD_CHARACTERS]):
        return "[redacted]"
    if type(value) is ConnectValue:
        if type(value.stored) is int and isinstance(value.meaning, date | time):
            return f"{text} ({text_form(value.meaning)})"
        value = value.operand
    # `repr` escapes whatever could break a line or a terminal.
    shown = repr(text[:_QUOTED_CHARACTERS]) if type(value) is str else text[:_QUOTED_CHARACTERS]
    return shown if len(text) <= _QUOTED_CHARACTERS else f"{shown}... ({len(text)} characters)"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _is_json_null(record: Record, part: Part, path: Path) -> bool:
    """Readers give None for both a null and a missing field, so this looks at the payload."""
    payload = record.value if part == "value" else record.key
    if not payload or len(payload) > _INSPECTED_BYTES or b"null" not in payload:
        return False
    try:
        value = msgspec.json.decode(payload)
        if path[:1] != ("payload",) and unwrap(payload):
            value = value["payload"]
        for step in path:
            value = value[step]
    except (msgspec.DecodeError, ValueError, LookupError, TypeError, RecursionError):
        return False
    return value is None
