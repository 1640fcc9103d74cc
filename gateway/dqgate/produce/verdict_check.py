"""Checks a plugin's verdict before any of it is applied, so that a mistake counts as its error."""

from collections.abc import Sized
from contextlib import suppress
from dataclasses import replace

from dqgate.plugin import NewRecord, Reason, Record, Verdict, Violation
from dqgate.protocol.records import WireRecord

_BYTES_OR_NULL = (bytes, type(None))
"""The compiled modules take exactly these classes, and not even a subclass."""


class BadVerdict(Exception):
    """The message is ours and quotes no record, so it may be logged."""


def checked(verdict: object, records: int) -> Verdict:
    if not isinstance(verdict, Verdict):
        raise BadVerdict(f"judge() must return a Verdict, not {type(verdict).__name__}")
    if not (verdict.violations or verdict.rewrites or verdict.unjudged):
        return verdict
    violations, unjudged = verdict.violations or (), verdict.unjudged or ()
    if not (isinstance(violations, Sized) and isinstance(unjudged, Sized)):
        raise BadVerdict("Verdict.violations and Verdict.unjudged must be lists")
    positions = range(records)
    for violation in violations:
        if not isinstance(violation, Violation):
            raise BadVerdict("Verdict.violations must hold Violation objects")
        _check_index(violation.index, positions)
        reasons = violation.reasons
        if not (isinstance(reasons, Sized) and all(map(_is_reason, reasons))):
            raise BadVerdict("Violation.reasons must be a list of Reason objects made of str")
    converted = {}
    for index, record in verdict.rewrites.items():
        _check_index(index, positions)
        if type(record) is not WireRecord and not _is_record(record):
            converted[index] = _with_plain_bytes(record)
    for index in unjudged:
        _check_index(index, positions)
    return replace(verdict, rewrites={**verdict.rewrites, **converted}) if converted else verdict


def _check_index(index: object, positions: range) -> None:
    if index not in positions:
        raise BadVerdict("an index must be a position in Batch.records, not one of Batch.offsets")


def _is_reason(reason: object) -> bool:
    return (
        isinstance(reason, Reason)
        and isinstance(reason.condition, str)
        and isinstance(reason.detail, str)
    )


def _is_record(record: Record) -> bool:
    try:
        if not isinstance(record.headers, Sized):
            return False
        for name, value in record.headers:
            if not (isinstance(name, str) and type(value) in _BYTES_OR_NULL):
                return False
        return (
            type(record.key) in _BYTES_OR_NULL
            and type(record.value) in _BYTES_OR_NULL
            and isinstance(record.timestamp, int)
        )
    except (AttributeError, TypeError, ValueError):
        return False


def _with_plain_bytes(record: Record) -> Record:
    """A plugin may also give a bytearray or a memoryview, and None for no headers."""

    def plain(data: bytes | None) -> bytes | None:
        return None if data is None else bytes(memoryview(data))

    with suppress(AttributeError, TypeError, ValueError):
        given = record.headers or ()
        headers = [(name, plain(value)) for name, value in given]
        copy = NewRecord(plain(record.key), plain(record.value), headers, record.timestamp)
        if isinstance(given, Sized) and _is_record(copy):
            return copy
    raise BadVerdict(
        "a rewrite must be a NewRecord whose key, value and header values are bytes or "
        "None, whose header names are str, and whose timestamp is an int"
    )
