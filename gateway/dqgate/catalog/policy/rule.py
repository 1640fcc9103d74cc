"""What a rule is: a function from an asset or a pipeline to its flaws."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from dqgate.catalog.lineage.templates import Templates
from dqgate.catalog.model import Asset, Column, Location, Pipeline, Sql
from dqgate.catalog.policy.expr.values import Value
from dqgate.catalog.policy.findings import Finding, Severity
from dqgate.catalog.policy.structs import pipeline_names
from dqgate.config.files import read_text


@dataclass(frozen=True, slots=True)
class Flaw:
    message: str
    column: Column | None = None
    location: Location | None = None
    """Where that is more exact than the column's, the asset's or the pipeline's."""
    context: tuple[str, ...] = ()
    severity: Severity = Severity.VIOLATION

    def finding(self, rule_id: str, pipeline: Pipeline, asset: Asset | None = None) -> Finding:
        return Finding(
            self.location or (self.column or asset or pipeline).location,
            self.message,
            rule_id,
            self.severity,
            pipeline.location,
            asset.name if asset else "",
            self.column.name if self.column else "",
            self.context,
        )


@dataclass(frozen=True)
class Scope:
    """One pipeline, as all of its rules share it."""

    pipeline: Pipeline
    variables: Mapping[str, object]

    @cached_property
    def names(self) -> Mapping[str, Value]:
        """What a custom rule calls `pipeline` and `var`."""
        return pipeline_names(self.pipeline, self.variables)

    @cached_property
    def templates(self) -> Templates:
        """Renders its SQL with these variables, and the macros in its `macros` folder."""
        files = sorted((self.pipeline.location.path.parent / "macros").glob("*.sql"))
        macros = tuple(Sql(text=read_text(file), location=Location(file)) for file in files)
        variables = {name: {"default": value} for name, value in self.variables.items()}
        pipeline = replace(
            self.pipeline, variables=variables, macros=self.pipeline.macros or macros
        )
        return Templates(pipeline)


@dataclass(frozen=True, slots=True)
class AssetRule:
    judge: Callable[[Asset, Scope], Iterable[Flaw]]


@dataclass(frozen=True, slots=True)
class PipelineRule:
    judge: Callable[[Scope], Iterable[Flaw]]


Rule = AssetRule | PipelineRule
