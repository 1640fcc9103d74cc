"""Runs a topic's rules over one batch, and works out what their actions ask for.

This causes no effect, so `dqgate test` judges with the same code as the wire.
"""

from collections import Counter
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import replace
from inspect import isawaitable
from itertools import filterfalse, groupby
from operator import attrgetter
from time import monotonic
from typing import Any, cast

import msgspec
import structlog

from dqgate.logs import RateLimitedLog
from dqgate.pacing import SLICE_S, next_slice, timed
from dqgate.plugin import (
    Action,
    Batch,
    FieldState,
    Masking,
    Plugin,
    Reason,
    Record,
    Severity,
    Unavailable,
    Verdict,
    Violation,
)
from dqgate.produce.marks import mark
from dqgate.produce.verdict_check import BadVerdict, checked
from dqgate.protocol.records import Records
from dqgate.quoting import cut
from dqgate.rules.ruleset import Rule
from dqgate.steps import Steps

_FIRST_PART_BYTES = 6 << 10
_PART_BYTES = 32 << 10
"""A rule's pace says nothing of the records to come, so these bound what a surprise can cost.

A slow pattern takes microseconds a byte. The first part shows whether this batch is a slow one.
"""
_DETAIL_CHARACTERS = 300
_REASON_CHARACTERS = 1000
_WITHHELD = "the value is masked"
_UNEXPLAINED = (Reason("the rule accepts the record", "its plugin gave no reason", ()),)
_BLOCKED, _DROPPED = Action.BLOCK_WHOLE_BATCH, Action.BLOCK_ONLY_INVALID_RECORDS
_JUDGE_EACH = Verdict()
"""Stands for a plugin's exception on several records, of which some are to be violations."""

_limited_log = RateLimitedLog(structlog.get_logger())


class Finding(msgspec.Struct, frozen=True):
    """One record's violation of one rule."""

    rule: Rule
    index: int
    """In the batch as it was sent."""
    reasons: tuple[Reason, ...]
    action: Action
    """What is really done with the record, which a violation's severity can change."""

    def explain(self) -> str:
        """Past the limit, the last reasons lose their details before any condition is cut."""
        parts = list(map(str, self.reasons))
        if (excess := len(whole := "; ".join(parts)) - _REASON_CHARACTERS) <= 0:
            return whole
        for index in reversed(range(1, len(parts))):
            if excess > 0:
                excess -= len(parts[index]) - len(self.reasons[index].condition)
                parts[index] = self.reasons[index].condition
        text = "; ".join(parts)
        return text if len(text) <= _REASON_CHARACTERS else text[:_REASON_CHARACTERS] + "..."


class RuleCount(msgspec.Struct):
    """What one rule made of a batch. It is added up part by part, so that reporting it is quick."""

    rule: Rule
    seen: int
    unjudged: int = 0
    """How many records an outage left unjudged."""
    fault: str = ""
    invalid: int = 0
    blocks: bool = False
    """Whether any of its findings blocks a record."""
    conditions: Counter[str] | None = None
    """How many records failed each condition."""
    field_counts: tuple[Mapping[tuple[str, FieldState], int], ...] = ()
    """Those of each part's verdict."""


class BatchResult(msgspec.Struct):
    """What the rules made of a batch. Every index is into `records`, the batch as it was sent."""

    records: Sequence[Record]
    counts: list[RuleCount] = msgspec.field(default_factory=list)
    findings: list[Finding] = msgspec.field(default_factory=list)
    rewrites: dict[int, Record] = msgspec.field(default_factory=dict)
    marks: dict[int, bytes] = msgspec.field(default_factory=dict)
    """The value of each marked record's header."""
    dropped: set[int] = msgspec.field(default_factory=set)
    rejected: bool = False
    """Whether the whole batch is refused."""

    def final_action(self, finding: Finding) -> Action:
        """What becomes of the finding's record, once every rule has run."""
        if self.rejected:
            return _BLOCKED
        return _DROPPED if finding.index in self.dropped else finding.action


def run_rules(rules: Sequence[Rule], batch: Batch, each_alone: bool = False) -> Steps[BatchResult]:
    """Run the rules in order, each over the records that the earlier ones left.

    With `each_alone`, a record's verdict doesn't depend on its neighbours: a rejected batch
    still shows its other records to the later rules.

    Raises `Unavailable` if a rule can't judge and may not pass what it hasn't judged.
    """
    result, total, spent = BatchResult(batch.records), len(batch.offsets), 0.0
    parts: dict[tuple[int, int], Batch] = {}
    for rule in rules:
        result.counts.append(RuleCount(rule, total - len(result.dropped)))
        if total == 1 and not result.rewrites:  # One record can't be split, so it isn't timed.
            verdict = _ask(rule, batch)
            if not isinstance(verdict, Verdict):
                verdict = cast(Verdict, (yield verdict))
            if verdict.violations or verdict.rewrites or verdict.unjudged or verdict.field_counts:
                _apply(result, rules, batch, verdict)
        else:
            spent = yield from _judge_in_parts(result, rules, batch, parts, spent)
        if result.dropped:
            if len(result.dropped) == total:
                result.rejected |= any(
                    _rejects_all_invalid(c.rule) for c in result.counts if c.blocks
                )
                break
            if result.rejected and not each_alone:
                break
    return result


def _judge_in_parts(
    result: BatchResult,
    rules: Sequence[Rule],
    batch: Batch,
    parts: dict[tuple[int, int], Batch],
    spent: float,
) -> Steps[float]:
    """Run the latest rule of `result`. Takes and returns the seconds used of the time slice.

    `parts` keeps the unchanged parts of the batch for the next rules.
    """
    rule, records, total = result.counts[-1].rule, batch.records, len(batch.offsets)
    changed = bool(result.dropped or result.rewrites)
    start = alone_until = 0
    while start < total:
        if spent > SLICE_S:
            yield next_slice()
            spent = 0.0
        began = monotonic()
        most = 1 if start < alone_until else rule.pace.records
        if isinstance(records, Records):
            stop = records.end_of_part(start, most, _PART_BYTES if start else _FIRST_PART_BYTES)
        else:
            stop = min(start + most, total)
        if changed:
            part = _part(batch, start, stop, result)
        else:
            part = parts.get((start, stop)) or _part(batch, start, stop, None)
            if stop - start > 1:
                parts[start, stop] = part
        verdict = _ask(rule, part) if part.offsets else Verdict()
        if not isinstance(verdict, Verdict):
            seconds = monotonic() - began
            verdict, awaited = cast("tuple[Verdict, float]", (yield timed(verdict)))
            began = monotonic() - seconds - awaited
        if verdict.violations or verdict.rewrites or verdict.unjudged or verdict.field_counts:
            _apply(result, rules, part, verdict)
        seconds = monotonic() - began
        spent += seconds
        if verdict is _JUDGE_EACH:
            alone_until = stop
            continue
        if part.offsets:
            rule.pace.note(len(part.offsets), seconds)
        start = stop
    return spent


def _part(batch: Batch, start: int, stop: int, changes: BatchResult | None) -> Batch:
    """The records from `start` to `stop` of the batch as it was sent, with any changes so far."""
    records = batch.records
    offsets: Sequence[int] = range(start, stop)
    if changes is not None:
        offsets = list(filterfalse(changes.dropped.__contains__, offsets))
    elif len(offsets) == len(batch.offsets):
        return batch
    if changes is not None and changes.rewrites:
        records = [changes.rewrites.get(index) or records[index] for index in offsets]
    elif isinstance(records, Records):
        records = cast("Sequence[Record]", records.part(offsets))
    else:
        records = [records[index] for index in offsets]
    # This is several times quicker than `dataclasses.replace`.
    shared = batch.sender, batch.request_state, batch.now
    return Batch(batch.topic, batch.partition, records, offsets, *shared)


def maskings(rules: Sequence[Rule], topic: str) -> list[Masking]:
    return [masking for rule in rules if (masking := rule.plugin.masking(topic)) is not None]


def _passes_unjudged(rule: Rule, topic: str) -> bool:
    """An unjudged record is unmasked too, so where there are masks no action lets it pass."""
    return rule.plugin.passes_unjudged and rule.plugin.masking(topic) is None


def _ask(rule: Rule, batch: Batch) -> Verdict | Awaitable[Verdict]:
    """The plugin's verdict, or the one that stands for its exception."""
    try:
        if _clears(rule.plugin, batch):
            return Verdict()
        verdict = rule.plugin.judge(batch)
        if isinstance(verdict, Verdict) or not isawaitable(verdict):
            return checked(verdict, len(batch.offsets))
    except Exception as error:
        return _verdict_of_error(rule, batch, error)
    return _await_verdict(rule, batch, verdict)


def _clears(plugin: Plugin[Any], batch: Batch) -> bool:
    try:
        return plugin.clears(batch) is True
    except Exception:  # It is only a shortcut, so `judge` decides.
        return False


async def _await_verdict(rule: Rule, batch: Batch, verdict: Awaitable[Verdict]) -> Verdict:
    try:
        return checked(await verdict, len(batch.offsets))
    except Exception as error:
        return _verdict_of_error(rule, batch, error)


def _verdict_of_error(rule: Rule, batch: Batch, error: Exception) -> Verdict:
    everything = range(len(batch.offsets))
    if isinstance(error, Unavailable):
        return Verdict(unjudged=everything, fault=str(error))
    if isinstance(error, BadVerdict):
        fault = f"rule {rule.name} gave a bad verdict: {error}"
        detail = f"it gave a bad verdict: {error}"
    else:  # The exception's message could quote a record.
        fault = f"rule {rule.name} failed with {type(error).__name__}"
        detail = f"it raised {type(error).__name__}"
    _limited_log.error(
        "plugin failed", rule=rule.name, topic=batch.topic, cause=fault, exc_info=error
    )
    if rule.plugin.config.on_plugin_error == "retry":
        return Verdict(unjudged=everything, fault=fault)
    if len(everything) > 1:
        return _JUDGE_EACH
    reason = Reason("the plugin can judge the record", detail, ())
    severity = Severity.NORMAL if _passes_unjudged(rule, batch.topic) else Severity.WITHHOLD
    return Verdict([Violation(0, [reason], severity)])


def _apply(result: BatchResult, rules: Sequence[Rule], part: Batch, verdict: Verdict) -> None:
    """Add the verdict of the latest rule of `result` on these records."""
    count, offsets = result.counts[-1], part.offsets
    rule = count.rule
    if verdict.unjudged:
        if not _passes_unjudged(rule, part.topic):
            raise Unavailable(verdict.fault or f"rule {rule.name} can't judge just now")
        count.unjudged += len(verdict.unjudged)
        count.fault = count.fault or verdict.fault
    if verdict.field_counts:
        count.field_counts += (verdict.field_counts,)
    for position, record in verdict.rewrites.items():
        result.rewrites[offsets[position]] = record
    if not verdict.violations:
        return
    count.invalid += len(verdict.violations)
    conditions = count.conditions = count.conditions or Counter()
    masks = maskings(rules, part.topic)
    for severity, violations in groupby(verdict.violations, attrgetter("severity")):
        action = _action(rule, severity)
        found = [
            Finding(rule, offsets[each.index], _presentable(each.reasons, masks), action)
            for each in violations
        ]
        result.findings += found
        conditions.update([reason.condition for finding in found for reason in finding.reasons])
        if action.blocks:
            count.blocks = True
            result.dropped.update([finding.index for finding in found])
            result.rejected |= action is Action.BLOCK_WHOLE_BATCH
        elif action is Action.MARK:
            for finding in found:
                _mark(result, finding)


def _rejects_all_invalid(rule: Rule) -> bool:
    config = rule.plugin.config
    default = "acknowledge" if config.dead_letter_topic else "reject"
    return (config.when_all_invalid or default) == "reject"


def _action(rule: Rule, severity: Severity) -> Action:
    config = rule.plugin.config
    if severity is Severity.ADVISORY and config.action.blocks:
        return Action.AUDIT_LOG_ONLY
    if severity is Severity.WITHHOLD and not config.action.blocks:
        # This action never loses a record, so without a dead letter the producer must be told.
        if config.dead_letter_topic:
            return Action.BLOCK_ONLY_INVALID_RECORDS
        return Action.BLOCK_WHOLE_BATCH
    return config.action


def _presentable(reasons: Sequence[Reason], masks: Sequence[Masking]) -> tuple[Reason, ...]:
    shown = []
    for reason in reasons or _UNEXPLAINED:
        if masks and reason.detail and _may_reveal(reason, masks):
            reason = Reason(reason.condition, _WITHHELD, ())
        elif len(reason.detail) > _DETAIL_CHARACTERS:
            reason = replace(reason, detail=cut(reason.detail, _DETAIL_CHARACTERS))
        shown.append(reason)
    return tuple(shown)


def _may_reveal(reason: Reason, masks: Sequence[Masking]) -> bool:
    return reason.quotes is None or any(m.hides(path) for m in masks for path in reason.quotes)


def _mark(result: BatchResult, finding: Finding) -> None:
    index, conditions = finding.index, [reason.condition for reason in finding.reasons]
    rewritten = result.rewrites.get(index)
    source = (result.records, index) if rewritten is None else ((rewritten,), 0)
    name = finding.rule.plugin.mark_name or finding.rule.name
    marked = mark(*source, result.marks.get(index), name, conditions)
    result.rewrites[index], result.marks[index] = marked, marked.marks
