"""The verdicts of cases.jsonl, which are model-labelled. Each record is a `kcat -J` envelope."""

import json
from pathlib import Path

import pytest

from dqgate.plugin import NewRecord
from tests.support.statements import batch, load

LINES = Path(__file__).with_name("cases.jsonl").read_text(encoding="utf-8").splitlines()
CASES = [json.loads(line) for line in LINES]


def encoded(text):
    return None if text is None else text.encode()


@pytest.mark.parametrize("case", CASES, ids=lambda c: c["config"]["statement"])
def test_verdict(case):
    envelope = case["record"]
    headers = envelope.get("headers", [])
    record = NewRecord(
        encoded(envelope.get("key")),
        encoded(envelope.get("payload")),
        list(zip(headers[::2], map(encoded, headers[1::2]), strict=True)),
        envelope.get("ts", 0),
    )
    verdict = load(**case["config"]).judge(batch(record, partition=envelope.get("partition", 0)))
    assert (not verdict.violations) == case["valid"]
    assert all(violation.reasons for violation in verdict.violations)
