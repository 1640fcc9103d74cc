"""What each operator and function gives. The expected values are model-labelled."""

import time
from datetime import UTC, date, datetime
from datetime import time as time_of_day
from decimal import Decimal

import pytest

from dqgate.plugin import Batch, NewRecord
from dqgate.sql.compiler import compile_terms
from dqgate.sql.statement import parse_statement
from tests.support.statements import batch, invalid, load, where

T, F, N = True, False, None


def truth(condition, value):
    """TRUE, FALSE or NULL, checked to be the same whether it is tested or used as a value."""

    def holds(text):
        return not invalid(where(text, allowTombstones=False), value)

    outcomes = {T: holds(condition), F: holds(f"NOT ({condition})")}
    outcomes[N] = holds(f"({condition}) IS NULL")
    (outcome,) = (outcome for outcome, held in outcomes.items() if held)
    return outcome


COMPARISONS = [
    ("a = 0.1", '{"a": 0.10}', T),
    ("a = 0.1", '{"a": 0.1000000000000000000000001}', F),
    ("a + b = 0.3", '{"a": 0.1, "b": 0.2}', T),
    ("a = 1000", '{"a": 1e3}', T),
    ("a > 1e400", '{"a": 1e401}', T),
    ("a > 18", '{"a": 1e999999999999}', T),
    ("a > 18", '{"a": %s}' % ("9" * 5000), T),
    ("a = 18446744073709551617", {"a": 2**64 + 1}, T),
    ("a = .5", {"a": 0.5}, T),
    ("a == 1 AND a != 2", {"a": 1}, T),
    ("18 < a", {"a": 19}, T),
    ("a = '1.0'", {"a": 1}, T),
    ("a = '1.0'", {"a": "1"}, F),
    ("a < b", {"a": "10", "b": "9"}, T),
    ("a < b", {"a": "10", "b": 9}, F),
    ("a = -5", {"a": "-5.0"}, T),
    *[("a <> 7", {"a": text}, N) for text in ["", " 1", "1\n", "1_0", "١", "NaN", "inf", "0x1"]],
    ("a = 1", {"a": True}, N),
    ("a = TRUE", {"a": 1}, N),
    ("a = 'true'", {"a": True}, N),
    ("a = b", {"a": [1], "b": [1]}, N),
    ("a = b", {}, N),
    ("a = 'A'", {"a": "a"}, F),
    ("a", {"a": True}, T),
    ("a AND TRUE", {"a": 1}, N),
    ("a IS TRUE", {"a": 1}, F),
    ("a IS NOT FALSE", {}, T),
    ("a > 0 AND b > 0", {"b": 0}, F),
    ("a > 0 OR b > 0", {"b": 0}, N),
    ("a = 1 OR a = 2 AND b = 3", {"a": 1, "b": 0}, T),
    ("NOT a = 1 AND b = 1", {"a": 1, "b": 0}, F),
    ("a IN (1, 2.5)", '{"a": 2.50}', T),
    ("a IN (1, 2)", {"a": "2"}, T),
    ("a IN (1, 2)", {"a": True}, N),
    ("a IN ('1', 'x')", {"a": 2}, N),
    ("a IN (1, NULL)", {"a": 2}, N),
    ("a NOT IN (b, 3)", {"a": 2, "b": 1}, T),
    ("a BETWEEN -1 AND 1.5", {"a": "1.5"}, T),
    ("a BETWEEN b AND 1", {"a": 2}, F),
    ("a NOT BETWEEN 'a' AND 'c'", {"a": "b"}, F),
]
FUNCTIONS = [
    ("a / 2 = 3.5", {"a": 7}, T),
    ("a % 3 = -1", {"a": -7}, T),
    ("a % 0 = 0", {"a": 7}, N),
    ("a / 0.0 = 0", {"a": 0}, N),
    ("a * 2 + 1 = 7", {"a": "3"}, T),
    ("-a = - -2", {"a": -2}, T),
    ("a + 1 > a", '{"a": 1e999999999}', N),
    (
        "ABS(a) = 1.00000000000000000000000000000001",
        '{"a": -1.00000000000000000000000000000001}',
        T,
    ),
    ("ROUND(a) = -3", {"a": -2.5}, T),
    ("ROUND(a, 2) = 1.01", {"a": 1.005}, T),
    ("ROUND(a, -1) = 30", {"a": 25}, T),
    ("ROUND(1.5, a) = 2", {"a": -(10**30)}, N),
    ("LENGTH(a) = 2", {"a": "😀é"}, T),
    ("LENGTH(a) = 3 AND a[2] = 3", {"a": [1, 2, 3]}, T),
    ("length(a) = 4", {"a": True}, N),
    ("LOWER(a) = 'éa' AND UPPER(a) = 'ÉA'", {"a": "Éa"}, T),
    ("TRIM(a) = 'x'", {"a": "  x "}, T),
    ("TRIM(LEADING '0' FROM a) = '10'", {"a": "0010"}, T),
    ("TRIM(TRAILING FROM a) = ' x'", {"a": " x "}, T),
    ("SUBSTRING(a, 2, 2) = 'bc' AND SUBSTRING(a FROM 2 FOR 1) = 'b'", {"a": "abcd"}, T),
    ("SUBSTRING(a, -2) = 'cd' AND SUBSTRING(a, 0) = '' AND SUBSTR(a, -9) = ''", {"a": "abcd"}, T),
    ("CONCAT(a, '-', b, c) = 'x-1.50true'", '{"a": "x", "b": 1.50, "c": true}', T),
    ("CONCAT(a, 'x') = 'x'", {}, N),
    ("COALESCE(a, b, 5) = 0", {"b": 0}, T),
    ("JSON_TYPE(a) = 'INTEGER' AND JSON_TYPE(b) = 'DOUBLE'", {"a": 1, "b": 1.5}, T),
    ("JSON_TYPE($) = 'ARRAY'", [], T),
    ("JSON_TYPE(a) = 'STRING'", {"a": None}, N),
    ("CAST(a AS INT) = 3", {"a": "2.5"}, T),
    ("CAST(a AS INT) = 3", {"a": "three"}, N),
    ("CAST(a AS INT) > 0", '{"a": 1e999999999}', N),
    ("CAST(a AS DECIMAL(4, 2)) = 12.35", {"a": 12.345}, T),
    ("CAST(a AS DECIMAL(4, 2)) > 0", {"a": 99.999}, N),
    ("CAST(a AS DOUBLE PRECISION) = 1.5", {"a": "1.5"}, T),
    ("CAST(a AS VARCHAR(2)) = '12'", {"a": 123}, T),
    ("CAST(a AS BOOLEAN)", {"a": "False"}, F),
    ("CASE WHEN a > 0 THEN TRUE END", {}, N),
    ("CASE a WHEN 1 THEN 'x' WHEN 2 THEN 'y' ELSE 'z' END = 'y'", {"a": 2}, T),
]
MOMENTS = [
    ("CAST(a AS TIMESTAMP) = '2024-01-01T01:00:00+01:00'", {"a": 1704067200000}, T),
    ("CAST(a AS TIMESTAMP) = 1704067200000.5", {"a": "2024-01-01 00:00:00.0005"}, T),
    ("CAST(a AS DATE) = '2024-01-02'", {"a": "2024-01-01T23:00:00-02:00"}, T),
    ("CAST(a AS DATE) > 0", {"a": "2023-02-29"}, N),
    ("CAST(a AS DATE) > 0", {"a": "0001-01-01T00:00:00+10:00"}, N),
    ("CAST(a AS TIME) < '12:00'", {"a": "2024-01-01T11:59:59Z"}, T),
    ("a >= DATE '2024-01-01'", {"a": "1704067200000"}, T),
    ("a < TIMESTAMP '2024-01-01 00:00:00'", {"a": "yesterday"}, N),
    ("a + INTERVAL 1 MONTH = '2024-02-29'", {"a": "2024-01-31"}, T),
    ("INTERVAL '2 hours' + a = '2024-01-01T02:00Z'", {"a": "2024-01-01"}, T),
    ("a - INTERVAL '-1' DAY = 86400000", {"a": 0}, T),
    ("a + INTERVAL -1 DAY = 0", {"a": 86400000}, T),
    ("a + INTERVAL 9000 YEARS > 0", {"a": "2024-01-01"}, N),
    ("CAST(a AS DATE) - b = 86400000", {"a": "2024-01-02", "b": "2024-01-01"}, T),
    ("COALESCE(NOW(), 1 = 1) > a", {"a": 0}, T),
    ("a < NOW() AND a < CURRENT_DATE AND a < current_timestamp", {"a": "2020-01-01"}, T),
]
PATTERNS = [
    ("a RLIKE '(?i)^AB'", {"a": "abc"}, T),
    ("a NOT REGEXP 'x'", {"a": "abc"}, T),
    ("a REGEXP 'true'", {"a": True}, N),
    ("a REGEXP '^1.50$'", '{"a": 1.50}', T),
    (r"a REGEXP '^[\d.]+\D$'", {"a": "1.2٣"}, T),
    (r"a REGEXP '^[^\d]$'", {"a": "٣"}, T),
    (r"a REGEXP '^[\w-.]+$'", {"a": "a-b.c"}, T),
    (r"a REGEXP '^[]\d]+$'", {"a": "]1"}, T),
    (r"a REGEXP '^\\\\d$'", {"a": r"\d"}, T),
    (r"a REGEXP '\bcat\b'", {"a": "a cat."}, T),
    (r"a REGEXP '^\<\p{Lu}\>$'", {"a": "<É>"}, T),
    (r"a REGEXP '^\w{1,255}\s\W\B\S$'", {"a": "a_1 éé"}, T),
    ("a LIKE '_.%'", {"a": "é.\nx"}, T),
    ("a LIKE '_.%'", {"a": "ab"}, F),
    ("a LIKE 'A'", {"a": "a"}, F),
    ("a LIKE 'a'", {"a": "a\n"}, F),
    (r"a LIKE '5\%'", {"a": "50"}, F),
    ("a NOT LIKE '5!%' ESCAPE '!'", {"a": "5%"}, F),
    (r"a = 'it\'s \\ \n'", {"a": "it's \\ \\n"}, T),
]
ITEMS = {"a": [{"n": 1, "m": 2, "t": [1, 2]}, {"n": 3, "m": 4, "t": [3]}], "top": 3}
PATHS = [
    ("record.value.a.b = 1 AND $.a['b'] = 1 AND `a`.\"b\" = 1", {"a": {"b": 1}}, T),
    ("'$.a-b[0]' = 1", {"a-b": [1]}, T),
    ("a = '$.a'", {"a": "$.a"}, T),
    ('"a.b" = 1', {"a": {"b": 1}}, N),
    ('"a""b" = 1 AND `c\\d` = 2', {'a"b': 1, "c\\d": 2}, T),
    ('$.record.key = 1 AND "record".key = 1', {"record": {"key": 1}}, T),
    ("$[1] = 2", [1, 2], T),
    ("a[5] = 1", {"a": [1]}, N),
    ("a[0] = 'x'", {"a": "x"}, N),
    ("a.b = 1 AND a IS NOT NULL", {"a": {"b": 1}}, T),
    ("a.b = 1 OR a[0].c = 2", {"a": [{"c": 2}]}, T),
    ("f1 = 1 AND f0 = 0", {"f0": 0, "f1": 1}, T),
    ("a[*].n < a[*].m", ITEMS, T),
    ("a[*].n <= top + 0", ITEMS, T),
    ("a[*].n >= a[0].n", ITEMS, T),
    ("a[*].t[*] >= a[*].n", ITEMS, T),
    ("a[*].t[*] = a[*].n", ITEMS, F),
    ("a[*].t[0] = a[*].n AND LENGTH(a) = 2", ITEMS, T),
    ("a[*].n NOT IN (1)", ITEMS, F),
    ("NOT a[*].n IN (1)", ITEMS, T),
    ("a[*].n * CASE WHEN a[*].m = 2 THEN 3 ELSE 1 END = 3", ITEMS, T),
    ("a[*] IS NOT NULL", {"a": [1, None]}, F),
    ("a[*] > 0", {"a": [None, 1]}, N),
    ("a[*] > 0", {"a": [None, 0]}, F),
    ("a[*] > 0", {"a": 5}, N),
    ("a[*].n > 0", {"a": [5]}, N),
    ("a[*].n > 0", {}, N),
    ("a[*] < NOW() - INTERVAL 1 DAY", {"a": ["2020-01-01", 0]}, T),
    ("a[*] IS TRUE AND a[*]", {"a": [True, True]}, T),
]


@pytest.mark.parametrize(
    ("condition", "value", "expected"),
    [*COMPARISONS, *FUNCTIONS, *MOMENTS, *PATTERNS, *PATHS],
    ids=lambda part: str(part)[:50],
)
def test_condition(condition, value, expected):
    assert truth(condition, value) is expected


KEYWORDS = r"""
key order type timestamp date time interval end from in like is as case when select and values
group limit offset index table user left count desc cast now Order End set show
"""


@pytest.mark.parametrize("name", KEYWORDS.split())
def test_a_field_may_be_named_like_a_keyword(name):
    plugin = where(f"{name} = 1 AND a.{name} = 1 AND {name} IS NOT NULL")
    assert invalid(plugin, {name: 1, "a": {name: 1}}, {name: 2, "a": {name: 1}}) == [1]


@pytest.mark.parametrize(
    ("condition", "value", "valid"),
    [
        ("a = 19.99", 19.99, True),
        ("a IN (19.99)", 19.99, True),
        ("a = 9007199254740993", 9007199254740992.0, False),
        ("a > 0.1000000000000000001", 0.1, False),
        ("a <> 1 OR NOT a = 1", float("nan"), False),
        ("a > 1 AND a - a IS NULL AND ROUND(a) IS NULL", float("inf"), True),
        ("a REGEXP '^19.99$'", 19.99, True),
        ("a = 19.99", Decimal("19.990"), True),
        ("a = '2024-01-01' AND a = 1704067200000", date(2024, 1, 1), True),
        ("a = '2024-01-01T00:00:00Z'", datetime(2024, 1, 1), True),
        ("a LIKE '2024-01-01T%Z'", datetime(2024, 1, 1, tzinfo=UTC), True),
        ("a BETWEEN '09:00' AND '17:00:00'", time_of_day(12), True),
        ("a = 'x'", b"x", False),
        ("CAST(a AS TEXT) = 'x' AND LENGTH(a) = 1", b"x", True),
    ],
)
def test_values_that_only_schemas_give(condition, value, valid):
    program = compile_terms(parse_statement(f"SELECT * FROM t WHERE {condition}").terms)
    ((_, projection),) = program.columns
    assert (not program.run(batch("{}"), [projection.project({"a": value})])) == valid


@pytest.mark.parametrize(
    ("condition", "headers", "expected"),
    [
        ("record.header.a.b-1.c = 'x'", [("a.b-1.c", b"x")], T),
        ("record.header.\"a b\" = 'x' AND record.header['a b'] = 'x'", [("a b", b"x")], T),
        ("record.header.n - 1 = 1", [("n", b"2")], T),
        ("record.header.In = 'x'", [("in", b"x"), ("IN", b"x")], N),
        ("record.header.a IS NULL", [("a", b"x"), ("a", None)], T),
        ("record.header.a IS NULL", [("a", b"\xff")], F),
        ("record.header.a <> 'x'", [("a", b"\xff")], N),
    ],
)
def test_headers(condition, headers, expected):
    assert truth(condition, NewRecord(headers=headers)) is expected


def test_offset_is_the_index_in_the_batch_as_sent():
    sent = Batch("t", 0, [NewRecord(), NewRecord()], [1, 4])
    assert [v.index for v in where("record.offset = 4").judge(sent).violations] == [0]


def test_now_is_the_time_of_judging():
    plugin = where("record.timestamp BETWEEN NOW() - INTERVAL 1 HOUR AND NOW()")
    now = time.time_ns() // 1_000_000
    records = [NewRecord(timestamp=now + shift) for shift in (-3_700_000, 0, 3_700_000)]
    assert invalid(plugin, *records) == [0, 2]


def test_an_alias_hides_a_field_in_where_but_not_in_the_select_list():
    plugin = load("SELECT LOWER(a) AS a, a raw, b.c AS d FROM t WHERE a <> raw AND d.e = 1")
    assert invalid(plugin, *[{"a": a, "b": {"c": {"e": 1}}} for a in "Xx"]) == [1]


def test_comments_case_and_a_final_semicolon():
    plugin = load("/* a */ select /*+ b */ * -- c\r\nfrom t where a = '--' /* d */ aNd b = 1; -- e")
    assert invalid(plugin, {"a": "--", "b": 1}, {"a": "--", "b": 2}) == [1]
