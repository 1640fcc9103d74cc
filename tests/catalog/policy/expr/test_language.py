import pytest

from dqgate.catalog.policy.expr import ExprError, OverBudget, Program
from dqgate.catalog.policy.expr.values import ANY, map_of

TYPES = {"v": map_of(ANY)}
NAMES = {"v": {"n": 2, "s": "text", "list": [1, 2, 3], "rows": [{"a": 1}, {"a": 2}], "no": None}}

# An expression, then its value.
VALUES = r"""
1_000 + 0x10 + 0b11 + 0o7                     => 1026
.5 + 1e1                                      => 10.5
'it\'s' + "\t\u00e9" + `\d`                   => "it's\té\\d"
1 + 2 * 3 - -4                                => 11
7 / 2                                         => 3.5
1 / 0 > 1e308                                 => true
[-7 % 3, 7 % -3]                              => [-1, 1]
[2 ** 3 ** 2, -2 ^ 2]                         => [512, -4]
[1 == 1.0, v.n == "2", v.n == true, v.no == nil] => [true, false, false, true]
[1 < 2 < 3, 3 > 2 > 2, "a" < "b", 2 >= 2, 2 <= 1] => [true, false, true, true, false]
true or false and false                       => true
not true or true                              => true
!(true && false || false)                     => true
false and v.list[9] > 0                       => false
true or v.list[9] > 0                         => true
v.n > 1 ? "big" : "small"                     => "big"
false ? 1 : true ? 2 : 3                      => 2
if v.n == 1 { "a" } else if v.n == 2 { "b" } else { "c" } => "b"
let x = v.n * 2; x + x                        => 8
[v.no ?? 5, 0 ?? 5, v.no?.a.b, v.no?.[0] ?? 1] => [5, 0, nil, 1]
[v["s"], v.list[-1], v.rows[1].a, v.absent]   => ["text", 3, 2, nil]
[v.list[1:], v.list[:1], v.s[1:3]]            => [[2, 3], [1], "ex"]
{a: 1, "b c": 2}["b c"]                       => 2
[2 in v.list, 9 not in 1..3, "s" in v, 1 in v.no, true in v.list] => [true, true, true, false, false]
[v.s contains "ex", v.s startsWith "te", v.s not endsWith "xt"] => [true, true, false]
[v.s matches "e.t", v.s matches "^ex", v.s matches "(?i)TEXT"] => [true, false, true]
" A.b " | trim() | lower() | split(".")       => ["a", "b"]
[all(v.list, # > 0), any(v.list, # > 3), none(v.list, {# > 2}), one(v.list, # == 2)] => [true, false, false, true]
[all([], false), any([], true), none([], true), one([], true)] => [true, false, true, false]
v.rows | filter(.a > 1) | map(#.a * 10)       => [20]
map(v.list, #index)                           => [0, 1, 2]
map(v.rows, count(1..#.a, # > 0))             => [1, 2]
[count([true, false]), sum(v.list), find(v.list, # > 1), findIndex(v.list, # > 2)] => [1, 6, 2, 2]
[len("é"), len(v.list), len({a: 1})]          => [1, 3, 1]
[split("a.b.c", ".", 2), split("", "."), split("ab", "")] => [["a", "b.c"], [""], ["a", "b"]]
[indexOf("abab", "b"), lastIndexOf("abab", "b"), indexOf("a", "z")] => [1, 3, -1]
[upper("a"), trim("_a_", "_"), trimPrefix("ab", "a"), trimSuffix("ab", "b")] => ["A", "a", "b", "a"]
[hasPrefix("ab", "a"), hasSuffix("ab", "a"), replace("aa", "a", "b")] => [true, false, "bb"]
[join(["a", "b"], "-"), keys({a: 1}), values({a: 1})] => ["a-b", ["a"], [1]]
[first(v.list), last(v.list), first([]), get(v.list, 9)] => [1, 3, nil, nil]
[sort([2, 1]), reverse([1, 2]), uniq([1, 1, 2]), flatten([1, [2]]), concat([1], [2])] => [[1, 2], [2, 1], [1, 2], [1, 2], [1, 2]]
[abs(-1), min(2, 1), max(v.list), int("7"), float("1.5"), string(true)] => [1, 1, 3, 7, 1.5, "true"]
1 /* one */ + 1                               => 2
"""  # noqa: E501


@pytest.mark.parametrize("row", VALUES.strip().splitlines())
def test_value(row):
    expression, value = row.split(" => ")
    assert Program(f"({expression}) == {value}", TYPES).holds(NAMES)
    assert not Program(f"({expression}) != {value}", TYPES).holds(NAMES)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "expected a value"),
        ("v.n = 1", "compare with =="),
        ("true AND true", "write and"),
        ("v.n == null", "did you mean nil"),
        ("True", "did you mean true"),
        ("'open", "no closing quote"),
        ("v.s == “a”", "typographic quote"),
        (r'v.s matches "\d"', "double the backslash"),
        ('v.s matches "("', "bad regular expression"),
        ("1 + 1", "must be true or false"),
        ('1 == "1"', "doesn't apply to int and string"),
        ('1 in ["1"]', "doesn't apply to int and array of string"),
        ('"a" in "abc"', "write text contains part"),
        ('["a"] contains "a"', "write item in array"),
        ("1 and true", "doesn't apply to int and bool"),
        ("1.5 % 2 == 0", "doesn't apply to float and int"),
        ('not "a" == "b"', "must be bool"),
        ("v.n ?? 1 > 0", "add parentheses"),
        ("lenn(v) > 0", "did you mean len"),
        ("len(1) > 0", "argument 1 of len must be"),
        ("len() > 0", "len takes 1 argument"),
        ("all(v.list)", "takes an array and a predicate"),
        ("all([1], #)", "the predicate of all must be bool"),
        ("# > 0", "belong in a predicate"),
        ('__import__("os") != nil', "unknown function __import__"),
        ('"".__class__ != nil', "has no field __class__"),
        ("9223372036854775808 > 0", "64 bits"),
        pytest.param("(" * 500 + "true" + ")" * 500, "nested more than", id="deep"),
        pytest.param("true" + " and true" * 500, "nested more than", id="chain"),
        pytest.param("true" + " " * 20_000, "longer than", id="long"),
    ],
)
def test_refused_at_load(source, message):
    with pytest.raises(ExprError) as caught:
        Program(source, TYPES)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("v.n", "must be true or false"),
        ("v.no > 0", "give an unset value a default"),
        ("v.no.a == 1", "use ?."),
        ("v.list[3] == 1", "out of range"),
        ("v.n % 0 == 1", "by zero"),
        ("v.s.__class__ == nil", "has no field __class__"),
        ("v.s.upper() == nil", "has no method upper"),
        ('v.s matches v.s + "("', "bad regular expression"),
        ("9223372036854775807 + v.n > 0", "64 bits"),
        ("len(1..1000000000) > 0", "a range can't hold"),
    ],
)
def test_refused_once_the_values_are_known(source, message):
    program = Program(source, TYPES)
    with pytest.raises(ExprError) as caught:
        program.holds(NAMES)
    assert message in str(caught.value)


def doubling(step):
    lets = "".join(f"let x{n + 1} = {step.replace('@', f'x{n}')}; " for n in range(60))
    return f'let x0 = "text"; {lets} x60 != nil'


@pytest.mark.parametrize(
    "source",
    [
        "all(1..9999, all(1..9999, # > 0))",
        'none(1..9999, "a" matches "b" + string(#))',
        pytest.param(doubling("@ + @"), id="text"),
        pytest.param(doubling("[@, @]"), id="arrays"),
    ],
)
def test_work_is_bounded(source, monkeypatch):
    monkeypatch.setattr("dqgate.catalog.policy.expr.evaluator.MAX_STEPS", 50_000)
    with pytest.raises(OverBudget):
        Program(source, TYPES).holds(NAMES)


@pytest.mark.parametrize(
    "shape", ["({})", "not ({})", "all([1], {})", "[{}][0]", "false ? true : {}"]
)
def test_no_depth_overflows_the_stack(shape):
    source, outcomes = "true", set()
    for depth in range(120):
        source = shape.format(source)
        if depth % 7 == 0:
            try:
                outcomes.add(type(Program(source, TYPES).holds(NAMES)))
            except ExprError as error:
                outcomes.add(str(error))
    assert outcomes == {bool, "the expression is nested more than 100 levels deep"}
