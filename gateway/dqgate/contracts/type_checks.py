"""Tests that a value has a column's type and size, as functions of the rule language.

Nothing is converted: `"20"` is not an integer. JSON has no dates, times or bytes, so for those the
usual text counts, and for a timestamp epoch milliseconds do too.
"""

import decimal
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from dqgate.contracts.types import MAX_DIGITS, ColumnType, TypeKind
from dqgate.formats.connect import ConnectValue, is_infinite
from dqgate.sql.expression import Call, Constant, Expression, ScalarFunction
from dqgate.sql.numbers import Number, as_number
from dqgate.sql.patterns import compile_regex
from dqgate.sql.temporal import as_datetime, as_time, parse_datetime

# These patterns match only values that are certainly valid, several times faster than parsing.
# A value that they don't match, such as 29 February, goes to the parser.
_COMMON_DATE = (
    r"[12]\d\d\d-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
)
_COMMON_TIME = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-](0\d|1[0-4]):[0-5]\d)?"
is_common_timestamp = compile_regex(f"{_COMMON_DATE}([T ]{_COMMON_TIME})?", whole=True).matches
_is_common_date = compile_regex(_COMMON_DATE, whole=True).matches
_is_iso_date = compile_regex(r"\d{4}-\d\d-\d\d", whole=True).matches
is_uuid = compile_regex(
    r"[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}", whole=True
).matches
_BASE64_DIGIT = r"[[:alnum:]+/_-]"
_is_base64 = compile_regex(
    f"({_BASE64_DIGIT}{{4}})*({_BASE64_DIGIT}{{2}}(==)?|{_BASE64_DIGIT}{{3}}=?)?", whole=True
).matches

_MAX_COMPACT_INT = (1 << 30) - 1
_FLOAT_DIGITS = 14
_WHOLE = 1.5 * 2**52
"""Floats of this size have no fraction, so adding it rounds, in a fifth of the time of `round`."""
_LARGEST_FLOAT = {32: Decimal("3.4028235e38"), 64: Decimal(repr(sys.float_info.max))}
_WIDE_CONTEXT = decimal.Context(
    2 * MAX_DIGITS, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[]
)


@dataclass(frozen=True, slots=True)
class ValueTest:
    """A predicate on a value that isn't NULL. `on` turns it into a call in a rule's term."""

    holds: Callable[[Any], bool]
    inline: Mapping[type, str] = field(default_factory=dict)
    """Templates as in `ScalarFunction`: `{0}` is the value, `{1}` `holds`, the rest `constants`."""
    constants: tuple[object, ...] = ()

    def on(self, operand: Expression, name: str) -> Call:
        holds = self.holds
        function = ScalarFunction(
            name, lambda value, *_: holds(value), self.inline, is_condition=True
        )
        return Call(function, (operand, *map(Constant, (holds, *self.constants))))


def type_test(declared: ColumnType) -> ValueTest:
    """A value of one of Connect's logical types has both its stored type and its meaning's."""
    test = _TESTS[declared.kind](declared)
    fits, is_temporal = test.holds, declared.kind.is_temporal

    def holds(value: Any) -> bool:
        if type(value) is not ConnectValue:
            return fits(value)
        if value.is_temporal and not is_temporal:
            return fits(value.stored)
        if is_infinite(value):
            return declared.kind is not TypeKind.TIME
        return fits(value.meaning) or fits(value.stored)

    return replace(test, holds=holds)


def number_of(value: Any) -> Number | None:
    """Returns the value if it is a finite number. Numeric text gives None."""
    number = None if type(value) is str else as_number(value)
    return None if isinstance(number, Decimal) and not number.is_finite() else number


def _exact(low: int | None, high: int | None, scale: int | None) -> ValueTest:
    """Tests for a number strictly between two bounds, with at most `scale` decimal places."""
    least = Decimal("-Infinity" if low is None else low)
    most = Decimal("Infinity" if high is None else high)
    step = Decimal((0, (1,), -(scale or 0)))

    def holds(value: Any) -> bool:
        number = number_of(value)
        if number is None or not least < number < most:
            return False
        if scale is None or isinstance(number, int):
            return True
        return number.adjusted() >= MAX_DIGITS or _WIDE_CONTEXT.quantize(number, step) == number

    inline: dict[type, str] = {int: "True" if high is None else "{2} < {0} < {3}"}
    if high is not None and high >= _MAX_COMPACT_INT:
        # Python compares integers of one machine digit without a call.
        inline[int] = f"0 <= {{0}} and {{0}} < {_MAX_COMPACT_INT} or {inline[int]}"
    if scale != 0:
        places = " and ({0}.same_quantum({7}) or {6}({0}, {7}) == {0}) or {1}({0})"
        inline = {Decimal: "{4} < {0} < {5}" + (places if scale else ""), **inline}
    # Within `limit`, a float times `factor` has at most 14 digits, so rounding it is exact. If the
    # float is then unchanged, it fits the scale. `holds` decides for every other float.
    factor = 10.0 ** min(scale or 0, _FLOAT_DIGITS)
    limit = float(min(-least, most, Decimal(10**_FLOAT_DIGITS) / int(factor)))
    if scale != 0:
        places = f" and ({{0}} * {{10}} + {_WHOLE} - {_WHOLE}) / {{10}} == {{0}}" if scale else ""
        inline = {float: "{8} < {0} < {9}" + places + " or {1}({0})", **inline}
    constants = low, high, least, most, _WIDE_CONTEXT.quantize, step, -limit, limit, factor
    return ValueTest(holds, inline, constants)


def _integer(declared: ColumnType) -> ValueTest:
    high = 1 << (declared.bits - 1)
    if declared.precision is None:
        return _exact(-high - 1, high, 0)
    digits = 10**declared.precision
    return _exact(max(-high - 1, -digits), min(high, digits), 0)


def _decimal(declared: ColumnType) -> ValueTest:
    if declared.precision is None:
        return _exact(None, None, declared.scale)
    scale = declared.scale or 0
    high = 10 ** (declared.precision - scale)
    return _exact(-high, high, scale)


def _float(declared: ColumnType) -> ValueTest:
    if declared.scale is not None:
        return _decimal(declared)
    most = _LARGEST_FLOAT[declared.bits]

    def holds(value: Any) -> bool:
        number = number_of(value)
        return type(value) is float if number is None else -most <= number <= most

    inline = {
        float: "-1e38 < {0} < 1e38 or {1}({0})",
        Decimal: "{2} <= {0} <= {3}",
        int: "{4} <= {0} <= {5}",
    }
    return ValueTest(holds, inline, (-most, most, -int(most), int(most)))


def _of_class(wanted: type) -> ValueTest:
    return ValueTest(lambda value: type(value) is wanted, {wanted: "True"})


def _text(declared: ColumnType) -> ValueTest:
    if (length := declared.length) is None:
        return _of_class(str)
    return ValueTest(
        lambda v: type(v) is str and len(v) <= length, {str: "len({0}) <= {2}"}, (length,)
    )


def _is_date(value: Any) -> bool:
    if type(value) is str:
        return _is_iso_date(value) and parse_datetime(value) is not None
    return type(value) is date


def _is_time(value: Any) -> bool:
    """ISO 8601 would take `"20"` for eight in the evening."""
    return as_time(value) is not None and (type(value) is not str or ":" in value)


def _is_timestamp(value: Any) -> bool:
    if type(value) is str:
        return parse_datetime(value) is not None
    return type(value) in (datetime, date, int) and as_datetime(value) is not None


def _bytes(declared: ColumnType) -> ValueTest:
    def holds(value: Any) -> bool:
        if type(value) is bytes:
            size = len(value)
        elif type(value) is str and _is_base64(value):
            size = len(value.rstrip("=")) * 3 // 4
        else:
            return False
        return declared.length is None or size <= declared.length

    return ValueTest(holds)


def _array(declared: ColumnType) -> ValueTest:
    if declared.element is None:
        return _of_class(list)
    fits = type_test(declared.element).holds
    return ValueTest(lambda value: type(value) is list and all(e is None or fits(e) for e in value))


_COMMON_OR_PARSED = "{2}({0}) or {1}({0})"
_TESTS: dict[TypeKind, Callable[[ColumnType], ValueTest]] = {
    TypeKind.INTEGER: _integer,
    TypeKind.DECIMAL: _decimal,
    TypeKind.FLOAT: _float,
    TypeKind.TEXT: _text,
    TypeKind.BOOLEAN: lambda _: _of_class(bool),
    TypeKind.DATE: lambda _: ValueTest(
        _is_date, {str: _COMMON_OR_PARSED, date: "True"}, (_is_common_date,)
    ),
    TypeKind.TIME: lambda _: ValueTest(_is_time),
    TypeKind.TIMESTAMP: lambda _: ValueTest(
        _is_timestamp, {str: _COMMON_OR_PARSED, datetime: "True"}, (is_common_timestamp,)
    ),
    TypeKind.UUID: lambda _: ValueTest(is_uuid, {str: "{1}({0})"}),
    TypeKind.BYTES: _bytes,
    TypeKind.ARRAY: _array,
    TypeKind.OBJECT: lambda _: _of_class(dict),
    TypeKind.ANY: lambda _: ValueTest(lambda _: True),
}
