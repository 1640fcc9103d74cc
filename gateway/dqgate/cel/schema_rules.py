"""Runs a schema's conditions on its records."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice, takewhile
from typing import Any

from dqgate.cel.conditions import Condition, Conditions, FieldTransform
from dqgate.cel.cost import BUDGET
from dqgate.cel.program import TOO_COSTLY, Failure, Program, Result
from dqgate.cel.values import pruned, size_of, timestamp, to_cel, value_at
from dqgate.formats.codec import Codec, Schema
from dqgate.formats.constraints import MAX_REASONS
from dqgate.formats.framed import SchemaGroup
from dqgate.formats.outline import MAX_SITES, SchemaOutline, Site, Step, limit_sites, path_text
from dqgate.formats.projection import Undecodable
from dqgate.formats.reading import Column
from dqgate.formats.unenforced import CelRules
from dqgate.plugin import Reason
from dqgate.sql.reasons import abridged

_CONVERSION = 10
"""The work of handing the library one unit of weight."""
_WORK_PER_BYTE = 2000
"""A rule on each field takes work in proportion to the record, which adds to the budget."""


class SchemaRules:
    """The rules for one of a schema's types. Raises `BadSchema`."""

    def __init__(self, schema: Schema, codec: Codec) -> None:
        self._outline = codec.outline()
        self._conditions = Conditions(self._outline, schema.rule_set, schema.metadata)
        self._outline.select(self._conditions.wants)
        self._warnings: set[str] = set()
        others = (each for each in schema.unenforced if not isinstance(each, CelRules))
        self.unenforced = [*self._conditions.unenforced, *others]

    def check(
        self, group: SchemaGroup, column: Column, now: datetime | None, warn: Callable[[str], None]
    ) -> None:
        """Adds to the reasons in a column from `Codec.check_all`."""
        if not (self._conditions.domain or self._conditions.inline):
            return

        def warn_once(problem: str) -> None:
            if problem not in self._warnings:
                self._warnings.add(problem)
                warn(f"schema {group.schema_id}: {problem}")

        instant = timestamp(now or datetime.now(UTC))
        for index, payload in enumerate(group.payloads):
            if index in column.undecodable:
                continue
            body = payload[len(group.prefix) :]
            try:
                run = _RecordCheck(self._conditions, self._outline, body, instant, warn_once)
                if reasons := list(islice(run.reasons(), MAX_REASONS)):
                    column.shapes[index] = [*(column.shapes[index] or ()), *reasons][:MAX_REASONS]
            except Undecodable as error:
                column.undecodable[index] = error.with_traceback(None)
            except RecursionError:
                column.undecodable[index] = Undecodable("is nested too deeply")


class _RecordCheck:
    """The evaluations of one condition on one record share a budget."""

    def __init__(
        self,
        conditions: Conditions,
        outline: SchemaOutline,
        body: bytes,
        now: Any,
        warn: Callable[[str], None],
    ) -> None:
        self._conditions, self._outline, self._body = conditions, outline, body
        self._now, self._warn = now, warn
        self._sites = outline.sites(body)
        self._budget = BUDGET + _WORK_PER_BYTE * len(body)
        self._holders: dict[tuple[Program, Site], tuple[Any, int]] = {}
        self._spent: Counter[Condition] = Counter()
        self._changed: dict[FieldTransform, Collection[tuple[Step, ...]]] = {}

    def reasons(self) -> Iterator[Reason]:
        due = list(islice(self._due(), MAX_SITES + 1))
        limit_sites(len(due))
        for condition, index in due:
            if self._spent[condition] > self._budget:
                continue
            site, result = self._result(condition, index)
            if result is True or self._passes(condition, result):
                continue
            if not self._is_excused(condition, site, result):
                yield self._reason(condition, site, result)

    def _passes(self, condition: Condition, result: Result) -> bool:
        """Judges a result other than true."""
        if condition.kind not in ("CEL", "CEL_FIELD"):
            return result == "" and condition.kind == "confluent"
        if result is False or isinstance(result, Failure):
            return False
        self._skip(condition, "where it gives no boolean")
        return True

    def _skip(self, condition: Condition, where: str) -> None:
        self._warn(f"the rule {condition.name} isn't enforced {where}")

    @cached_property
    def _stored_sites(self) -> list[Site]:
        return self._outline.sites(self._body, stored=True)

    def _due(self) -> Iterator[tuple[Condition, int]]:
        """Each condition, with the index of each site that it applies to."""
        for condition in self._conditions.domain:
            if condition.kind == "CEL_FIELD":
                for index, site in self._tagged(condition.tags):
                    if site.type_name:
                        yield condition, index
                    elif site.skipped or (site.is_record and condition.tags):
                        what = site.skipped or "a record; tag its fields instead"
                        self._skip(condition, f"on {site.of_field.step}, which is {what}")
            elif isinstance(self._sites[0].value, list | None):
                self._skip(condition, "on a whole value that is an array or null")
            else:
                yield condition, 0
        for index, site in enumerate(self._sites):
            for rule in site.rules:
                if site.value is not None and rule in self._conditions.inline:
                    yield self._conditions.inline[rule], index

    def _tagged(self, tags: frozenset[str]) -> Iterator[tuple[int, Site]]:
        """The sites of the fields that have one of these tags, or with no tags of all fields."""
        for index, site in enumerate(self._sites):
            if site.field and (not tags or tags & self._tags(site)):
                yield index, site

    def _tags(self, site: Site) -> frozenset[str]:
        assert site.field is not None
        return self._conditions.tags_of(_full_name(site)).union(site.field.tags)

    def _result(self, condition: Condition, index: int) -> tuple[Site, Result]:
        if condition.guard:
            site, applies = self._in_either_form(condition, condition.guard, index)
            # A guard that errs skips its rule, but a producer mustn't get that by a large record.
            if _is_past_limit(applies):
                return site, applies
            if applies is not True:
                if applies is not False:
                    self._skip(condition, "where its guard errs or gives no boolean")
                return site, True
        return self._in_either_form(condition, condition.program, index)

    def _in_either_form(
        self, condition: Condition, program: Program, index: int
    ) -> tuple[Site, Result]:
        """A client's rule sees an instant or its number, whichever the application held."""
        result = self._evaluate(condition, program, self._sites[index])
        if isinstance(result, Failure) and result.may_quote and self._outline.has_stored_forms:
            stored = self._evaluate(condition, program, self._stored_sites[index])
            if _is_past_limit(stored) or not isinstance(stored, Failure):
                return self._stored_sites[index], stored
        return self._sites[index], result

    def _evaluate(self, condition: Condition, program: Program, site: Site) -> Result:
        data, weight = self._inputs(program, site, condition.kind == "CEL_FIELD")
        left = self._budget - self._spent[condition]
        # The rough estimate is quick, and does for as long as it takes little of what is left.
        work = _CONVERSION * weight + program.work(data, weight, left // 100)
        self._spent[condition] += work
        return program.evaluate(data) if work <= left else TOO_COSTLY

    def _inputs(self, program: Program, site: Site, is_on_field: bool) -> tuple[Any, int]:
        """The variables that the program names, and their weight."""
        data, weight = {}, 0
        for name, projection in program.projections.items():
            source = _source(name, site, is_on_field)
            if source is None:
                data[name] = self._now if name == "now" else to_cel(self._of_field(name, site))
                continue
            if (converted := self._holders.get((program, source))) is None or source is site:
                value = to_cel(pruned(source.value, projection))
                converted = value, size_of(value).weight
                if source is not site:
                    self._holders[program, source] = converted
            data[name], weight = converted[0], weight + converted[1]
        return data, weight

    def _of_field(self, variable: str, site: Site) -> Any:
        match variable:
            case "name":
                return site.of_field.step
            case "fullName":
                return _full_name(site)
            case "typeName":
                return site.type_name
        return sorted(self._tags(site))

    def _is_excused(self, condition: Condition, site: Site, result: Result) -> bool:
        """Whether a client that ran the same rules may have sent this record."""
        if _is_past_limit(result):
            return False
        is_on_field = condition.kind == "CEL_FIELD"
        if is_on_field and result is False and site is not site.of_field:
            why = "as Confluent's clients ignore an element's result"
            self._skip(condition, f"on the elements of {site.of_field.step}, {why}")
            return True
        for transform in condition.later_transforms:
            for changed in self._changed_by(transform):
                programs = filter(None, (condition.guard, condition.program))
                if any(_reads(program, site, is_on_field, changed) for program in programs):
                    why = f"which {transform.name} may have changed since"
                    self._skip(condition, f"where it reads {path_text(changed)}, {why}")
                    return True
        return False

    def _changed_by(self, transform: FieldTransform) -> Collection[tuple[Step, ...]]:
        """The paths, without array indexes, of the values that it applies to."""
        if transform not in self._changed:
            guard = transform.guard
            self._changed[transform] = dict.fromkeys(
                _without_indexes(site.path)
                for _, site in self._tagged(transform.tags)
                if site.type_name and site.value is not None
                if not guard or guard.evaluate(self._inputs(guard, site, True)[0]) is True
            )
        return self._changed[transform]

    def _reason(self, condition: Condition, site: Site, result: Result) -> Reason:
        program, is_on_field = condition.program, condition.kind == "CEL_FIELD"
        data, _ = self._inputs(program, site, is_on_field)
        facts, quotes = {}, []
        for variable, *steps in program.paths:
            if source := _source(variable, site, is_on_field):
                path = [*source.path, *steps]
                facts[path_text(path) or "record.value"] = value_at(data, [variable, *steps])
                quotes.append(_quoted(path))
        # An inline rule of Confluent's may give its own message.
        is_message = condition.kind == "confluent" and isinstance(result, str)
        detail = program.explain(Failure(str(result)) if is_message else result, facts)
        doc = abridged(" ".join(condition.doc.split()))
        doc = doc if doc.isprintable() else repr(doc)
        return Reason(condition.name, f"{doc}: {detail}" if doc else detail, tuple(quotes))


def _is_past_limit(result: Result) -> bool:
    return isinstance(result, Failure) and not result.may_quote


def _source(variable: str, site: Site, is_on_field: bool) -> Site | None:
    """The site whose value a variable holds, if it holds a part of the record."""
    if variable == "now":
        return None
    if not is_on_field:
        return site
    return {"value": site, "message": site.of_field.parent}.get(variable)


def _reads(program: Program, site: Site, is_on_field: bool, leaf: Sequence[Step]) -> bool:
    """Whether it names the leaf, or selects the leaf's field from something that holds it."""
    for variable, *steps in program.paths:
        if source := _source(variable, site, is_on_field):
            path = _without_indexes([*source.path, *steps])
            if all(own in (None, step) for own, step in zip(leaf, path, strict=False)):
                below = {step for step in leaf[len(path) :] if step is not None}
                if below <= program.field_names:
                    return True
    return False


def _without_indexes(path: Sequence[Step]) -> tuple[Step, ...]:
    return tuple(step for step in path if not isinstance(step, int))


def _full_name(site: Site) -> str:
    assert site.field is not None
    return site.field.full_name or path_text(["$", *site.of_field.path])


def _quoted(path: Sequence[Step]) -> str:
    """The path as a mask would name it: cut at the first map, and without array indexes."""
    steps = takewhile(lambda step: step is not None, path)
    return ".".join(step for step in steps if isinstance(step, str))
