"""Dates, times and intervals. A date counts as its midnight, and the default zone is UTC."""

from __future__ import annotations

import calendar
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from dqgate.formats.connect import ConnectValue
from dqgate.sql import numbers
from dqgate.sql.numbers import Number
from dqgate.sql.patterns import compile_regex

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_EXACT_MILLISECONDS = 1000 << 32
"""Below this, seconds as a float are right to half a microsecond."""
_TIME_OF_DAY = r"\d\d(?::?\d\d(?::?\d\d(?:[.,]\d{1,18})?)?)?"
_is_iso_datetime = compile_regex(
    rf"\d{{4}}-?\d\d-?\d\d(?:[Tt ]{_TIME_OF_DAY}(?:[Zz]|[+-]\d\d(?::?\d\d)?)?)?", whole=True
).matches
_from_iso = datetime.fromisoformat
_ISO_TIME = re.compile(_TIME_OF_DAY, re.ASCII)

_MONTHS = {"YEAR": 12, "QUARTER": 3, "MONTH": 1}
_MICROSECONDS = {
    "WEEK": 7 * 86_400_000_000,
    "DAY": 86_400_000_000,
    "HOUR": 3_600_000_000,
    "MINUTE": 60_000_000,
    "SECOND": 1_000_000,
    "MILLISECOND": 1000,
    "MICROSECOND": 1,
}
UNITS = (*_MONTHS, *_MICROSECONDS)


@dataclass(frozen=True, slots=True)
class Interval:
    months: int = 0
    microseconds: int = 0

    @classmethod
    def of(cls, count: int, unit: str) -> Interval:
        return cls(count * _MONTHS.get(unit, 0), count * _MICROSECONDS.get(unit, 0))


def parse_datetime(text: str) -> datetime | None:
    """Parses an ISO 8601 date, or date and time."""
    if not _is_iso_datetime(text):
        return None
    try:
        timestamp = _from_iso(text.upper())
    except ValueError:
        return None
    return timestamp if timestamp.tzinfo else _aware(timestamp)


def as_datetime(value: Any) -> datetime | None:
    """Converts a date, a timestamp, ISO 8601 text or epoch milliseconds to an aware datetime."""
    kind = type(value)
    if kind is datetime:
        return _aware(value)
    if kind is date:
        return datetime.combine(value, time(), UTC)
    if kind is ConnectValue:
        return as_datetime(value.meaning)
    if kind is str and (timestamp := parse_datetime(value)):
        return timestamp
    if kind is int and 0 <= value < _EXACT_MILLISECONDS:
        return datetime.fromtimestamp(value / 1000, UTC)
    milliseconds = numbers.as_number(value)
    if milliseconds is None:
        return None
    microseconds = numbers.as_integer(numbers.multiply(milliseconds, 1000))
    try:
        return None if microseconds is None else _EPOCH + _MICROSECOND * microseconds
    except OverflowError:
        return None


def as_milliseconds(value: Any) -> Number | None:
    """Converts what `as_datetime` accepts to epoch milliseconds. A number may be of any size."""
    kind = type(value)
    if kind is ConnectValue:
        return as_milliseconds(value.meaning)
    if kind is date or kind is datetime:
        timestamp = as_datetime(value)
    else:
        timestamp = parse_datetime(value) if kind is str else None
    if timestamp is None:
        return numbers.as_number(value)
    microseconds = (timestamp - _EPOCH) // _MICROSECOND
    return Decimal(microseconds) / 1000 if microseconds % 1000 else microseconds // 1000


def as_timestamp(value: Any) -> datetime | None:
    """Like `as_datetime`, but the result is in UTC."""
    timestamp = (parse_datetime(value) if type(value) is str else None) or as_datetime(value)
    if timestamp is None or timestamp.tzinfo is UTC:
        return timestamp
    try:
        return timestamp.astimezone(UTC)
    except OverflowError:
        return None


def as_date(value: Any) -> date | None:
    timestamp = as_timestamp(value)
    return timestamp.date() if timestamp else None


def as_time(value: Any) -> time | None:
    """A time of day, or its ISO 8601 text."""
    if type(value) is ConnectValue:
        return as_time(value.meaning)
    if type(value) is time:
        return value.replace(tzinfo=None)
    if type(value) is not str or not _ISO_TIME.fullmatch(value):
        return None
    try:
        return time.fromisoformat(value)
    except ValueError:
        return None


def shifted(value: Any, interval: Interval) -> datetime | None:
    """Adds an interval. A month after 31 January is the last day of February."""
    timestamp = as_datetime(value)
    if timestamp is None:
        return None
    try:
        if interval.months:
            year, month = divmod(timestamp.year * 12 + timestamp.month - 1 + interval.months, 12)
            day = min(timestamp.day, calendar.monthrange(year, month + 1)[1])
            timestamp = timestamp.replace(year, month + 1, day)
        return timestamp + timedelta(microseconds=interval.microseconds)
    except (OverflowError, ValueError):
        return None


def _aware(timestamp: datetime) -> datetime:
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
