"""A parsed statement, and the way from any of its nodes back to the text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from sqlglot import exp
from sqlglot.tokenizer_core import Token


class Refusal(Exception):
    """Something that a statement may not say, at an offset into its text."""

    def __init__(self, cause: str, offset: int) -> None:
        super().__init__(cause)
        self.offset = offset


class Name(exp.Expression, exp.Condition):
    """A path as written: `this` is its steps, and `quote` the mark around the first, if any."""

    arg_types: ClassVar = {"this": True, "quote": False}


@dataclass(frozen=True, slots=True)
class Syntax:
    text: str
    tokens: Sequence[Token]
    select: exp.Select

    def offset(self, node: exp.Expr) -> int:
        """Where the node starts, or else the nearest one around it whose place is known."""
        return self._tokens(node)[0].start

    def written(self, node: exp.Expr) -> str:
        """The node as the user wrote it, on one line and without comments."""
        tokens = self._tokens(node)
        gaps = ["", *(" " * (after.start > before.end + 1) for before, after in pairwise(tokens))]
        return "".join(
            gap + self.text[token.start : token.end + 1]
            for gap, token in zip(gaps, tokens, strict=True)
        )

    def _tokens(self, node: exp.Expr) -> Sequence[Token]:
        while "span" not in node.meta and node.parent is not None:
            node = node.parent
        first, end = node.meta.get("span", (0, len(self.tokens)))
        return self.tokens[first:end]
