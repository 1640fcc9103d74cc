"""The evaluator, on terms made without a statement."""

import pytest

from dqgate.formats.reading import Column
from dqgate.plugin import NewRecord, Severity, Unavailable
from dqgate.sql.compiler import compile_terms
from dqgate.sql.evaluator import Evaluator
from dqgate.sql.expression import Compare, Constant, FieldRef, Header, Or, Term
from tests.support.statements import batch

FRAMED = b"\0\0\0\0\1"


def positive(name, part="value", **options):
    return Term(name, Compare(">", FieldRef((name,), part), Constant(0)), **options)


def test_a_record_that_fails_only_advisory_terms_is_advisory():
    evaluator = Evaluator([positive("a"), positive("b", advisory=True)])
    verdict = evaluator.judge(batch({"a": 1}, {}, "junk"))
    severities = [violation.severity for violation in verdict.violations]
    assert severities == [Severity.ADVISORY, Severity.NORMAL, Severity.NORMAL]


def test_objects_only_refuses_other_values_but_not_tombstones():
    evaluator = Evaluator([Term("any", Or((Constant(True), FieldRef(("a",)))))], objects_only=True)
    verdict = evaluator.judge(batch("{}", "[1]", "null", NewRecord()))
    found = [(v.index, v.reasons[0].detail) for v in verdict.violations]
    assert found == [(1, "the value is not an object"), (2, "the value is not an object")]


def test_reasons_can_be_left_out():
    verdict = Evaluator([positive("a")], explain=False).judge(batch({"a": 1}, {"a": 0}))
    assert [(v.index, v.reasons) for v in verdict.violations] == [(1, [])]


class Outage:
    def read_uniform(self, part, projection, records, payloads, topic):
        return None

    async def read(self, part, projection, records, request_state, topic, reads_latest):
        faults = dict.fromkeys(range(len(records)), Unavailable("the registry is down"))
        return Column([None] * len(records), unavailable=faults)


async def test_an_outage_leaves_only_the_records_that_need_a_schema_unjudged():
    evaluator = Evaluator([positive("a"), positive("k", "key")], Outage())
    key = b'{"k": 1}'
    records = [
        NewRecord(key, b'{"a": 1}'),
        NewRecord(key, FRAMED),
        NewRecord(key, b'{"a": 0}'),
        NewRecord(FRAMED, b'{"a": 1}'),
        NewRecord(FRAMED, None),
        NewRecord(FRAMED, b"junk"),
    ]
    verdict = await evaluator.judge(batch(*records))
    assert [violation.index for violation in verdict.violations] == [2, 5]
    assert (verdict.unjudged, verdict.fault) == ([1, 3], "the registry is down")


@pytest.mark.parametrize("node", [Constant, Header, lambda text: FieldRef((text,))])
def test_no_text_of_a_rule_reaches_the_source(node):
    def source(text):
        program = compile_terms([Term(text, Compare("=", FieldRef(("a",)), node(text)))])
        return program.source.replace(text.encode().hex(), "")

    assert source("'\"\n{0}); import os #") == source("plain")
