"""Contracts on disk, and records judged by them with no gateway."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent, indent
from typing import Any

from dqgate.plugin import Batch, Context, Severity
from dqgate.rules.ruleset import Rule
from dqgate_plugins.contract import ContractConfig, ContractPlugin
from tests.support.catalogs import write
from tests.support.judging import judge
from tests.support.statements import packed

CONTRACT = "dqgate.ContractPlugin"
RENAMING = 'parameters: {enforce_schema: "true"}'


def asset(columns: str, rest: str = "", name: str = "t") -> str:
    """`columns` is a YAML list, or the inside of one column's braces."""
    columns = dedent(columns).strip()
    listed = columns if columns.startswith("-") else f"- {{{columns}}}"
    return f"name: {name}\ntype: kafka.topic\ncolumns:\n{indent(listed, '  ')}\n{dedent(rest)}\n"


def project(root: Path, *assets: str) -> Path:
    files = {f"assets/a{number}.asset.yml": text for number, text in enumerate(assets)}
    return write(root, {"pipeline.yml": "name: p\n", **files})


def load(root: Path, *assets: str, warnings: list[str] | None = None, **config) -> ContractPlugin:
    context = Context("rule", ([] if warnings is None else warnings).append, root.joinpath)
    project(root, *assets)
    return ContractPlugin(ContractConfig.model_validate({"path": ".", **config}), context)


@dataclass(frozen=True)
class RecordResult:
    """What became of one record."""

    value: bytes | None
    """As it would be forwarded."""
    rewritten: bool
    reasons: list[str]
    conditions: list[str]
    severity: Severity | None
    key: bytes | None
    headers: list[tuple[str, bytes | None]]

    @property
    def json(self) -> Any:
        return json.loads(self.value)


async def results_of(plugin: ContractPlugin, *values: Any, topic: str = "t") -> list[RecordResult]:
    """Reasons are as the chain shows them; severities as the plugin gave them."""
    records = packed(*values)
    judgement = await judge([Rule("rule", CONTRACT, plugin, 0, None)], topic, 0, records)
    verdict = plugin.judge(Batch(topic, 0, records, range(len(records))))
    verdict = await verdict if asyncio.iscoroutine(verdict) else verdict
    first, retry = (
        {index: (r.key, r.value, r.headers, r.timestamp) for index, r in each.rewrites.items()}
        for each in (judgement, verdict)
    )
    assert first == retry, "a retry differs"
    reasons = {finding.index: finding.reasons for finding in judgement.findings}
    severities = {violation.index: violation.severity for violation in verdict.violations}
    return [
        RecordResult(
            verdict.rewrites.get(index, sent).value,
            index in verdict.rewrites,
            list(map(str, reasons.get(index, ()))),
            [reason.condition for reason in reasons.get(index, ())],
            severities.get(index),
            verdict.rewrites.get(index, sent).key,
            list(verdict.rewrites.get(index, sent).headers),
        )
        for index, sent in enumerate(records)
    ]


def result_of(plugin: ContractPlugin, value: Any) -> RecordResult:
    return asyncio.run(results_of(plugin, value))[0]


def odcs(
    properties: str, of_object: str = "", of_contract: str = "", version: str = "v3.1.0"
) -> str:
    """An ODCS contract for the topic `t`. `properties` is as `asset`'s columns."""
    properties = dedent(properties).strip()
    listed = properties if properties.startswith("-") else f"- {{{properties}}}"
    return (
        f"apiVersion: {version}\nkind: DataContract\nid: c\nversion: 1.0.0\nstatus: active\n"
        f"schema:\n- name: t\n  physicalType: topic\n  properties:\n{indent(listed, '  ')}\n"
        f"{indent(dedent(of_object), '  ')}\n{dedent(of_contract)}\n"
    )


def load_odcs(root: Path, text: str, warnings: list[str] | None = None) -> ContractPlugin:
    context = Context("rule", ([] if warnings is None else warnings).append, root.joinpath)
    (root / "t.odcs.yaml").write_text(text, encoding="utf-8")
    return ContractPlugin(ContractConfig.model_validate({"path": "t.odcs.yaml"}), context)
