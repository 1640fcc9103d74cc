"""Runs Trino queries over the information schema, in a DuckDB that can reach nothing else."""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError

from dqgate.catalog.checks.information_schema import SCHEMA, Row, rows_of
from dqgate.catalog.checks.vacuity import never_true
from dqgate.catalog.lineage.graph import Graph
from dqgate.catalog.lineage.parsing import parse
from dqgate.catalog.lineage.templates import Templates
from dqgate.catalog.lineage.values import Unresolved, suggestion
from dqgate.catalog.model import Location, Notice, Project, Query

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SECONDS = 60.0
MAX_ROWS = 1_000_000

_STORED_AS = "sdf_information_schema"
"""DuckDB keeps the name `information_schema` for itself."""
_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "memory_limit": "1GB",
    # One thread gives a query without ORDER BY the same order each time.
    "threads": 1,
}
_SETUP = f"""
    CREATE SCHEMA {_STORED_AS};
    CREATE MACRO contains_array_varchar(items, part) AS
        len(list_filter(items, lambda item: contains(item, part))) > 0;
    SET integer_division = true;
    SET lock_configuration = true;
"""


@dataclass(frozen=True, slots=True)
class Result:
    query: Query
    columns: Sequence[str] = ()
    rows: Sequence[Row] = ()
    error: str | None = None
    """Why it couldn't be run, with its file and line."""
    warnings: Sequence[Notice] = ()


def run_queries(
    queries: Sequence[Query], project: Project, graph: Graph, seconds: float = SECONDS
) -> list[Result]:
    import duckdb

    root = project.path if project.path.is_dir() else project.path.parent
    templates = Templates(project.pipelines[0])
    results = []
    with duckdb.connect(config=_CONFIG) as database:
        database.execute(_SETUP)
        _fill(database, rows_of(graph, root))
        for query in queries:
            start = query.sql.location
            try:
                tree = _parse(templates.render(query.sql, query.name)[0])
                warnings = [Notice(start, message) for message in never_true(tree, graph)]
                columns, rows = _execute(database, _translate(tree), seconds)
                results.append(Result(query, columns, rows, warnings=warnings))
            except Unresolved as error:
                location = Location(start.path, start.line + error.line - 1)
                results.append(Result(query, error=f"{location}: {error}"))
    return results


def _fill(database: DuckDBPyConnection, tables: Mapping[str, Sequence[Row]]) -> None:
    """One JSON parameter a table: inserting row by row is far slower."""
    for name, columns in SCHEMA.items():
        records = json.dumps([dict(zip(columns, row, strict=True)) for row in tables[name]])
        database.execute(
            f"CREATE TABLE {_STORED_AS}.{name} AS SELECT record.* "
            f"FROM (SELECT unnest(from_json($records, '{json.dumps([columns])}')) AS record)",
            {"records": records},
        )


def _parse(text: str) -> exp.Expr:
    statements = parse(text, "trino")
    if len(statements) != 1 or not isinstance(statements[0], exp.Query):
        raise Unresolved("a check or a report must be one SELECT")
    return statements[0]


def _translate(tree: exp.Expr) -> str:
    local = {cte.alias.casefold() for cte in tree.find_all(exp.CTE)}
    for table in list(tree.find_all(exp.Table)):
        name = table.name.casefold()
        if not table.db and name in local:
            continue
        if not _in_information_schema(table) or name not in SCHEMA:
            known = [f"sdf.information_schema.{each}" for each in SCHEMA]
            hint = suggestion(name, SCHEMA) if _in_information_schema(table) else ""
            written = ".".join(part.name for part in table.parts) or "a table function"
            cause = hint or f"; there are only {', '.join(known)}"
            raise Unresolved(f"can't read {written}{cause}", table)
    for node in list(tree.find_all(exp.Table, exp.Column)):
        if _in_information_schema(node):
            node.set("catalog", None)
            node.set("db", exp.to_identifier(_STORED_AS))
    try:
        return tree.sql("duckdb", unsupported_level=ErrorLevel.RAISE, comments=False)
    except (SqlglotError, RecursionError) as error:
        raise Unresolved(f"this Trino SQL has no equivalent in DuckDB: {error}") from None


def _in_information_schema(node: exp.Expr) -> bool:
    names = node.text("catalog").casefold() or "sdf", node.text("db").casefold()
    return names == ("sdf", "information_schema")


def _execute(database: DuckDBPyConnection, sql: str, seconds: float) -> tuple[list[str], list[Row]]:
    import duckdb

    timer = threading.Timer(seconds, database.interrupt)
    timer.start()
    try:
        cursor = database.execute(sql)
        columns, rows = [each[0] for each in cursor.description], cursor.fetchmany(MAX_ROWS + 1)
    except duckdb.Error as error:
        if timer.finished.is_set():
            raise Unresolved(f"it was stopped after {seconds:g} seconds") from None
        # What follows a blank line quotes the translated SQL, which the author never wrote.
        cause = " ".join(str(error).partition("\n\n")[0].split())
        raise Unresolved(cause.replace(_STORED_AS, "sdf.information_schema")) from None
    finally:
        timer.cancel()
    if len(rows) > MAX_ROWS:
        raise Unresolved(f"it returns more than {MAX_ROWS:,} rows")
    return columns, rows
