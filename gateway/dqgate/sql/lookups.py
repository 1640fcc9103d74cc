"""`x IN (SELECT column FROM table WHERE ...)`: the subquery runs once for each row of the table.

The gateway keeps its results as a `Lookup` of texts, so judging a record is one probe of a set.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

from pydantic import model_validator

from dqgate.config.problems import suggest
from dqgate.formats.connect import operand_of
from dqgate.formats.framed import Schemas
from dqgate.formats.options import DecodingConfig
from dqgate.formats.reading import Column, ColumnReader
from dqgate.plugin import (
    Batch,
    ConfigError,
    Decoded,
    Lookup,
    Plugin,
    TableSource,
)
from dqgate.sql.budget import TOO_LARGE
from dqgate.sql.compiler import OVER_BUDGET, compile_terms
from dqgate.sql.expression import (
    And,
    Call,
    Case,
    Constant,
    Expression,
    FieldRef,
    Header,
    IsNull,
    Labelled,
    Metadata,
    Not,
    ScalarFunction,
    Term,
    inputs,
    walk,
)
from dqgate.sql.values import Truth, text_form

_OF_ROW = (Metadata("timestamp"), Metadata("partition"))


class TableConfig(DecodingConfig, TableSource):
    """An entry of `tables`. A topic's registry is the rule's, unless it names another."""

    @model_validator(mode="after")
    def _refuse_keys_without_effect(self) -> Self:
        if self.file and self.model_fields_set != {"file"}:
            raise ValueError("a table in a file takes no other key")
        if self.on_registry_error == "pass":
            raise ValueError("a table's rows are never skipped; remove onRegistryError")
        return self


@dataclass(slots=True, eq=False)
class Probe:
    """A lookup, and whether it has missed since the last `take_miss`."""

    lookup: Lookup
    missed: bool = False

    def finds(self, text: str | None) -> Truth:
        if text is None:
            return None
        found = text in self.lookup
        self.missed |= not found
        return found

    def take_miss(self) -> bool:
        missed, self.missed = self.missed, False
        return missed


def _text_of(*values: Any) -> str | None:
    """Equal values have one text, which for a number is its shortest: 7.50 gives `7.5`."""
    if len(values) > 1:
        texts = list(map(_text_of, values))
        return None if None in texts else ascii(texts)
    value = operand_of(values[0])
    if type(value) is bytes:
        return value.decode(errors="surrogateescape")
    text = text_form(value)
    if text and type(value) in (Decimal, float):
        return "0" if not value else text.rstrip("0").rstrip(".") if _has_fraction(text) else text
    return text


def _has_fraction(number: str) -> bool:
    return "." in number and "E" not in number


_TEXT = ScalarFunction("text", _text_of, {str: "{0}"})
_ROW_TEXT = ScalarFunction("text", _text_of)
_FINDS = ScalarFunction("IN", Probe.finds, is_condition=True)


def _as_text(values: Sequence[Expression]) -> Call:
    return Call(_ROW_TEXT if values[1:] else _TEXT, tuple(values))


def is_in(operands: Sequence[Expression], probe: Probe) -> Expression:
    """It is NULL if an operand is, or is an array or an object."""
    return Call(_FINDS, (Constant(probe), _as_text(operands)))


def probes_in(terms: Sequence[Term]) -> list[Probe]:
    nodes = (node for term in terms for node in walk(term.condition))
    constants = (node.value for node in nodes if isinstance(node, Constant))
    return list(dict.fromkeys(each for each in constants if isinstance(each, Probe)))


class Tables:
    """A rule's tables, by name. The methods raise `ConfigError`."""

    def __init__(
        self, plugin: Plugin[Any], configs: Mapping[str, TableConfig], decoding: DecodingConfig
    ) -> None:
        self.unused = dict.fromkeys(configs)
        self._plugin = plugin
        self._configs = configs
        self._decoding = decoding
        self._probes: dict[Hashable, Probe] = {}
        self._schemas: list[Schemas] = []

    def named(self, name: str) -> TableConfig:
        if name not in self._configs:
            declare = f"declare it, as in `tables: {{{name}: {{topic: {name}}}}}`"
            hint = suggest(name, self._configs) if self._configs else declare
            raise ConfigError(f"there is no table {name!r}; {hint}")
        self.unused.pop(name, None)
        return self._configs[name]

    def open(
        self,
        written: Hashable,
        table: TableConfig,
        selected: Sequence[Expression],
        where: Sequence[Expression] = (),
    ) -> Probe:
        """The probe of a subquery. Those that are `written` alike share one."""
        if written in self._probes:
            return self._probes[written]
        blocks = self._plugin.config.action.blocks
        if table.topic and blocks and self._decoding.on_registry_error == "pass":
            raise ConfigError(
                f'onRegistryError: "pass" would also let records in while {table.topic} can\'t be '
                "read; put the lookup in a rule without that key"
            )
        if table.envelope:  # An event with no row, such as a delete, removes its key.
            where = [*where, Not(IsNull(FieldRef(table.row_path)))]
        text = Case(((And((Constant(True), *where)), _as_text(selected)),), Constant(None))
        columns = _columns(text, is_file=table.file is not None)
        context = self._plugin.context
        registry = table.schema_registry_config or self._decoding.schema_registry_config
        schemas = Schemas(registry, context) if registry and table.topic else None
        self._schemas += filter(None, [schemas])
        select = _Subquery(text, table, schemas, context.nesting_limit)
        probe = self._probes[written] = Probe(self._plugin.open_lookup(table, select, columns))
        return probe

    async def close(self) -> None:
        for schemas in self._schemas:
            await schemas.close()


def _columns(text: Expression, *, is_file: bool) -> list[str]:
    """The top-level fields that a subquery reads. It refuses any input that a row doesn't have."""
    columns = []
    for node in inputs(text):
        if isinstance(node, Metadata) and node not in _OF_ROW:
            name = "NOW()" if node.name == "now" else f"record.{node.name}"
            raise ConfigError(f"a subquery runs once for each row, so it can't read {name}")
        if is_file and (isinstance(node, Metadata | Header) or node.part == "key"):
            raise ConfigError("a file's rows have only their columns, and no key or headers")
        if isinstance(node, FieldRef) and node.path:
            columns.append(str(node.path[0]))
    return columns


class _Subquery:
    """Implements `dqgate.plugin.Select`."""

    def __init__(
        self, text: Expression, table: TableConfig, framed: Schemas | None, nesting_limit: int
    ) -> None:
        # A compiled term reports its labelled value wherever it fails, as this does if it has one.
        program = compile_terms([Term("", IsNull(Labelled("", text)))])
        self._run = program.run
        self._readers = [
            ColumnReader(part, projection, framed, nesting_limit, table)
            for part, projection in program.columns
        ]

    async def __call__(self, batch: Batch) -> Decoded:
        shapes, undecodable, unavailable = [], dict[int, str](), dict[int, str]()
        for reader in self._readers:
            column = reader.read(batch.records, batch.request_state, batch.topic)
            column = column if isinstance(column, Column) else await column
            shapes.append(column.shapes)
            undecodable |= {i: f"the {reader.part} {e}" for i, e in column.undecodable.items()}
            unavailable |= {i: str(error) for i, error in column.unavailable.items()}
        texts: list[str | None] = [None] * len(batch.records)
        for index, _, (text,), failed_elements in self._run(batch, *shapes):
            if failed_elements is OVER_BUDGET:
                undecodable[index] = TOO_LARGE
            else:
                texts[index] = text
        return Decoded(texts, undecodable, unavailable)
