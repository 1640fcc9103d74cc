"""Plain JSON, read exactly and only as far as a projection asks.

msgspec does the work. It skips unread fields without checking their UTF-8 or their depth, so
those two are checked here, on the bytes.
"""

from __future__ import annotations

import json
from array import array
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from itertools import accumulate
from types import GenericAlias
from typing import Any

import msgspec
from pydantic_core import SchemaValidator, core_schema

from dqgate.formats.projection import Projection, Shape, Undecodable, Value

_nesting_limit = 256

MAX_VALUES = 1_000_000
"""In one payload. A value costs as little as two bytes there, and a hundred once it is read."""

_CHUNK = 1 << 16
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_LONGEST_INT = 4000
_DECODING_ERRORS = (msgspec.DecodeError, ValueError, ArithmeticError, RecursionError)
_check_syntax = msgspec.json.Decoder(msgspec.Raw).decode


def set_nesting_limit(levels: int) -> None:
    """Set how deep a key or value may nest, for every reader in this process."""
    global _nesting_limit
    _nesting_limit = levels


def nesting_limit() -> int:
    return _nesting_limit


class JsonReader:
    """Reads JSON payloads into the shape of one projection."""

    def __init__(self, projection: Projection) -> None:
        self._projection = projection
        self._decode: Callable[[bytes], Shape]
        try:
            self._decode = msgspec.json.Decoder(_type_of(projection), float_hook=Decimal).decode
        except ValueError:
            # msgspec takes no field name with a quote, a backslash or a control character.
            self._decode = self._decode_in_full

    def read(self, payload: bytes) -> Shape:
        """Raises `Undecodable`."""
        if not payload.isascii():
            payload = payload.removeprefix(BOM_UTF8)
            decode_text(payload)
        if len(payload) > 2 * _nesting_limit and _nests_too_deeply(payload):
            raise _too_deep()
        if len(payload) > 2 * MAX_VALUES and _count_values(payload) > MAX_VALUES:
            raise too_many_values()
        try:
            return self._decode(payload)
        except _DECODING_ERRORS:
            return self._decode_in_full(payload)

    def read_leading(self, payloads: Sequence[bytes | None]) -> list[Shape]:
        """The shapes of the payloads, up to the first that needs `read` or is no JSON.

        This is the usual path of a whole batch, so every loop in it runs in C.
        """
        shapes: list[Shape] = []
        # Each level takes two brackets, so a short document can't be too deep.
        short = 2 * _nesting_limit
        if not _length_check(short)(payloads):
            long = [payload for payload in payloads if payload and len(payload) > short]
            if max(map(len, long)) > 2 * MAX_VALUES or any(map(_nests_too_deeply, long)):
                return shapes
        # `extend` keeps what it had appended when the iterator raises. A null is a TypeError.
        with suppress(TypeError, Undecodable, *_DECODING_ERRORS):
            shapes.extend(map(self._decode, payloads))  # type: ignore[arg-type]
        decoded: Sequence[bytes] = payloads[: len(shapes)]  # type: ignore[assignment]
        return shapes if _all_utf8(decoded) else []

    def _decode_in_full(self, payload: bytes) -> Shape:
        """For a field of an unexpected kind or a very long integer, and to name a fault."""
        try:
            _check_syntax(payload)
            value: Value = json.loads(payload.decode(), parse_float=Decimal, parse_int=_integer)
        except RecursionError:
            raise _too_deep() from None
        except ArithmeticError:
            raise Undecodable("holds a number with an exponent beyond 10^18") from None
        except (msgspec.DecodeError, ValueError) as error:
            cause = str(error).removeprefix("JSON is malformed: ") if payload else "it is empty"
            raise Undecodable(f"is not JSON: {cause[:1].lower()}{cause[1:]}") from None
        return self._projection.project(value)


def decode_text(payload: bytes) -> str:
    """Raises `Undecodable`."""
    try:
        return payload.decode()
    except UnicodeDecodeError as error:
        raise Undecodable(f"is not valid UTF-8 (byte {error.start})") from None


def too_many_values() -> Undecodable:
    return Undecodable(f"holds more than {MAX_VALUES:,} values")


def _type_of(projection: Projection) -> Any:
    if projection.elements is not None:
        return GenericAlias(list, _type_of(projection.elements)) | None
    if projection.whole:
        return Any
    names = {projection.attribute(name): name for name in projection.fields}
    fields = [(slot, _type_of(projection.fields[name]), None) for slot, name in names.items()]
    return msgspec.defstruct("Row", fields, rename=names, gc=False) | None


def _integer(digits: str) -> int | Decimal:
    # Making an int takes quadratic time, and Python refuses to beyond 4,300 digits.
    return int(digits) if len(digits) <= _LONGEST_INT else Decimal(digits)


def _too_deep() -> Undecodable:
    return Undecodable(f"is nested more than {_nesting_limit} levels deep")


def _all_utf8(payloads: Sequence[bytes]) -> bool:
    try:
        return all(map(bytes.isascii, payloads)) or all(map(bytes.decode, payloads))
    except UnicodeDecodeError:
        return False


@cache
def _length_check(longest: int) -> Callable[[Sequence[bytes | None]], bool]:
    """Whether no payload is longer, in half the time that `max` and `len` take."""
    each = core_schema.nullable_schema(core_schema.bytes_schema(max_length=longest, strict=True))
    return SchemaValidator(core_schema.list_schema(each, fail_fast=True)).isinstance_python


def _nests_too_deeply(payload: bytes) -> bool:
    # Unlike `count`, `replace` searches with memchr.
    if len(payload) - len(payload.replace(b"{", b"").replace(b"[", b"")) <= _nesting_limit:
        return False
    depth = 0
    for brackets in _outside_strings(payload, b"[]{}"):
        steps = array("b", brackets.translate(_DEPTH_STEPS))
        if max(accumulate(steps, initial=depth)) > _nesting_limit:
            return True
        depth += sum(steps)
    return False


def _count_values(payload: bytes) -> int:
    """Each value but the outermost follows one of these marks."""
    return sum(map(len, _outside_strings(payload, b",[{")))


def _outside_strings(payload: bytes, marks: bytes) -> Iterator[bytes]:
    """The marks that no string holds, in chunks: quotes mustn't become millions of pieces."""
    unescaped = payload.replace(b"\\\\", b"").replace(b'\\"', b"")
    others = bytes(range(256)).translate(None, marks + b'"')
    structure = unescaped.translate(None, others).replace(b'""', b"")
    in_string = 0
    for start in range(0, len(structure), _CHUNK):
        pieces = structure[start : start + _CHUNK].split(b'"')
        yield b"".join(pieces[in_string::2])
        in_string = (in_string + len(pieces) - 1) % 2
