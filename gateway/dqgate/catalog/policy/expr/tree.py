"""The syntax tree, and the error that points into its source."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields

MAX_DEPTH = 100
TOO_DEEP = f"the expression is nested more than {MAX_DEPTH} levels deep"


class ExprError(Exception):
    """An expression that can't be compiled or evaluated."""

    def __init__(self, cause: str, at: int) -> None:
        super().__init__(cause)
        self.at = at
        """An index into the source."""


class OverBudget(ExprError):
    """An evaluation that was stopped because it took too long."""


@dataclass(frozen=True, slots=True)
class Node:
    at: int


@dataclass(frozen=True, slots=True)
class Literal(Node):
    value: bool | int | float | str | None


@dataclass(frozen=True, slots=True)
class Name(Node):
    """A variable. Inside a predicate, `#` and `#index` are variables too."""

    name: str


@dataclass(frozen=True, slots=True)
class Array(Node):
    items: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Map(Node):
    pairs: tuple[tuple[Node, Node], ...]


@dataclass(frozen=True, slots=True)
class Member(Node):
    """`base.key` or `base[key]`."""

    base: Node
    key: Node


@dataclass(frozen=True, slots=True)
class Slice(Node):
    base: Node
    start: Node | None
    stop: Node | None


@dataclass(frozen=True, slots=True)
class MethodCall(Node):
    base: Node
    name: str
    arguments: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class UnlessNil(Node):
    """The left side of `?.`. When it is nil, so is the enclosing `Chain`."""

    operand: Node


@dataclass(frozen=True, slots=True)
class Chain(Node):
    """A run of members that has a `?.` in it."""

    operand: Node


@dataclass(frozen=True, slots=True)
class Call(Node):
    name: str
    arguments: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Loop(Node):
    """A call such as `all(items, body)`, which evaluates `body` for each item."""

    name: str
    items: Node
    body: Node


@dataclass(frozen=True, slots=True)
class Unary(Node):
    operator: str
    operand: Node


@dataclass(frozen=True, slots=True)
class Binary(Node):
    operator: str
    left: Node
    right: Node


@dataclass(frozen=True, slots=True)
class Conditional(Node):
    condition: Node
    then: Node
    otherwise: Node


@dataclass(frozen=True, slots=True)
class Let(Node):
    name: str
    value: Node
    body: Node


def walk(root: Node) -> Iterator[Node]:
    """The node and all below it, in the order they are written."""
    pending: list[object] = [root]
    while pending:
        match pending.pop():
            case Node() as node:
                yield node
                pending += (getattr(node, each.name) for each in reversed(fields(node)))
            case tuple() as several:
                pending += reversed(several)
