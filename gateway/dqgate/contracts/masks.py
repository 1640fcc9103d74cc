"""The mask functions. Each is deterministic, so retries and other gateways write the same value."""

import hashlib
import hmac
import math
import re
import string
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any, TypeAlias
from uuid import UUID

from dqgate.config.problems import suggest
from dqgate.contracts.bruin import LoadError
from dqgate.contracts.model import Column, Mask
from dqgate.contracts.types import TypeKind, type_of
from dqgate.formats.connect import ConnectValue, is_infinite, meaning_of, stored_like, stored_of
from dqgate.sql.numbers import DIGITS, as_number, number_text
from dqgate.sql.temporal import as_datetime, parse_datetime
from dqgate.sql.values import text_form

Masker: TypeAlias = Callable[[Any], Any]
"""Takes any value but NULL. Raises `Unmaskable`."""

_NUMBER_METHODS = ("round", "range", "random", "noise")
_DATE_METHODS = ("year_only", "month_year", "date_shift")
CONNECT_METHODS = (*_NUMBER_METHODS, *_DATE_METHODS)
"""The masks that also take a `ConnectValue`. The others work on what is stored."""

_NOT_DIGITS = re.compile(r"\D")
_DOMAIN = re.compile(r"[\w.-]+")
_ALPHABET = ((string.ascii_letters + string.digits) * 5)[:256].encode()
_DAY_MS = 86_400_000
_UNITS_PER_DAY = {"Date": 1, "MicroTimestamp": _DAY_MS * 1000, "NanoTimestamp": _DAY_MS * 10**6}
"""By the last part of a Connect type's name. Any other number is in milliseconds."""
_MAX_SHIFT_DAYS = 36_500


class Unmaskable(Exception):
    """A value that a mask can't take. The message says why, and never quotes the value."""


def compile_mask(mask: Mask, key: bytes | None) -> Masker:
    """Raises `LoadError`. `key` is the plugin's `maskKey`."""
    try:
        return _compile(mask.method, mask.parameter, key)
    except ValueError as error:
        raise LoadError(mask.location, f"mask `{mask.method}`: {error}") from None


def compile_column_mask(column: Column, key: bytes | None) -> Masker:
    """The mask of a column that has one, for values of the column's type. Raises `LoadError`."""
    assert column.mask is not None
    method, declared = column.mask.method, type_of(column)
    apply = compile_mask(column.mask, key)
    places = 0 if declared.kind is TypeKind.INTEGER else declared.scale
    if method == "round" and places is not None:
        unit = Decimal(1).scaleb(-places)
        if apply(unit) == unit:
            raise LoadError(
                column.mask.location,
                f"mask `{column.mask}`: it changes no value of the type {declared}; "
                "round to a larger step",
            )
    if method == "random" and declared.kind.is_number and column.arrives_as_text:
        apply = partial(_on_spelled_number, apply)
    if method in _DATE_METHODS:
        return partial(_on_connect_date, method, apply)
    return partial(_on_connect_number, apply) if method in _NUMBER_METHODS else apply


def uses_key(mask: Mask) -> bool:
    """Whether the mask is computed from `maskKey`."""
    return mask.method in _KEYED and not (mask.method == "hmac" and mask.parameter)


def _compile(method: str, parameter: str | None, key: bytes | None) -> Masker:
    if method == "sequential":
        raise ValueError("it needs a counter that all gateways share; `uuid` gives stable tokens")
    if method not in _METHODS:
        raise ValueError(f"unknown method; {suggest(method, _METHODS)}")
    apply = _METHODS[method]
    if method == "hmac" and parameter:
        if "${" in parameter or "{{" in parameter:
            raise ValueError("an asset expands no variables; write `hmac` alone, and set `maskKey`")
        return partial(apply, parameter.encode())
    if method in _KEYED:
        if key is None:
            raise ValueError(
                "it needs a secret; set `maskKey` in the plugin's config, or the variable "
                "DQGATE_RULE_MASK_KEY if the contract is given in place of a plugin file"
            )
        apply = partial(apply, key)
    if method in _PARAMETERS:
        read, default = _PARAMETERS[method]
        return partial(apply, read(parameter or default))
    if parameter:
        raise ValueError("it takes no parameter")
    return apply


def _text(value: Any) -> str:
    if (text := value if type(value) is str else text_form(value)) is None:
        raise Unmaskable("it has no text form")
    return text


def _bytes(value: Any) -> bytes:
    if type(value) is bytes:
        return value
    return (value if type(value) is str else _text(value)).encode("utf-8", "surrogatepass")


def _sha256(value: Any) -> str:
    return hashlib.sha256(_bytes(value)).hexdigest()


def _email(value: Any) -> str:
    if not (text := _text(value)):
        return text
    name, at, domain = text.rpartition("@")
    if not (at and _DOMAIN.fullmatch(domain)):
        raise Unmaskable("it is no email address")
    return f"{_partial(1, name)}@{domain}"


def _digits(value: Any) -> str:
    text = _text(value)
    digits = _NOT_DIGITS.sub("", text)
    if text and not digits:
        raise Unmaskable("it has no digits")
    return digits


def _phone(value: Any) -> str:
    digits = _digits(value)
    return f"{digits[:3]}-***-****" if len(digits) >= 10 else _stars(digits)


def _credit_card(value: Any) -> str:
    digits = _digits(value)
    return digits[-4:].rjust(len(digits), "*") if len(digits) >= 12 else _stars(digits)


def _ssn(value: Any) -> str:
    digits = _digits(value)
    return f"***-**-{digits[-4:]}" if len(digits) == 9 else _stars(digits)


def _stars(value: Any) -> str:
    return "*" * len(_text(value))


def _partial(shown: int, value: Any) -> str:
    text = _text(value)
    hidden = len(text) - 2 * shown
    return text[:shown] + "*" * hidden + text[shown + hidden :] if hidden > 0 else _stars(text)


def _first_letter(value: Any) -> str:
    text = _text(value)
    return text[0].ljust(len(text), "*") if len(text) > 1 else _stars(text)


def _number(value: Any) -> Decimal:
    number = as_number(value)
    if number is None or not (exact := Decimal(number)).is_finite():
        raise Unmaskable("it is no number")
    if abs(exact.adjusted()) > DIGITS or len(exact.as_tuple().digits) > DIGITS:
        raise Unmaskable(f"it has more than {DIGITS} digits")
    return exact


def _places(number: Decimal) -> int:
    return max(0, -int(number.as_tuple().exponent))


def _nearest_integer(ratio: Fraction) -> int:
    """Rounds halves away from zero."""
    whole = math.floor(abs(ratio) + Fraction(1, 2))
    return -whole if ratio < 0 else whole


def _with_places(number: Fraction, places: int) -> int | Decimal:
    scaled = _nearest_integer(number * 10**places)
    return Decimal(f"{scaled}e-{places}") if places else scaled


def _in_original_form(original: Any, number: int | Decimal) -> Any:
    """Returns the number as text if the original value was text."""
    return number_text(number) if type(original) is str else number


def _on_spelled_number(apply: Masker, value: Any) -> Any:
    return _in_original_form(value, apply(_number(value)))


def _on_connect_number(apply: Masker, value: Any) -> Any:
    """Connect's decimals are masked as numbers, and stored as they were: in bytes or Base64."""
    if type(value) is not ConnectValue or value.is_temporal:
        return apply(stored_of(value))
    try:
        return stored_like(value, apply(value.meaning))
    except ValueError as error:
        raise Unmaskable(f"the result doesn't fit its decimal type: {error}") from None


def _on_connect_date(method: str, apply: Masker, value: Any) -> Any:
    """Connect's dates can't hold a bare year or month, so they get its first day."""
    if is_infinite(value):
        return value.stored
    if type(value) is not ConnectValue or method == "date_shift":
        return apply(value)
    day = _datetime(value).date()
    first = date(day.year, 1 if method == "year_only" else day.month, 1)
    if type(value.stored) is int:
        return (first - date(1970, 1, 1)).days * _units_per_day(value)
    return f"{first}Z" if value.type_name.endswith("Date") else f"{first}T00:00:00Z"


def _units_per_day(value: Any) -> int:
    name = value.type_name.rpartition(".")[2] if type(value) is ConnectValue else ""
    return _UNITS_PER_DAY.get(name, _DAY_MS)


def _round(step: Decimal, value: Any) -> Any:
    multiple = _nearest_integer(Fraction(_number(value)) / Fraction(step)) * Fraction(step)
    whole = type(value) is int and multiple.denominator == 1
    return _in_original_form(value, _with_places(multiple, 0 if whole else _places(step)))


def _range(width: Decimal, value: Any) -> str:
    bucket = Fraction(_number(value)) // Fraction(width)
    ends = (_with_places(n * Fraction(width), _places(width)) for n in (bucket, bucket + 1))
    return "-".join(map(number_text, ends))


def _datetime(value: Any) -> datetime:
    """Keeps the value's zone. Digits in text aren't read as epoch time: they could be a year."""
    value = meaning_of(value)
    timestamp = parse_datetime(value) if type(value) is str else as_datetime(value)
    if timestamp is None or type(value) not in (str, int, date, datetime):
        raise Unmaskable("it is no date")
    return timestamp


def _keyed_bytes(key: bytes, purpose: bytes, value: Any, size: int = 16) -> bytes:
    """Derives bytes from the key and value but not the column, so equal values still join."""
    return hashlib.shake_256(hmac.digest(key, _bytes(value), "sha256") + purpose).digest(size)


def _keyed_integer(key: bytes, purpose: bytes, value: Any, low: int, high: int) -> int:
    count = high - low + 1
    size = count.bit_length() // 8 + 8
    return low + int.from_bytes(_keyed_bytes(key, purpose, value, size)) % count


def _random(key: bytes, value: Any) -> Any:
    """Gives text of the same length, or a number with the same digit count and integer width."""
    if type(value) is str:
        return _keyed_bytes(key, b"random", value, len(value)).translate(_ALPHABET).decode()
    number = _number(value)
    places = _places(number)
    scaled = abs(int(Fraction(number) * 10**places))
    digits = len(str(scaled))
    limits = [1 << bits for bits in (7, 15, 31, 63) if scaled - (number < 0) < 1 << bits]
    magnitude = _keyed_integer(
        key, b"random", value, 10 ** (digits - 1), min([10**digits, *limits]) - 1
    )
    return _with_places(Fraction(-magnitude if number < 0 else magnitude, 10**places), places)


def _noise(key: bytes, level: Decimal, value: Any) -> Any:
    number = _number(value)
    share = Fraction(_keyed_integer(key, b"noise", value, -(10**9), 10**9), 10**9) * Fraction(level)
    return _in_original_form(value, _with_places(Fraction(number) * (1 + share), _places(number)))


def _date_shift(key: bytes, most: int, value: Any) -> Any:
    """Shifts a date by at least one day, and keeps its representation."""
    timestamp, units = _datetime(value), _units_per_day(value)
    value = stored_of(value)
    days = _keyed_integer(key, b"date_shift", value, 1 - most, most) or -most
    try:
        day = timestamp.date() + timedelta(days)
    except OverflowError:
        raise Unmaskable("it is too near the end of the calendar") from None
    if type(value) is str:
        return re.sub(r"\d{4}-?\d\d-?\d\d", day.isoformat(), value, count=1)
    return value + (days * units if type(value) is int else timedelta(days))


def _integer_parameter(least: int, most: int, text: str) -> int:
    number = as_number(text.strip())
    if not (isinstance(number, int) and least <= number <= most):
        raise ValueError(f"its parameter must be a whole number from {least} to {most}")
    return number


def _positive_parameter(text: str) -> Decimal:
    number = as_number(text.strip())
    if number is None or not Decimal("1e-30") <= number <= 10**30 or len(text) > 60:
        raise ValueError("its parameter must be a positive number")
    return Decimal(number)


_METHODS: dict[str, Callable[..., Any]] = {
    "hash": _sha256,
    "sha256": _sha256,
    "md5": lambda value: hashlib.md5(_bytes(value), usedforsecurity=False).hexdigest(),
    "hmac": lambda key, value: hmac.digest(key, _bytes(value), "sha256").hex(),
    "email": _email,
    "phone": _phone,
    "credit_card": _credit_card,
    "ssn": _ssn,
    "redact": lambda _: "REDACTED",
    "fixed": lambda text, _: text,
    "stars": _stars,
    "partial": _partial,
    "first_letter": _first_letter,
    "round": _round,
    "range": _range,
    "year_only": lambda value: _datetime(value).year,
    "month_year": lambda value: _datetime(value).date().isoformat()[:7],
    "uuid": lambda key, value: str(UUID(bytes=_keyed_bytes(key, b"uuid", value), version=4)),
    "random": _random,
    "noise": _noise,
    "date_shift": _date_shift,
}
_KEYED = {"hmac", "uuid", "random", "noise", "date_shift"}
_PARAMETERS: dict[str, tuple[Callable[[str], object], str]] = {
    "fixed": (str, "MASKED"),
    "partial": (partial(_integer_parameter, 0, 1000), "2"),
    "round": (_positive_parameter, "10"),
    "range": (_positive_parameter, "100"),
    "noise": (_positive_parameter, "0.1"),
    "date_shift": (partial(_integer_parameter, 1, _MAX_SHIFT_DAYS), "30"),
}
