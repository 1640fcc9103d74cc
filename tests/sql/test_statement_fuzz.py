"""Any statement loads or is refused cleanly, and a loaded one judges any record."""

import re

from hypothesis import given
from hypothesis import strategies as st

from dqgate.plugin import ConfigError, NewRecord
from dqgate.sql.functions import BY_NAME, CASTS
from tests.support.statements import batch, load

AWKWARD = r"""
null true 0 -1 2.5 -0.0 1e999999999999999999 -1e-999999999999999999 1e30 "" "x" "7"
"1e99999999999999999" "9999-12-31T23:59:59-23:00" "0001-01-01" "12:00" [] {} [[1],null,{"b":1}]
{"b":[1,"x"]} 253402300800000
"""
VALUES = [*AWKWARD.split(), "9" * 4200]
RECORDS = [
    *(f'{{"a": {a}, "b": {b}}}' for a in VALUES for b in VALUES[::3]),
    NewRecord(),
    NewRecord(b"\xff", b"\xff", [("h", b"\xff")], -(2**62)),
    NewRecord(b"[1]", b"5", [("h", None)]),
]

ATOMS = r"""
a b a.b a[0] a[*] a[*].b a[*][*] a.b[*] $ $[0] record.key record.key[0] record.value
record.header.h record.timestamp record.offset record.partition NOW() NULL TRUE 0 -3 1.5 1e50 'x'
'7' '2024-01-01'
"""
OPERATORS = ["=", "<>", "<", ">=", "+", "-", "*", "/", "%", "AND", "OR"]
SUFFIXES = [
    "IS NULL",
    "IS NOT TRUE",
    "NOT LIKE '%'",
    "REGEXP '.'",
    "IN (1, 2)",
    "+ INTERVAL 1 YEAR",
]


def compounds(inner):
    def form(template, *parts):
        return st.builds(template.format, *parts)

    arguments = st.lists(inner, min_size=1, max_size=3).map(", ".join)
    return st.one_of(
        form("({} {} {})", inner, st.sampled_from(OPERATORS), inner),
        form("({} {})", inner, st.sampled_from(SUFFIXES)),
        form("({} {})", st.sampled_from(["NOT", "-"]), inner),
        form("{}({})", st.sampled_from(sorted(BY_NAME)), inner | arguments),
        form("CAST({} AS {})", inner, st.sampled_from([*CASTS, "DECIMAL(5, 2)"])),
        form("({} IN ({}))", inner, arguments),
        form("({} BETWEEN {} AND {})", inner, inner, inner),
        form("CASE WHEN {} THEN {} ELSE {} END", inner, inner, inner),
    )


EXPRESSIONS = st.recursive(st.sampled_from(ATOMS.split()), compounds, max_leaves=8)
STATEMENTS = st.builds("SELECT a AS c FROM t WHERE {} <> {}".format, EXPRESSIONS, EXPRESSIONS)
FRAGMENTS = r"""
( ) [ ] , . ; ' " ` \ -- /* */ {# * ! ?? :: -> << 1e 0x NOT NULL IS IN AS FROM CASE END ESCAPE
INTERVAL SELECT ISNULL AT TIME ZONE COLLATE '$.' DATE
"""
JUNK = st.text(max_size=3) | st.sampled_from(FRAGMENTS.split())


def load_and_judge(statement):
    try:
        plugin = load(statement)
    except ConfigError as error:
        assert re.match(r"statement: line \d+, column \d+: \S", str(error))
        return
    for violation in plugin.judge(batch(*RECORDS)).violations:
        assert 0 < len(violation.reasons[0].detail or violation.reasons[0].condition) < 2000


@given(STATEMENTS)
def test_ill_typed_expressions_never_raise(statement):
    load_and_judge(statement)


@given(STATEMENTS, st.lists(st.tuples(st.integers(0, 99), st.integers(0, 2), JUNK), min_size=1))
def test_damaged_statements_are_refused_cleanly(statement, edits):
    words = re.findall(r"\w+|\W", statement)
    for place, removed, junk in edits[:2]:
        start = place % (len(words) + 1)
        words[start : start + removed] = [junk]
    load_and_judge("".join(words))


@given(st.text(r"a\d[]^$()|*+?{1}-:.<xp"), st.sampled_from(["REGEXP", "LIKE"]))
def test_any_pattern_compiles_or_is_refused_cleanly(pattern, operator):
    load_and_judge(f"SELECT * FROM t WHERE b {operator} '{pattern}'")
