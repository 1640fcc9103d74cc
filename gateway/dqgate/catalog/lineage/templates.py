"""Jinja in SQL files, rendered in a sandbox. Only the query's shape matters, so dates are fixed."""

import os
from collections.abc import Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from dqgate.catalog.lineage.values import Unresolved
from dqgate.catalog.model import Pipeline, Sql

_MOMENTS = {
    "date": "2000-01-01",
    "date_nodash": "20000101",
    "datetime": "2000-01-01T00:00:00",
    "timestamp": "2000-01-01T00:00:00.000000Z",
}
_RUN = {
    f"{which}_{form}": text
    for which in ("start", "end", "execution")
    for form, text in _MOMENTS.items()
}
_UNITS = ("years", "months", "days", "hours", "minutes", "seconds", "milliseconds")
_DATE_FILTERS = (
    *(f"add_{unit}" for unit in _UNITS),
    *(f"truncate_{unit[:-1]}" for unit in _UNITS),
    *("date_add", "date_format"),
)


class Templates:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def render(self, sql: Sql, this: str) -> Sequence[str]:
        """The SQL of a first run and, if it differs, of a later one. Both fill the table."""
        if not sql.templated or not any(mark in sql.text for mark in ("{{", "{%", "{#")):
            return [sql.text]
        try:
            template = self._environment.from_string(sql.text)
            texts = [template.render(_run(this, later)) for later in (False, True)]
        except Unresolved:
            raise
        except TemplateSyntaxError as error:
            raise Unresolved(f"can't read the template: {error.message}", error.lineno) from None
        except Exception as error:
            # A template is a program, and can fail as any can.
            raise Unresolved(f"can't render the template: {error}") from None
        return list(dict.fromkeys(texts))

    @cached_property
    def _environment(self) -> ImmutableSandboxedEnvironment:
        environment = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
        environment.filters |= dict.fromkeys(_DATE_FILTERS, lambda value, *_: value)
        variables = {
            name: schema["default"]
            for name, schema in self._pipeline.variables.items()
            if isinstance(schema, dict) and "default" in schema
        }
        names = environment.globals
        names |= _RUN | {"pipeline": self._pipeline.name, "run_id": "run", "schema_prefix": ""}
        names |= variables | {"var": variables, "env_var": _env_var}
        macros: dict[str, Any] = {}
        for file in self._pipeline.macros:
            try:
                macros |= vars(environment.from_string(file.text).module)
            except Exception as error:
                raise Unresolved(f"can't load the macros in {file.location}: {error}") from None
        public = {name: macro for name, macro in macros.items() if not name.startswith("_")}
        names |= public | {self._pipeline.name: SimpleNamespace(**public)}
        return environment


def _run(this: str, later: bool) -> dict[str, Any]:
    return {
        "this": this,
        "full_refresh": not later,
        "builtin": {"is_incremental_mode": later, "is_snapshot_mode": later},
    }


def _env_var(name: str, default: str | None = None) -> str:
    if (value := os.environ.get(name, default)) is None:
        raise Unresolved(f"the environment variable {name} is not set")
    return value
