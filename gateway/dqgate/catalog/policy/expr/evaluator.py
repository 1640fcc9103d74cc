"""Walks a checked tree, within a budget of steps."""

from collections.abc import Iterator, Mapping

from dqgate.catalog.policy.expr import members, operators, tree
from dqgate.catalog.policy.expr.functions import FUNCTIONS, LOOPS
from dqgate.catalog.policy.expr.tree import ExprError, Node, OverBudget
from dqgate.catalog.policy.expr.values import INTEGERS, Fault, Value, require, type_of

MAX_STEPS = 1_000_000
_CHARACTERS_PER_STEP = 32
_STEPS_PER_PATTERN = 10_000

Scope = Mapping[str, Value]


class _NilInChain(Exception):
    """Unwinds from `?.` to the end of its chain."""


class Evaluator:
    def __init__(self) -> None:
        self._steps = 0
        self._patterns: set[str] = set()

    def visit(self, node: Node, scope: Scope) -> Value:
        try:
            self._spend(1)
            return getattr(self, f"_{type(node).__name__.lower()}")(node, scope)
        except Fault as fault:
            error = OverBudget if self._steps > MAX_STEPS else ExprError
            raise error(str(fault), node.at) from None

    def each(self, node: tree.Loop, scope: Scope) -> Iterator[tuple[Value, Value]]:
        """A loop's items, each with the value of its predicate."""
        items = self.visit(node.items, scope)
        require(f"argument 1 of {node.name}", type_of(items), "array")
        for index, item in enumerate(items):
            value = self.visit(node.body, {**scope, "#": item, "#index": index})
            require(f"the predicate of {node.name}", type_of(value), *LOOPS[node.name].body)
            yield item, value

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise Fault(f"the expression takes more than {MAX_STEPS:,} steps")

    def _weigh(self, value: Value, depth: int = 0) -> Value:
        """Charge for a value by its size, since a few steps can double it again and again."""
        if isinstance(value, str):
            self._spend(len(value) // _CHARACTERS_PER_STEP)
        elif isinstance(value, list | dict):
            if depth == tree.MAX_DEPTH:
                raise Fault(f"a value is nested more than {tree.MAX_DEPTH} levels deep")
            self._spend(len(value))
            for part in value if isinstance(value, list) else [*value, *value.values()]:
                self._weigh(part, depth + 1)
        elif isinstance(value, int) and value not in INTEGERS:
            raise Fault("an integer doesn't fit in 64 bits")
        return value

    def _truth(self, what: str, node: Node, scope: Scope) -> Value:
        value = self.visit(node, scope)
        require(what, type_of(value), "bool")
        return value

    def _literal(self, node: tree.Literal, scope: Scope) -> Value:
        return node.value

    def _name(self, node: tree.Name, scope: Scope) -> Value:
        return scope[node.name]

    def _array(self, node: tree.Array, scope: Scope) -> Value:
        return self._weigh([self.visit(item, scope) for item in node.items])

    def _map(self, node: tree.Map, scope: Scope) -> Value:
        pairs = [(self.visit(key, scope), self.visit(value, scope)) for key, value in node.pairs]
        for key, _ in pairs:
            require("a map's key", type_of(key), "string")
        return self._weigh(dict(pairs))

    def _member(self, node: tree.Member, scope: Scope) -> Value:
        return members.member(self.visit(node.base, scope), self.visit(node.key, scope))

    def _slice(self, node: tree.Slice, scope: Scope) -> Value:
        base = self.visit(node.base, scope)
        start = self.visit(node.start, scope) if node.start else 0
        stop = self.visit(node.stop, scope) if node.stop else INTEGERS[-1]
        members.slice_type(type_of(base), [type_of(start), type_of(stop)])
        return self._weigh(base[start:stop])

    def _methodcall(self, node: tree.MethodCall, scope: Scope) -> Value:
        base = self.visit(node.base, scope)
        arguments = [self.visit(argument, scope) for argument in node.arguments]
        return self._weigh(members.call_method(base, node.name, arguments))

    def _unlessnil(self, node: tree.UnlessNil, scope: Scope) -> Value:
        value = self.visit(node.operand, scope)
        if value is None:
            raise _NilInChain
        return value

    def _chain(self, node: tree.Chain, scope: Scope) -> Value:
        try:
            return self.visit(node.operand, scope)
        except _NilInChain:
            return None

    def _call(self, node: tree.Call, scope: Scope) -> Value:
        function = FUNCTIONS[node.name]
        arguments = [self.visit(argument, scope) for argument in node.arguments]
        function.result_type(node.name, [type_of(argument) for argument in arguments])
        if function.run is not len:
            self._weigh(arguments)
        return self._weigh(function.run(*arguments))

    def _loop(self, node: tree.Loop, scope: Scope) -> Value:
        return self._weigh(LOOPS[node.name].run(self.each(node, scope)))

    def _unary(self, node: tree.Unary, scope: Scope) -> Value:
        return self._weigh(operators.unary(node.operator, self.visit(node.operand, scope)))

    def _binary(self, node: tree.Binary, scope: Scope) -> Value:
        operator = node.operator
        if operator in ("and", "or"):
            what = f"each side of {operator}"
            left = self._truth(what, node.left, scope)
            return left if left == (operator == "or") else self._truth(what, node.right, scope)
        left = self.visit(node.left, scope)
        if operator == "??":
            return self.visit(node.right, scope) if left is None else left
        right = self.visit(node.right, scope)
        self._weigh([left, right])
        if operator == "matches" and isinstance(right, str) and right not in self._patterns:
            self._patterns.add(right)
            self._spend(_STEPS_PER_PATTERN)
        return self._weigh(operators.binary(operator, left, right))

    def _conditional(self, node: tree.Conditional, scope: Scope) -> Value:
        holds = self._truth("a condition", node.condition, scope)
        return self.visit(node.then if holds else node.otherwise, scope)

    def _let(self, node: tree.Let, scope: Scope) -> Value:
        return self.visit(node.body, {**scope, node.name: self.visit(node.value, scope)})
