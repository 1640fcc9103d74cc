"""Runs named checks over a batch, decoding only the fields that they name."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, cast

from dqgate.cel.cost import BUDGET
from dqgate.cel.library import cel
from dqgate.cel.program import TOO_COSTLY, Inputs, Program, Result
from dqgate.cel.syntax import FieldPath
from dqgate.cel.values import (
    MISSING,
    Ambiguous,
    pruned,
    row_reader,
    size_of,
    timestamp,
    to_cel,
    value_at,
)
from dqgate.formats.framed import Schemas
from dqgate.formats.options import DecodingConfig
from dqgate.formats.projection import Projection
from dqgate.formats.reading import Column, ColumnReader, Part
from dqgate.formats.verdicts import verdict_of
from dqgate.plugin import Batch, ConfigError, Reason, Record, Verdict, Violation
from dqgate.steps import Steps, result_of, run

_WHOLE = Projection(connect_types=True)
_PREFIXES = {"value": (), "key": ("record.key",), "headers": ("record.header",)}


def compile_check(text: str, decoding: DecodingConfig) -> Program:
    """Raises `ConfigError`."""
    event = ["event"] if decoding.row_path else []
    program = Program(text, ["value", "key", "headers", "now", *event])
    if program.result_type not in ("bool", "dyn"):
        raise ConfigError(f"a check must give true or false, but this gives {program.result_type}")
    return program


class _PartReader:
    """Reads the keys or the values, as far as the checks name them."""

    def __init__(
        self,
        part: Part,
        paths: Sequence[FieldPath],
        open_reader: Callable[[Part, Projection | None], ColumnReader],
    ) -> None:
        self.part = part
        self._projection = replace(Projection.of(paths), connect_types=True)
        # Most keys are plain text, so one is read as JSON only if a check names a field of it.
        is_text = part == "key" and not any(paths)
        self.reader = open_reader(part, None if is_text else self._projection)
        self._whole_reader = self.reader if self._projection.whole else open_reader(part, _WHOLE)
        self._convert = row_reader(self._projection)

    def read(self, batch: Batch) -> Steps[tuple[Column, list[Any]]]:
        """Returns the column, and each record's converted value."""
        column = yield from _column(self.reader, batch, batch.records)
        values, unclear = [], []
        for index, shape in enumerate(column.shapes):
            try:
                values.append(self._convert(shape))
            except Ambiguous:
                values.append(None)
                unclear.append(index)
        if not unclear:
            return column, values
        # CEL tells a null from a missing field, which only the whole value shows.
        settled = {*column.nulls, *column.undecodable, *column.unavailable, *column.rowless}
        unclear = [index for index in unclear if index not in settled]
        if unclear:
            records = [batch.records[index] for index in unclear]
            whole = yield from _column(self._whole_reader, batch, records)
            for index, value in zip(unclear, whole.shapes, strict=True):
                values[index] = to_cel(pruned(value, self._projection))
            column.undecodable.update({unclear[i]: e for i, e in whole.undecodable.items()})
            column.unavailable.update({unclear[i]: e for i, e in whole.unavailable.items()})
        return column, values


class Evaluator:
    """A record is valid when every check gives true. Raises `ConfigError`.

    The options mean what they do for `dqgate.sql.evaluator`.
    """

    def __init__(
        self,
        checks: Mapping[str, Program],
        framed: Schemas | None,
        *,
        allow_tombstones: bool,
        redact: bool,
        nesting_limit: int,
        decoding: DecodingConfig,
    ) -> None:
        def open_reader(part: Part, projection: Projection | None) -> ColumnReader:
            return ColumnReader(part, projection, framed, nesting_limit, decoding)

        self._checks = list(checks.items())
        self._redact = redact
        self._row_path = decoding.row_path
        self._paths = list(dict.fromkeys(path for c in checks.values() for path in c.paths))
        places = [self._place(path) for path in self._paths]
        self._variables = {path[0] for path in self._paths}
        parts: tuple[Part, ...] = ("value", "key")
        self._parts = [
            _PartReader(part, paths, open_reader)
            for part in parts
            if (paths := [place[1:] for place in places if place[0] == part])
        ]
        self._passes_tombstones = allow_tombstones and any(p.part == "value" for p in self._parts)

    def judge(self, batch: Batch) -> Verdict | Awaitable[Verdict]:
        """Returns an awaitable only to fetch a schema."""
        return result_of(self._judge(batch))

    async def absent_fields(self, batch: Batch) -> list[str]:
        """See `Plugin.absent_fields`."""
        _, inputs = await run(self._read(batch))
        return [
            self._field_name(path)
            for path in self._paths
            if path[1:] and path[0] != "now"
            if all(value_at(data, path) in (None, MISSING) for data in inputs)
        ]

    def _place(self, path: FieldPath) -> FieldPath:
        """The path from the record's part. Under Debezium's envelope, `value` is the row."""
        if path[0] == "value":
            return ("value", *self._row_path, *path[1:])
        return ("value", *path[1:]) if path[0] == "event" else path

    def _read(self, batch: Batch) -> Steps[tuple[list[Column], list[dict[str, Any]]]]:
        """Returns the columns, and each record's variables."""
        shared = {}
        if "now" in self._variables:
            shared["now"] = timestamp(batch.now or datetime.now(UTC))
        columns, inputs = [], [shared.copy() for _ in batch.offsets]
        for reader in self._parts:
            column, values = yield from reader.read(batch)
            columns.append(column)
            for data, value in zip(inputs, values, strict=True):
                data[reader.part] = value
        if "headers" in self._variables:
            for data, record in zip(inputs, batch.records, strict=True):
                data["headers"] = to_cel(_headers(record))
        if self._row_path:
            for data in inputs:
                event = data["event"] = data.get("value")
                data["value"] = event.get("after") if isinstance(event, dict) else None
        return columns, inputs

    def _judge(self, batch: Batch) -> Steps[Verdict]:
        columns, inputs = yield from self._read(batch)
        failed: dict[int, list[tuple[str, Program, Result]]] = {}
        for name, program in self._checks:
            evaluate = program.evaluate if program.is_linear else _bounded(program)
            # An arena keeps all that its evaluations made, so only cheap ones share one.
            arena = cel.Arena() if program.is_linear else None
            for index, data in enumerate(inputs):
                if (result := evaluate(data, arena)) is not True:
                    failed.setdefault(index, []).append((name, program, result))

        def violation(index: int) -> Violation:
            reasons = [self._reason(*each, inputs[index]) for each in failed[index]]
            return Violation(index, reasons)

        readers = [each.reader for each in self._parts]
        return verdict_of(batch, readers, columns, failed, violation, self._passes_tombstones)

    def _reason(self, name: str, program: Program, result: Result, data: Inputs) -> Reason:
        facts, quotes = {}, []
        for path in program.paths:
            if path[0] != "now":
                quotes.append(field := self._field_name(path))
                facts[field or "record.value"] = value_at(data, path)
        return Reason(name, program.explain(result, facts, redact=self._redact), tuple(quotes))

    def _field_name(self, path: FieldPath) -> str:
        """The path as masks and the reasons of SQL rules write it."""
        part, *steps = self._place(path)
        return ".".join([*_PREFIXES[part], *steps])


def _bounded(program: Program) -> Callable[[Inputs, Any], Result]:
    def evaluate(data: Inputs, arena: Any) -> Result:
        is_affordable = program.work(data, size_of(data).weight) <= BUDGET
        return program.evaluate(data, arena) if is_affordable else TOO_COSTLY

    return evaluate


def _column(reader: ColumnReader, batch: Batch, records: Sequence[Record]) -> Steps[Column]:
    column = reader.read(records, batch.request_state, batch.topic)
    return column if isinstance(column, Column) else cast(Column, (yield column))


def _headers(record: Record) -> dict[str, str | bytes | None]:
    """The last header of each name. A value that isn't UTF-8 stays bytes."""
    headers: dict[str, str | bytes | None] = {}
    for name, value in record.headers:
        try:
            headers[name] = None if value is None else value.decode()
        except UnicodeDecodeError:
            headers[name] = value
    return headers
