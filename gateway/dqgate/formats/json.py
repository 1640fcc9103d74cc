"""Reads the fields of a projection from plain JSON, without rounding any number.

The compiled `json_walk` reads nearly every payload. msgspec reads what the walk declines, and says
why a payload is invalid. Without a compiler it reads them all.
"""

from __future__ import annotations

import json
from codecs import BOM_UTF8
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import msgspec

from dqgate.formats.json_structure import count_values, nests_deeper_than
from dqgate.formats.limits import MAX_VALUES, nested_too_deeply, too_many_values
from dqgate.formats.payloads import COMPILED, decline_all
from dqgate.formats.projection import Projection, Shape, Undecodable, Value, Walked, check_text
from dqgate.plugin import DEFAULT_NESTING_LIMIT

if COMPILED:
    from dqgate.formats import json_walk

_LONGEST_INT = 4000
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_check_syntax = msgspec.json.Decoder(msgspec.Raw).decode


class JsonReader:
    """Reads JSON payloads into the shape of one projection."""

    def __init__(
        self,
        projection: Projection,
        nesting_limit: int = DEFAULT_NESTING_LIMIT,
        *,
        prunes: bool = False,
    ) -> None:
        """With `prunes`, `walk` gives plain values, less the members that the projection lacks."""
        self._projection = projection
        self._is_whole = projection.whole
        self._nesting_limit = nesting_limit
        self._plan = (
            json_walk.Plan(projection, _decode, nesting_limit, prunes) if COMPILED else None
        )

    def read(self, payload: bytes) -> Shape:
        """Raises `Undecodable`."""
        if self._is_whole:
            return decode_json(payload, self._nesting_limit)
        shapes, declined = self.walk([payload])
        if declined:
            return self._projection.project(decode_json(payload, self._nesting_limit))
        return shapes[0]

    def walk(self, payloads: Sequence[Any], skip: int = 0) -> Walked:
        """Skips the first `skip` bytes of each payload."""
        if self._plan is not None:
            try:
                return self._plan.read_payloads(payloads, skip)
            except RecursionError:
                pass
        return decline_all(payloads)


def keep_tape(request_state: dict[object, Any]) -> None:
    """Have the next walk of a batch's values keep what it validates, for a `Census` after it."""
    if COMPILED:
        request_state[json_walk.Tape] = json_walk.Tape()


def decode_json(payload: bytes, nesting_limit: int) -> Value:
    """The whole value, from the library alone. Raises `Undecodable`."""
    if not payload.isascii():
        payload = payload.removeprefix(BOM_UTF8)
        check_text(payload)
    # Each level and each value takes two bytes, so a short document is within the limits.
    if len(payload) > 2 * nesting_limit and nests_deeper_than(payload, nesting_limit):
        raise nested_too_deeply(nesting_limit)
    if len(payload) > 2 * MAX_VALUES and count_values(payload) > MAX_VALUES:
        raise too_many_values()
    try:
        try:
            value: Value = _decode(payload)
        except msgspec.ValidationError:
            # msgspec refuses a very long integer and has no hook for one.
            _check_syntax(payload)
            value = json.loads(payload.decode(), parse_float=Decimal, parse_int=_integer)
    except RecursionError:
        raise nested_too_deeply(nesting_limit) from None
    except ArithmeticError:
        raise Undecodable("holds a number with an exponent beyond 10^18") from None
    except (msgspec.DecodeError, ValueError) as error:
        cause = str(error).removeprefix("JSON is malformed: ") if payload else "it is empty"
        raise Undecodable(f"is not JSON: {cause[:1].lower()}{cause[1:]}") from None
    return value


def _integer(digits: str) -> int | Decimal:
    # Making an int takes quadratic time, and Python refuses to beyond 4,300 digits.
    return int(digits) if len(digits) <= _LONGEST_INT else Decimal(digits)
