"""Text to tokens."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from dqgate.catalog.policy.expr.tree import ExprError
from dqgate.catalog.policy.expr.values import INTEGERS

_TOKEN = re.compile(
    r"""
      (?P<skip>   \s+ | //[^\n]* | /\*.*?\*/ )
    | (?P<number> 0[xXoObB]\w* | (?:\d[\d_]*(?:\.(?!\.)[\d_]*)? | \.\d[\d_]*) (?:[eE][+-]?\d+)? )
    | (?P<string> "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*' | `[^`]*` )
    | (?P<word>   (?:[^\W\d]|\$)[\w$]* )
    | (?P<symbol> \#\w* | \?\.(?!\d) | \?\? | \.\. | \*\* | [=!<>]= | && | \|\| | /(?!\*)
                | [-+*%^<>=!?:;,.|()\[\]{}] )
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(
    r"\\(?:(?P<hex>x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|(?P<octal>[0-3][0-7]{2})|.)",
    re.DOTALL,
)
_ESCAPES = dict(zip("abfnrtv\\'\"`?", "\a\b\f\n\r\t\v\\'\"`?", strict=True))
_SYNONYMS = {"&&": "and", "||": "or", "!": "not", "^": "**"}


@dataclass(frozen=True, slots=True)
class Token:
    kind: Literal["literal", "word", "symbol", "end"]
    text: str
    at: int
    value: int | float | str | None = None


def tokens(source: str) -> Iterator[Token]:
    at = 0
    while at < len(source):
        found = _TOKEN.match(source, at)
        if found is None:
            raise ExprError(_unreadable(source[at]), at)
        text = found.group()
        match found.lastgroup:
            case "number":
                yield Token("literal", text, at, _number(text, at))
            case "string":
                yield Token("literal", text, at, _string(text, at))
            case "word":
                yield Token("word", text, at)
            case "symbol":
                yield Token("symbol", _SYNONYMS.get(text, text), at)
        at = found.end()
    yield Token("end", "", len(source.rstrip()))


def _unreadable(character: str) -> str:
    if character in "\"'`":
        return "this string has no closing quote"
    if character == "/":
        return "this comment has no closing */"
    if character in "“”„‘’":
        return f"{character} is a typographic quote; write \" or '"
    return f"unexpected character {character!r}"


def _number(text: str, at: int) -> int | float:
    digits = text.replace("_", "").lower()
    prefixed = digits.startswith(("0x", "0o", "0b"))
    try:
        if not prefixed and not digits.isdigit():
            return float(digits)
        number = int(digits, 0 if prefixed else 10)
    except ValueError:
        raise ExprError("this is not a valid number", at) from None
    if number not in INTEGERS:
        raise ExprError("this integer doesn't fit in 64 bits", at)
    return number


def _string(text: str, at: int) -> str:
    def unescape(escape: re.Match[str]) -> str:
        if escape["octal"]:
            return chr(int(escape["octal"], 8))
        if escape["hex"]:
            code = int(escape["hex"][1:], 16)
            if code <= sys.maxunicode and not 0xD800 <= code <= 0xDFFF:
                return chr(code)
        elif character := _ESCAPES.get(escape.group()[1]):
            return character
        raise ExprError(
            f"unknown escape {escape.group()}; double the backslash, or quote with backticks",
            at + 1 + escape.start(),
        )

    return text[1:-1] if text[0] == "`" else _ESCAPE.sub(unescape, text[1:-1])
