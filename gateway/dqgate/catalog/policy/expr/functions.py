"""The built-in functions: one table entry each, with its signature and what it does."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from dqgate.catalog.policy.expr.values import (
    ANY,
    BOOL,
    FLOAT,
    INT,
    INTEGERS,
    NUMBER,
    STRING,
    Fault,
    Type,
    Value,
    array_of,
    as_text,
    identity,
    item_of,
    require,
    type_of,
)

MAX_TEXT = 10_000_000

_TEXT, _INT, _ARRAY, _MAP, _ANYTHING = ("string",), ("int",), ("array",), ("map",), ()


@dataclass(frozen=True)
class Function:
    parameters: Sequence[tuple[str, ...]]
    """The kinds that each one accepts."""
    result: Type | Callable[[Type], Type]
    """A type, or how it follows from the first argument's."""
    run: Callable[..., Value]
    optional: int = 0
    variadic: bool = False

    def result_type(self, name: str, arguments: Sequence[Type]) -> Type:
        most = len(self.parameters)
        least = most - self.optional
        if len(arguments) < least or (len(arguments) > most and not self.variadic):
            count = f"{least} or more" if self.variadic else f"{least} or {most}"
            count = count if self.variadic or self.optional else str(most)
            raise Fault(f"{name} takes {count} argument{'s' * (count != '1')}")
        for index, argument in enumerate(arguments):
            kinds = self.parameters[min(index, most - 1)]
            require(f"argument {index + 1} of {name}", argument, *kinds)
        return self.result if isinstance(self.result, Type) else self.result(arguments[0])


@dataclass(frozen=True)
class Loop:
    body: tuple[str, ...]
    """The kinds that the predicate may give."""
    result: Callable[[Type, Type], Type]
    """From the types of an item and of the predicate."""
    run: Callable[[Iterable[tuple[Value, Value]]], Value]
    """Takes each item with the predicate's value, lazily, so that it can stop early."""
    body_is_optional: bool = False


def _same(first: Type) -> Type:
    return first


def _bounded(length: int) -> None:
    if length > MAX_TEXT:
        raise Fault(f"the result would be longer than {MAX_TEXT:,} characters")


def _split(text: str, separator: str, parts: int = -1) -> list[str]:
    if parts == 0:
        return []
    if separator:
        return text.split(separator, max(parts - 1, -1))
    return [*text[: parts - 1], text[parts - 1 :]] if 0 < parts < len(text) else list(text)


def _replace(text: str, old: str, new: str, count: int = -1) -> str:
    _bounded(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new, max(count, -1))


def _join(items: list[Value], separator: str = "") -> str:
    for item in items:
        require("each item to join", type_of(item), "string")
    _bounded(sum(map(len, items)) + len(items) * len(separator))
    return separator.join(items)


def _offset(text: str, index: int) -> int:
    """Go counts a position in bytes of UTF-8."""
    return index if index < 0 else len(text[:index].encode(errors="surrogatepass"))


def _get(collection: Value, key: Value) -> Value:
    if isinstance(collection, list):
        require("an array's index", type_of(key), "int")
        return collection[key] if -len(collection) <= key < len(collection) else None
    require("a map's key", type_of(key), "string")
    return None if collection is None else collection.get(key)


def _sort(items: list[Value], order: str = "asc") -> list[Value]:
    if order not in ("asc", "desc"):
        raise Fault('the order must be "asc" or "desc"')
    kinds = _TEXT if items and isinstance(items[0], str) else NUMBER
    for item in items:
        require("each item to sort", type_of(item), *kinds)
    return sorted(items, reverse=order == "desc")


def _flatten(items: Iterable[Value]) -> list[Value]:
    return [leaf for item in items for leaf in (_flatten(item) if type(item) is list else [item])]


def _numbers(arguments: Iterable[Value]) -> list[Value]:
    numbers = _flatten(arguments)
    for number in numbers:
        require("each item", type_of(number), *NUMBER)
    return numbers


def _int(value: int | float | str) -> int:
    if isinstance(value, str) and not re.fullmatch(r"[+-]?[0-9]{1,19}", value):
        raise Fault(f"{value[:40]!r} is not an integer")
    if isinstance(value, float) and not INTEGERS.start <= value < INTEGERS.stop:
        raise Fault(f"{value} doesn't fit in an integer")
    return int(value)


def _float(value: int | float | str) -> float:
    try:
        return float(value)
    except ValueError:
        raise Fault(f"{str(value)[:40]!r} is not a number") from None


FUNCTIONS = {
    "len": Function([_TEXT + _ARRAY + _MAP], INT, len),
    "lower": Function([_TEXT], STRING, str.lower),
    "upper": Function([_TEXT], STRING, str.upper),
    "trim": Function([_TEXT, _TEXT], STRING, str.strip, optional=1),
    "trimPrefix": Function([_TEXT, _TEXT], STRING, str.removeprefix),
    "trimSuffix": Function([_TEXT, _TEXT], STRING, str.removesuffix),
    "hasPrefix": Function([_TEXT, _TEXT], BOOL, str.startswith),
    "hasSuffix": Function([_TEXT, _TEXT], BOOL, str.endswith),
    "indexOf": Function([_TEXT, _TEXT], INT, lambda text, part: _offset(text, text.find(part))),
    "lastIndexOf": Function(
        [_TEXT, _TEXT], INT, lambda text, part: _offset(text, text.rfind(part))
    ),
    "split": Function([_TEXT, _TEXT, _INT], array_of(STRING), _split, optional=1),
    "replace": Function([_TEXT, _TEXT, _TEXT, _INT], STRING, _replace, optional=1),
    "join": Function([_ARRAY, _TEXT], STRING, _join, optional=1),
    "keys": Function([_MAP], array_of(STRING), list),
    "values": Function([_MAP], lambda of: array_of(item_of(of)), lambda of: list(of.values())),
    "get": Function([(*_ARRAY, *_MAP, "nil"), _TEXT + _INT], item_of, _get),
    "first": Function([_ARRAY], item_of, lambda items: _get(items, 0)),
    "last": Function([_ARRAY], item_of, lambda items: _get(items, -1)),
    "reverse": Function([_ARRAY], _same, lambda items: items[::-1]),
    "sort": Function([_ARRAY, _TEXT], _same, _sort, optional=1),
    "uniq": Function([_ARRAY], _same, lambda items: [*{identity(i): i for i in items}.values()]),
    "flatten": Function([_ARRAY], array_of(ANY), _flatten),
    "concat": Function([_ARRAY], array_of(ANY), lambda *arrays: [*chain(*arrays)], variadic=True),
    "abs": Function([NUMBER], _same, abs),
    "min": Function(
        [NUMBER + _ARRAY], ANY, lambda *of: min(_numbers(of), default=None), variadic=True
    ),
    "max": Function(
        [NUMBER + _ARRAY], ANY, lambda *of: max(_numbers(of), default=None), variadic=True
    ),
    "int": Function([NUMBER + _TEXT], INT, _int),
    "float": Function([NUMBER + _TEXT], FLOAT, _float),
    "string": Function([_ANYTHING], STRING, as_text),
}


def _counting(result: Type, run: Callable[[Iterable[Value]], Value], bare: bool = False) -> Loop:
    """A loop that needs only the predicate's verdicts."""
    return Loop(("bool",), lambda *_: result, lambda pairs: run(ok for _, ok in pairs), bare)


LOOPS = {
    "all": _counting(BOOL, all),
    "any": _counting(BOOL, any),
    "none": _counting(BOOL, lambda verdicts: not any(verdicts)),
    "one": _counting(BOOL, lambda verdicts: sum(verdicts) == 1),
    "count": _counting(INT, sum, bare=True),
    "findIndex": _counting(INT, lambda oks: next((i for i, ok in enumerate(oks) if ok), None)),
    "find": Loop(
        ("bool",), lambda item, _: item, lambda pairs: next((i for i, ok in pairs if ok), None)
    ),
    "filter": Loop(
        ("bool",), lambda item, _: array_of(item), lambda pairs: [i for i, ok in pairs if ok]
    ),
    "map": Loop(_ANYTHING, lambda _, body: array_of(body), lambda pairs: [v for _, v in pairs]),
    "sum": Loop(NUMBER, lambda _, body: body, lambda pairs: sum(v for _, v in pairs), True),
}
