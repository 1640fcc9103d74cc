"""Generates one Python function that tests a rule's terms on every record of a batch.

For `age > 18 AND email IS NOT NULL` it is, in outline:

    def run(batch, column0):
        failures = []
        for index, row0 in enumerate(column0):
            if row0 is None: row0 = k0
            x1 = row0.f616765
            x2 = row0.f656d61696c
            if not (x1 > k1 if type(x1) is int else k2(x1, k1)):
                failures.append((index, 0, (x1,), None))
            if not (x2 is not None):
                failures.append((index, 1, (x2,), None))
        return failures

The source holds only this module's own text and `ScalarFunction.inline` templates. A field's name
reaches it in hexadecimal, and every other name, number and pattern of a rule as a global `kN`, so
nothing a user writes becomes code.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from itertools import groupby
from typing import Any, TypeAlias

from dqgate.formats.projection import Projection
from dqgate.formats.reading import Part
from dqgate.plugin import ConfigError
from dqgate.sql import values
from dqgate.sql.budget import ScanBudget
from dqgate.sql.expression import (
    And,
    Call,
    Case,
    Compare,
    Constant,
    Every,
    Expression,
    FieldRef,
    Input,
    IsNull,
    Labelled,
    Loop,
    Metadata,
    Not,
    Or,
    ScalarFunction,
    Term,
    free_elements,
    inputs,
    walk,
)
from dqgate.sql.scopes import GeneratedModule, VariableScope

FailedElements: TypeAlias = dict[FieldRef | Labelled, tuple[tuple[int | None, ...], Any]]
"""For each of `repeated_inputs`: its indexes and value at the first element that wasn't TRUE."""
TermFailure: TypeAlias = tuple[int, int, tuple[Any, ...], FailedElements | None]
"""The record's index, the term's index, the values of `single_inputs`, and any failed elements."""

OVER_BUDGET: FailedElements = {}
"""This very object is the failed elements of a term that has used up its `ScanBudget`."""

_PYTHON_OPERATORS = {"=": "==", "<>": "!="}
_COMPARABLE_UNLESS_TEXT = values.NATIVELY_COMPARABLE - {str}


@dataclass(frozen=True, slots=True)
class Program:
    columns: Sequence[tuple[Part, Projection | None]]
    """What to read from each record: a projection of a part, or with None the part as text."""
    run: Callable[..., list[TermFailure]]
    """Takes the batch, then each column's decoded values. Returns failures in record order."""
    source: str


def compile_terms(terms: Sequence[Term]) -> Program:
    module = GeneratedModule([term.condition for term in terms])
    scope = module.record
    try:
        for field, run in groupby(enumerate(terms), lambda each: _only_field(each[1].condition)):
            numbered = list(run)
            conditions = [term.condition for _, term in numbered]
            combined = field and _combined_test(scope, field, conditions)
            if combined:
                scope.lines.append(f"if not {combined}:")
            for number, term in numbered:
                _emit_term(scope, number, term, "    " if combined else "")
        source = module.source()
        exec(compile(source, "<rule>", "exec"), module.globals)
    except (RecursionError, MemoryError):
        raise ConfigError("the rule is too complex to compile; split it into several") from None
    return Program(module.columns, module.globals["run"], source)


def _emit_term(scope: VariableScope, number: int, term: Term, indent: str) -> None:
    failed_elements = "None"
    if _has_loop(term.condition):
        failed_elements = "failed_elements"
        scope.lines.append("failed_elements = {}")
    emitter, scope.module.budget = _Emitter(scope), ""
    input_values = "".join(f"{emitter.value(each)}, " for each in single_inputs(term.condition))
    test = emitter.true(term.condition)
    if budget := scope.module.budget:
        test = f"({test} and {budget}.remaining >= 0)"
        failed_elements += f" if {budget}.remaining >= 0 else {scope.module.constant(OVER_BUDGET)}"
        scope.labelled.clear()  # A later term must not reuse a value that the budget cut short.
    failure = f"(index, {number}, ({input_values}), {failed_elements})"
    scope.lines.append(f"{indent}if not {test}: failures.append({failure})")


def _only_field(condition: Expression) -> FieldRef | None:
    match inputs(condition):
        case [FieldRef() as field] if not _has_loop(condition):
            return field
    return None


def _combined_test(
    scope: VariableScope, field: FieldRef, conditions: Sequence[Expression]
) -> str | None:
    """Returns one test for consecutive terms on a field, which checks the value's class only once.

    The class is the first for which a function of the field has an inline template. If this test
    fails, the generated code tests the terms one by one.
    """
    kinds = (
        kind
        for condition in conditions
        for node in walk(condition)
        if isinstance(node, Call) and node.arguments[:1] == (field,)
        for kind in node.function.inline
    )
    if (kind := next(kinds, None)) is None:
        return None
    name = scope.read(field)
    tests = map(_Emitter(scope, {name: kind}).true, conditions)
    return f"(type({name}) is {scope.module.constant(kind)} and {' and '.join(tests)})"


def single_inputs(condition: Expression) -> list[Input | Labelled]:
    """What a reason quotes that has one value per record."""
    return [node for node in _quoted(condition) if not free_elements(node)]


def repeated_inputs(condition: Expression) -> list[FieldRef | Labelled]:
    """What a reason quotes that has a value for each element of an array."""
    return [
        node
        for node in _quoted(condition)
        if (isinstance(node, Labelled) or (isinstance(node, FieldRef) and node.in_record))
        and free_elements(node)
    ]


def _quoted(condition: Expression) -> list[Input | Labelled]:
    nodes = walk(condition, into_labelled=False)
    return list(dict.fromkeys(node for node in nodes if isinstance(node, Input | Labelled)))


class _Emitter:
    """Writes Python expressions. Each is a name, a call or in parentheses."""

    def __init__(self, scope: VariableScope, classes: Mapping[str, type] | None = None) -> None:
        self._scope = scope
        self._classes = classes or {}
        """The class of each variable that an enclosing test has already checked."""
        self._constant = scope.module.constant

    def true(self, node: Expression) -> str:
        """Returns code that is truthy if the node is TRUE. Unlike `value`, it can stop at NULL."""
        return self._test(node, True)

    def _test(self, node: Expression, wanted: bool) -> str:
        match node:
            case Not(operand):
                return self._test(operand, not wanted)
            case And(operands) | Or(operands) if operands:
                connective = " and " if isinstance(node, And) == wanted else " or "
                return f"({connective.join(self._test(operand, wanted) for operand in operands)})"
            case IsNull(operand):
                name, first = self._variable(operand)
                if name in self._classes:
                    return f"({not wanted})"
                return f"({first} {'is' if wanted else 'is not'} None)"
            case Compare() | Call(ScalarFunction(is_condition=True)) if wanted:
                return self.value(node)
        return f"({self.value(node)} is {wanted})"

    def value(self, node: Expression) -> str:
        match node:
            case Constant(constant):
                return self._constant(constant)
            case Call() | Compare() | Loop():
                return self._hoisted(node)
            case Labelled():
                return self._labelled(node)
            case IsNull():
                return self.true(node)
            case Not(operand):
                return f"{self._constant(values.negation)}({self.value(operand)})"
            case And(operands) | Or(operands):
                connect = values.conjunction if isinstance(node, And) else values.disjunction
                return f"{self._constant(connect)}([{', '.join(map(self.value, operands))}])"
            case Case(branches, otherwise):
                chain = (
                    f"{self.value(then)} if {self.true(when)} else " for when, then in branches
                )
                return f"({''.join(chain)}{self.value(otherwise)})"
        return self._scope.read(node)

    def _labelled(self, node: Labelled) -> str:
        """Computes the value once, for both the test and the reason."""
        scope = self._scope.outermost_with(free_elements(node))
        if node not in scope.labelled:
            scope.labelled[node] = scope.assign(_Emitter(scope).value(node.operand))
        return self._scope.capture(scope, scope.labelled[node])

    def _hoisted(self, node: Call | Compare | Loop) -> str:
        """Hoists the computation out of every loop whose element it doesn't read."""
        elements = free_elements(node)
        scope = self._scope.outermost_with(elements)
        if inputs(node) == [Metadata("now")] and not elements and not _has_loop(node):
            scope = scope.module.batch
        emitter = _Emitter(scope, self._classes)
        match node:
            case Call():
                source = emitter._call(node)
            case Compare():
                source = emitter._compare(node)
            case Loop():
                source = emitter._loop(node)
        return source if scope is self._scope else self._scope.capture(scope, scope.assign(source))

    def _variable(self, node: Expression) -> tuple[str, str]:
        """Returns a variable for the node's value, and the code that sets it at its first use."""
        source = self.value(node)
        if source.isidentifier():
            return source, source
        name = self._scope.module.name("t")
        return name, f"({name} := {source})"

    def _call(self, node: Call) -> str:
        function = self._constant(node.function.evaluate)
        if node.function.scans and self._scope.element:
            return f"{function}({', '.join(map(self._scanned, node.arguments))})"
        if not node.function.inline:
            return f"{function}({', '.join(map(self.value, node.arguments))})"
        name, first = self._variable(node.arguments[0])
        rest = [self.value(argument) for argument in node.arguments[1:]]
        if not all(map(str.isidentifier, rest)):
            return f"{function}({', '.join((first, *rest))})"
        call = f"{function}({', '.join((name, *rest))})"
        inline = node.function.inline.items()
        fast = [(kind, code.format(name, *rest, call=call), "") for kind, code in inline]
        return self._by_class(name, first, fast, call)

    def _scanned(self, argument: Expression) -> str:
        """An argument in a loop. One that all the elements share is charged for at each use."""
        value, module = self.value(argument), self._scope.module
        if isinstance(argument, Constant) or self._scope.element in free_elements(argument):
            return value
        module.budget = module.budget or module.record.assign(f"{self._constant(ScanBudget)}()")
        return f"{self._scope.capture(module.record, module.budget)}.spend({value})"

    def _compare(self, node: Compare) -> str:
        compare = self._constant(values.COMPARISONS[node.operator])
        symbol = _PYTHON_OPERATORS.get(node.operator, node.operator)
        left, first = self._variable(node.left)
        right, second = self._variable(node.right)
        plain, exact = f"{left} {symbol} {right}", f"{compare}({left}, {right})"
        constant = node.right.value if isinstance(node.right, Constant) else None
        comparable = values.NATIVELY_COMPARABLE
        if node.on_texts:
            exact = f"({self._constant(node.on_texts)}({left}, {right}) or {exact})"
            constant, comparable = None, _COMPARABLE_UNLESS_TEXT
        fast: list[tuple[type, str, str]]
        if type(constant) in (str, bool):
            fast = [(type(constant), plain, "")]
        elif isinstance(constant, int | Decimal):
            fast = [(int, plain, ""), (Decimal, plain, "")]
            # Floats sort like the decimals that they stand for. The guard leaves NaN to `exact`.
            as_float = float(Decimal(constant))
            if Decimal(repr(as_float)) == constant:
                code = f"{left} {symbol} {self._constant(as_float)}"
                fast.insert(isinstance(constant, int), (float, code, f" and {left} == {left}"))
        elif type(constant) is datetime and constant.tzinfo is UTC:
            fast = [(datetime, plain, f" and {left}.tzinfo is {self._constant(UTC)}")]
        else:
            same_class = f"type({first}) is type({second}) in {self._constant(comparable)}"
            return f"({plain} if {same_class} else {exact})"
        return self._by_class(left, first, fast, exact)

    def _by_class(
        self, name: str, first: str, fast: Sequence[tuple[type, str, str]], otherwise: str
    ) -> str:
        """Branches on the variable's class. `fast` holds a class, its code and any extra guard."""
        for kind, code, guard in fast:
            if self._classes.get(name) is kind:
                return f"({code} if True{guard} else {otherwise})" if guard else f"({code})"
        chain = (
            f"({code}) if type({name if number else first}) is {self._constant(kind)}{guard} else "
            for number, (kind, code, guard) in enumerate(fast)
        )
        return f"({''.join(chain)}{otherwise})"

    def _loop(self, node: Loop) -> str:
        loop = self._scope.loop_over(node, self._scope.assign(self.value(node.array)))
        outcome = _Emitter(loop).value(node.body)
        if not isinstance(node, Every):
            before = [f"if type({loop.array}) is not list: return None", "result = []"]
            return loop.finish(before, [f"result.append({outcome})"])
        if node.variable:
            outcome = f"None if {loop.index} is None else {outcome}"
        on_failure, on_success = [], []
        for each in repeated_inputs(node.body):
            key = self._constant(each)
            if (elements := free_elements(each)) - free_elements(node) == {node.element}:
                indexes = loop.indexes(each) if isinstance(each, FieldRef) else "()"
                found = f"({indexes}, {_Emitter(loop).value(each)})"
                on_failure.append(f"    failed_elements.setdefault({key}, {found})")
            elif node.element in elements:
                # An inner loop's failure is no reason if this element passed all the same.
                on_success.append(
                    f"if result and outcome is True: failed_elements.pop({key}, None)"
                )
        step = [
            f"outcome = {outcome}",
            "if outcome is not True:",
            *on_failure,
            "    if outcome is False: return False",
            "    result = None",
            *on_success,
        ]
        return loop.finish(["result = True"], step)


def _has_loop(node: Expression) -> bool:
    return any(isinstance(each, Loop) for each in walk(node))
