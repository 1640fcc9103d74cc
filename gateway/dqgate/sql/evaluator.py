"""Runs compiled terms over a batch: reads the records, tests them, and explains the failures."""

from __future__ import annotations

from collections.abc import Awaitable, Sequence
from functools import partial

from dqgate.formats.census import Values
from dqgate.formats.framed import Schemas
from dqgate.formats.options import DEFAULT_DECODING, DecodingConfig
from dqgate.formats.projection import Undecodable
from dqgate.formats.reading import Column, ColumnReader
from dqgate.formats.verdicts import verdict_of
from dqgate.plugin import DEFAULT_NESTING_LIMIT, Batch, Lookup, Severity, Verdict, Violation
from dqgate.sql.compiler import TermFailure, compile_terms
from dqgate.sql.expression import FieldRef, Header, Input, Payload, Term, inputs
from dqgate.sql.lookups import probes_in
from dqgate.sql.reasons import Explainer, by_check, input_name

_NORMAL, _ADVISORY = Severity.NORMAL, Severity.ADVISORY


class Evaluator:
    """A record is valid when it makes every term TRUE.

    `framed` reads the payloads that name a schema. With `allow_tombstones`, a record with a null
    value is valid if any term reads the value. With `objects_only`, a value whose fields are read
    must be an object. Without `explain`, a failed term gives no reason, which is quicker.
    With `redact`, a reason quotes no value.
    Under `decoding.envelope`, a term reads a field of Debezium's row as `after.x`, and an event
    with no row is valid if any term reads a field of the value.

    Raises `ConfigError` for terms too large to compile.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        framed: Schemas | None = None,
        *,
        allow_tombstones: bool = True,
        objects_only: bool = False,
        explain: bool = True,
        redact: bool = False,
        nesting_limit: int = DEFAULT_NESTING_LIMIT,
        decoding: DecodingConfig = DEFAULT_DECODING,
    ) -> None:
        program = compile_terms(terms)
        self._run = program.run
        self.terms = terms
        self._columns = program.columns
        self._readers = [
            ColumnReader(part, projection, framed, nesting_limit, decoding)
            for part, projection in program.columns
        ]
        self._objects = [
            position
            for position, (part, projection) in enumerate(program.columns)
            if objects_only and part == "value" and projection and projection.fields
        ]
        self._explainers = [Explainer(term, redact=redact) for term in terms] if explain else []
        self._probes = probes_in(terms)
        self._has_checks = any(term.check for term in terms)
        self._advisory = [term.advisory for term in terms]
        self._passes_tombstones = allow_tombstones and any(
            isinstance(node, FieldRef | Payload) and node.part == "value"
            for term in terms
            for node in inputs(term.condition)
        )

    def judge(self, batch: Batch) -> Verdict | Awaitable[Verdict]:
        """Returns an awaitable only to fetch a schema, or to catch up with a table."""
        columns: list[Column] = []
        for reader in self._readers:
            column = reader.read(batch.records, batch.request_state, batch.topic)
            if not isinstance(column, Column):
                return self._judge_later(batch, columns, column)
            columns.append(column)
        verdict = self._verdict(batch, columns)
        if self._probes and (behind := self._lookups_behind(batch)):
            return self._judge_caught_up(batch, columns, verdict, behind)
        return verdict

    async def absent_fields(self, batch: Batch) -> list[str]:
        """See `Plugin.absent_fields`."""
        values = {}
        for reader, (part, projection) in zip(self._readers, self._columns, strict=True):
            if projection:
                column = reader.read(batch.records, batch.request_state, batch.topic)
                column = column if isinstance(column, Column) else await column
                values[part] = Values(column.shapes, projection)

        def is_absent(node: Input) -> bool:
            if isinstance(node, Header):
                return not any(node.name in dict(record.headers) for record in batch.records)
            if isinstance(node, FieldRef):
                return not values[node.part].at(node.path).any_present()
            return False

        read = dict.fromkeys(node for term in self.terms for node in inputs(term.condition))
        return [input_name(node) for node in read if is_absent(node)]

    async def _judge_later(
        self, batch: Batch, columns: list[Column], pending: Awaitable[Column]
    ) -> Verdict:
        columns.append(await pending)
        for reader in self._readers[len(columns) :]:
            column = reader.read(batch.records, batch.request_state, batch.topic)
            columns.append(column if isinstance(column, Column) else await column)
        verdict = self._verdict(batch, columns)
        return await self._judge_caught_up(batch, columns, verdict, self._lookups_behind(batch))

    async def _judge_caught_up(
        self, batch: Batch, columns: Sequence[Column], verdict: Verdict, behind: Sequence[Lookup]
    ) -> Verdict:
        """A row that is found this time can lead a term on to a miss in another table."""
        while behind:
            for lookup in behind:
                await lookup.catch_up(batch)
            verdict, behind = self._verdict(batch, columns), self._lookups_behind(batch)
        return verdict

    def _lookups_behind(self, batch: Batch) -> list[Lookup]:
        """Those whose misses in the latest verdict aren't final. Ask before any other is made."""
        missed = (probe.lookup for probe in self._probes if probe.take_miss())
        return [lookup for lookup in missed if not lookup.is_current(batch)]

    def _verdict(self, batch: Batch, columns: Sequence[Column]) -> Verdict:
        for position in self._objects:
            _require_objects(columns[position])
        shapes, all_read = [], True
        for column in columns:
            shapes.append(column.shapes)
            if column.undecodable or column.unavailable:
                all_read = False
        failures = self._run(batch, *shapes)
        if all_read and not failures:
            return Verdict()
        failed: dict[int, list[TermFailure]] = {}
        for failure in failures:
            failed.setdefault(failure[0], []).append(failure)
        violation = partial(self._violation, batch, failed)
        return verdict_of(batch, self._readers, columns, failed, violation, self._passes_tombstones)

    def _violation(
        self, batch: Batch, failed: dict[int, list[TermFailure]], index: int
    ) -> Violation:
        record, failures = batch.records[index], failed[index]
        reasons, severity = [], _ADVISORY
        for _, term, values, failed_elements in failures:
            if self._explainers:
                reasons.append(self._explainers[term].explain(record, values, failed_elements))
            if not self._advisory[term]:
                severity = _NORMAL
        if self._has_checks and reasons:
            reasons = by_check([self.terms[failure[1]] for failure in failures], reasons)
        return Violation(index, reasons, severity)


def _require_objects(column: Column) -> None:
    if all(column.shapes):
        return
    excused = {*column.nulls, *column.undecodable, *column.unavailable}
    for index, shape in enumerate(column.shapes):
        if shape is None and index not in excused:
            column.undecodable[index] = Undecodable("is not an object")
