"""From a Trino query over `sdf.information_schema` to one that DuckDB runs."""

from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError

from dqgate.catalog.checks.information_schema import SCHEMA
from dqgate.catalog.lineage.values import Unresolved, suggestion

STORED_AS = "sdf_information_schema"
"""DuckDB keeps the name `information_schema` for itself."""

PRELUDE = f"""
    CREATE SCHEMA {STORED_AS};
    CREATE MACRO contains_array_varchar(items, part) AS
        len(list_filter(items, lambda item: contains(item, part))) > 0;
    CREATE MACRO any_of(flags) AS true IN (SELECT unnest(flags));
    CREATE MACRO all_of(flags) AS false NOT IN (SELECT unnest(flags));
    CREATE MACRO none_of(flags) AS NOT any_of(flags);
    SET integer_division = true;
"""
"""What a translated query relies on."""

# A macro can't take a lambda, so these get the list of its results.
_MATCHES = {"any_match": "any_of", "all_match": "all_of", "none_match": "none_of"}


def translate(tree: exp.Expr) -> str:
    """Raises `Unresolved` if the query reads anything but the information schema."""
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
            node.set("db", exp.to_identifier(STORED_AS))
    # Innermost first, since replacing a call moves its arguments.
    for call in reversed(list(tree.find_all(exp.Anonymous, exp.ArraySize))):
        call.replace(_equivalent(call))
    try:
        return tree.sql("duckdb", unsupported_level=ErrorLevel.RAISE, comments=False)
    except (SqlglotError, RecursionError) as error:
        raise Unresolved(f"this Trino SQL has no equivalent in DuckDB: {error}") from None


def _in_information_schema(node: exp.Expr) -> bool:
    names = node.text("catalog").casefold() or "sdf", node.text("db").casefold()
    return names == ("sdf", "information_schema")


def _equivalent(call: exp.Expr) -> exp.Expr:
    """For the Trino functions that sqlglot leaves untranslated, or takes for another."""
    if isinstance(call, exp.ArraySize):
        of_map = isinstance(call.this, exp.Column) and call.this.name.casefold() == "meta"
        return exp.Anonymous(this="cardinality", expressions=[call.this]) if of_map else call
    if macro := _MATCHES.get(call.name.casefold()):
        results = exp.Anonymous(this="list_transform", expressions=call.expressions)
        return exp.Anonymous(this=macro, expressions=[results])
    return call
