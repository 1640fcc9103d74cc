"""Enforces a contract on a batch. Each record is renamed, given defaults, checked, then masked.

The rule language's `Evaluator` runs the checks, on the record as reshaped and without the unknown
fields that are dropped. On a topic with masks, every record ends up masked, withheld or unjudged.
"""

from collections import Counter
from collections.abc import Awaitable, Sequence
from dataclasses import replace

from dqgate.contracts.contract import Contract
from dqgate.contracts.counting import FieldCounter
from dqgate.contracts.documents import Document, DocumentReader
from dqgate.contracts.masking import FITS_SCHEMA
from dqgate.formats.codec import DoesNotFit
from dqgate.formats.framed import Schemas
from dqgate.formats.json import keep_tape
from dqgate.formats.options import DecodingConfig
from dqgate.formats.projection import Undecodable
from dqgate.formats.reading import Column
from dqgate.plugin import (
    Batch,
    FieldState,
    Reason,
    Record,
    Severity,
    Unavailable,
    Verdict,
    Violation,
)
from dqgate.protocol.records import WireRecord, values_of
from dqgate.sql.evaluator import Evaluator
from dqgate.sql.expression import FieldRef, IsNull, Not, Or, Payload, Term, inputs

_RESHAPING = "renames and defaults fit the record"
_LEAST_SEVERE = Severity.ADVISORY
_DROPPING = "unknown_fields: drop"


class _RecordState:
    """One record, and what the steps so far have done to it."""

    def __init__(self, index: int, record: Record, document: Document | None) -> None:
        self.index = index
        self.record = record
        self.document = document
        self.reshaped = True
        """False if the renames and defaults didn't fit, so that the record is as it was sent."""
        self.rewritten = False
        self.reasons: list[Reason] = []
        self.severity: Severity = _LEAST_SEVERE

    def fail(self, reasons: Sequence[Reason], severity: Severity) -> None:
        self.reasons += (reason for reason in reasons if reason not in self.reasons)
        if severity is not Severity.ADVISORY and self.severity is not Severity.WITHHOLD:
            self.severity = severity

    def rewrite(self, value: bytes) -> None:
        record = self.record
        if value != record.value:
            self.record = WireRecord(record.key, value, record.headers, record.timestamp)
            self.rewritten = True


class Enforcer:
    def __init__(
        self,
        contract: Contract,
        schemas: Schemas | None,
        nesting_limit: int,
        decoding: DecodingConfig,
    ) -> None:
        self.contract = contract
        self._masks = contract.masks_to_apply
        decoding = decoding.model_copy(update={"envelope": contract.decoding.envelope})
        self.reader = DocumentReader(
            schemas,
            contract.asset.envelope,
            nesting_limit,
            plain_keys=bool(decoding.key_format),
            topic=contract.topic,
        )
        self._evaluator = Evaluator(
            contract.terms + _reads_value(contract),
            schemas,
            objects_only=True,
            nesting_limit=nesting_limit,
            decoding=decoding,
        )
        opens_every_value = bool(self._masks.in_value or contract.unknown_fields)
        self._opens_values = opens_every_value or bool(contract.reshaping)
        self._withholds = self._masks.in_value or contract.unknown_fields.drops
        """Whether a value must not be forwarded unless it could be edited."""
        self._prefilter: Evaluator | None = None
        if contract.reshaping and not (
            opens_every_value
            or contract.reshaping.edits_arrays
            or contract.asset.envelope
            or decoding.key_format
            or decoding.reader_schema == "latest"
        ):
            terms = [
                *contract.terms,
                *(Term("", each) for each in contract.reshaping.no_edit_conditions()),
            ]
            # The compiler merges neighbouring terms that read the same field.
            terms.sort(key=lambda term: repr(inputs(term.condition)))
            self._prefilter = Evaluator(
                terms, schemas, objects_only=True, nesting_limit=nesting_limit, explain=False
            )
        self._mostly_edited = False
        self._counter = FieldCounter(contract, schemas, nesting_limit) or None

    @property
    def counted(self) -> list[tuple[str, FieldState]]:
        """The keys of `Verdict.field_counts` that the contract names."""
        watched = self._counter.columns if self._counter else ()
        states: tuple[FieldState, ...] = ("present", "null", "missing")
        masked = (column for column in self.contract.asset.columns if column.mask and self._masks)
        return [
            *((column.name, state) for column in watched for state in states),
            *((column.name, "masked") for column in masked),
        ]

    def judge(self, batch: Batch) -> Verdict | Awaitable[Verdict]:
        verdict: Verdict | Awaitable[Verdict]
        if self._counter is not None:
            keep_tape(batch.request_state)
        if self._masks.outside_value:
            verdict = self._judge_and_mask_outside_value(batch)
        else:
            verdict = self._judge_value(batch)
        if self._counter is None:
            return verdict
        if isinstance(verdict, Verdict):
            return self._counter.add_to(verdict, batch)
        return _counted_later(self._counter, verdict, batch)

    def _judge_value(self, batch: Batch) -> Verdict | Awaitable[Verdict]:
        return self._judge_and_edit(batch) if self._opens_values else self._evaluator.judge(batch)

    async def _judge_and_mask_outside_value(self, batch: Batch) -> Verdict:
        """A tombstone passes every check, but its key and headers are masked like any others."""
        verdict = await _awaited(self._judge_value(batch))
        states = [
            _RecordState(index, verdict.rewrites.get(index, record), None)
            for index, record in enumerate(batch.records)
        ]
        for violation in verdict.violations:
            states[violation.index].fail(violation.reasons, violation.severity)
        outages = dict.fromkeys(verdict.unjudged, verdict.fault)
        fired: list[str] = []
        results = await self._masks.apply_outside_value(
            [state.record for state in states], self.reader, batch.request_state, fired
        )
        for state, result in zip(states, results, strict=True):
            if isinstance(result, Unavailable):
                outages[state.index] = str(result)
                continue
            masked, reasons = result
            state.rewritten = masked is not state.record or state.index in verdict.rewrites
            state.record = masked
            if reasons:
                state.fail(reasons, Severity.WITHHOLD)
        counts = {**(verdict.field_counts or {}), **_mask_counts(fired)}
        return _verdict(states, outages, counts)

    async def _judge_and_edit(self, batch: Batch) -> Verdict:
        if not (indexes := await self._candidates(batch)):
            return Verdict()
        records = [batch.records[index] for index in indexes]
        opened = await self._open(batch, records)
        outages = {indexes[position]: str(error) for position, error in opened.unavailable.items()}
        states = []
        for position, index in enumerate(indexes):
            if index not in outages:
                states.append(_RecordState(index, records[position], opened.shapes[position]))
                if position in opened.undecodable:
                    self._fail_undecodable(states[-1], opened.undecodable[position])
        if self.contract.reshaping:
            await self._reshape(batch, states, outages)
        if self.contract.unknown_fields:
            for state in states:
                self._find_unknown_fields(state)
        await self._check(batch, [state for state in states if state.document], outages)
        fired: list[str] = []
        if self._masks.in_value:
            for state in states:
                self._mask(state, fired)
        verdict = _verdict(states, outages, _mask_counts(fired))
        self._mostly_edited = 2 * len(verdict.rewrites) > len(batch.records)
        return verdict

    async def _open(self, batch: Batch, records: Sequence[Record]) -> Column:
        return await self.reader.open(records, batch.request_state)

    async def _candidates(self, batch: Batch) -> list[int]:
        """The indexes of the records that may need an edit or fail a check."""
        if self._prefilter is None or self._mostly_edited:
            return [i for i, value in enumerate(values_of(batch.records)) if value is not None]
        verdict = await _awaited(self._prefilter.judge(batch))
        return sorted([*(violation.index for violation in verdict.violations), *verdict.unjudged])

    async def _reshape(
        self, batch: Batch, states: Sequence[_RecordState], outages: dict[int, str]
    ) -> None:
        for state in states:
            try:
                document = state.document
                if document and self.contract.reshaping.apply(document, state.record.timestamp):
                    state.rewrite(document.encode())
            except Undecodable as error:
                self._fail_undecodable(state, error)
            except DoesNotFit as error:
                state.fail([Reason(_RESHAPING, str(error), ())], Severity.NORMAL)
                state.reshaped = False
        # A failed reshape leaves a half-edited document. The action may still forward the record,
        # so it is decoded again to be masked.
        unreshaped = [state for state in states if not state.reshaped]
        opened = await self._open(batch, [state.record for state in unreshaped])
        for state, document in zip(unreshaped, opened.shapes, strict=True):
            state.document = document
        outages.update({unreshaped[i].index: str(error) for i, error in opened.unavailable.items()})

    def _find_unknown_fields(self, state: _RecordState) -> None:
        unknown = self.contract.unknown_fields
        if state.document is None:
            return
        if unknown.drops and not state.reshaped:
            # Under its old names, no field of the record can be told from an unknown one.
            state.severity = Severity.WITHHOLD
            return
        try:
            reasons = unknown.apply(state.document)
            if unknown.mode == "report":
                state.fail(reasons, Severity.ADVISORY)
            elif reasons:
                state.fail(reasons, Severity.NORMAL)
            else:
                # This also removes the earlier of duplicate keys, which could hide a field.
                state.rewrite(state.document.encode())
        except Undecodable as error:
            self._fail_undecodable(state, error)
        except DoesNotFit as error:
            state.fail([Reason(_DROPPING, str(error), ())], Severity.WITHHOLD)
            state.document = None

    async def _check(
        self, batch: Batch, states: Sequence[_RecordState], outages: dict[int, str]
    ) -> None:
        states = [state for state in states if state.reshaped]
        if len(states) < len(batch.offsets) or any(state.rewritten for state in states):
            records = [state.record for state in states]
            offsets = [batch.offsets[state.index] for state in states]
            batch = replace(batch, records=records, offsets=offsets)
        verdict = await _awaited(self._evaluator.judge(batch))
        outages.update({states[position].index: verdict.fault for position in verdict.unjudged})
        for violation in verdict.violations:
            states[violation.index].fail(violation.reasons, violation.severity)

    def _mask(self, state: _RecordState, fired: list[str]) -> None:
        if state.document is None:
            state.severity = Severity.WITHHOLD
            return
        try:
            if reasons := self._masks.apply(state.document, fired, state.reshaped):
                state.fail(reasons, Severity.WITHHOLD)
            else:
                state.rewrite(state.document.encode())
        except Undecodable as error:
            self._fail_undecodable(state, error)
        except DoesNotFit as error:
            state.fail([Reason(FITS_SCHEMA, str(error), ())], Severity.WITHHOLD)

    def _fail_undecodable(self, state: _RecordState, error: Undecodable) -> None:
        reason = Reason("record.value can be decoded", f"the value {error}", ())
        state.fail([reason], Severity.WITHHOLD if self._withholds else Severity.NORMAL)
        state.document = None


def _verdict(
    states: list[_RecordState],
    outages: dict[int, str],
    counts: dict[tuple[str, FieldState], int],
) -> Verdict:
    violations, rewrites = [], {}
    for state in states:
        if state.reasons and state.index not in outages:
            violations.append(Violation(state.index, state.reasons, state.severity))
        if state.rewritten and state.index not in outages:
            rewrites[state.index] = state.record
    fault = next(iter(outages.values()), "")
    return Verdict(violations, rewrites, sorted(outages), fault, counts or None)


def _mask_counts(fired: Sequence[str]) -> dict[tuple[str, FieldState], int]:
    return {(column, "masked"): count for column, count in Counter(fired).items()}


async def _counted_later(
    counter: FieldCounter, verdict: Awaitable[Verdict], batch: Batch
) -> Verdict:
    return counter.add_to(await verdict, batch)


def _reads_value(contract: Contract) -> list[Term]:
    """If no check reads the value, a term that does and always holds.

    With it, a tombstone passes, and a value that has columns must be an object.
    """
    read = (each for term in contract.terms for each in inputs(term.condition))
    if any(isinstance(each, FieldRef) and each.part == "value" for each in read):
        return []
    fields = (contract.fields.of(c) for c in contract.asset.columns if c.part == "value")
    paths = (contract.decoding.row_path + field.path[:1] for field in fields)
    value = next(map(FieldRef, paths), Payload("value", raw=True))
    return [Term("", Or((IsNull(value), Not(IsNull(value)))))]


async def _awaited(verdict: Verdict | Awaitable[Verdict]) -> Verdict:
    return verdict if isinstance(verdict, Verdict) else await verdict
