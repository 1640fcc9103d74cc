"""Random well-typed conditions must be TRUE, FALSE and NULL for the same rows as in DuckDB.

Left out, because the two differ by design: division that isn't exact (DuckDB's is a float's),
mixed types, CONCAT's NULLs (ours is DuckDB's `||`) and SUBSTRING from position 0 or before.
"""

import random
import re

import duckdb
import pytest

from tests.support.statements import invalid, where

NUMBERS = ["0", "1", "2", "3", "-1", "-7", "18", "0.5", "-2.5", "1.25", "19.99"]
INTEGERS = [number for number in NUMBERS if "." not in number]
TEXTS = ["", "a", "A", "ab", "abc", " a ", "é", "a%", "10", "9", "a\nb", "ab\n"]
COLUMNS = {
    "i": ("BIGINT", INTEGERS),
    "j": ("BIGINT", INTEGERS),
    "big": ("BIGINT", [str(2**53 + n) for n in range(3)]),
    "d": ("DECIMAL(8, 2)", NUMBERS),
    "s": ("VARCHAR", TEXTS),
    "t": ("VARCHAR", TEXTS),
    "b": ("BOOLEAN", ["true", "false"]),
}
LEAVES = {
    "N": ["i", "j", "d"] * 5 + [f"({number})" for number in NUMBERS],
    "S": ["s", "t"] * 8 + [f"'{text}'" for text in TEXTS],
    "B": ["b", "i > 0", "s = t", "d <= j", "big = 9007199254740993", "big - i > 9007199254740992"],
    "op": ["=", "<>", "!=", "<", "<=", ">", ">="],
    "not": ["", "NOT"],
    "like": ["a%", "%b", "_", "%", "a_%", "", "%a%", "a!%"],
    "regex": ["a", "^a", "b$", r"^\d+$", "(?i)^a$", "^[[:alpha:]]{2,}$", "a.b", "^(a|9)*$"],
    "small": ["1", "2", "3"],
}
# A pair is our spelling and DuckDB's, with the same symbols in the same order.
FORMS = {
    "N": [
        *(f"(<N> {symbol} <N>)" for symbol in "+-"),
        "((<N>) % 3)",
        "(<N> * i)",
        "<N> + j * 2",
        ("((<N>) / 4)", "((<N>) * 0.25)"),
        "(- (<N>))",
        "ABS(<N>)",
        "ROUND(<N>)",
        "ROUND(<N>, 1)",
        "CAST(<N> AS BIGINT)",
        "LENGTH(<S>)",
        "COALESCE(<N>, <N>)",
        "CASE WHEN <B> THEN <N> WHEN <B> THEN <N> END",
    ],
    "S": [
        *(f"{name}(<S>)" for name in ("LOWER", "UPPER", "TRIM")),
        "TRIM(LEADING 'ab' FROM <S>)",
        "SUBSTRING(<S>, <small>)",
        "SUBSTRING(<S>, <small>, <small>)",
        ("CONCAT(<S>, <S>)", "(<S> || <S>)"),
        "CAST(i AS VARCHAR)",
        "COALESCE(<S>, <S>)",
        "CASE <N> WHEN <N> THEN <S> ELSE <S> END",
    ],
    "B": [
        *["<N> <op> <N>", "<S> <op> <S>", "<B> AND <B>", "<B> OR <B>", "NOT <B>", "(<B>)"] * 2,
        "(<B>) = (<B>)",
        "(<B>) IS <not> NULL",
        "(<B>) IS <not> TRUE",
        "<N> IS <not> NULL",
        "<N> <not> IN (<N>, <N>)",
        "<N> <not> IN (1, 0.5, NULL)",
        "<N> <not> IN (1, 0.5, 18)",
        "<S> <not> IN ('a', '10')",
        "<N> <not> BETWEEN <N> AND <N>",
        "<S> <not> BETWEEN 'A' AND 'ab'",
        "<S> <not> LIKE '<like>' ESCAPE '!'",
        ("<S> REGEXP '<regex>'", "regexp_matches(<S>, '<regex>')"),
        "CASE WHEN <B> THEN <B> ELSE <B> END",
    ],
}


def generate(rng, symbol, depth):
    if symbol not in FORMS or depth == 0:
        leaf = rng.choice(LEAVES[symbol])
        return leaf, leaf
    form = rng.choice(FORMS[symbol])
    ours, theirs = (form, form) if isinstance(form, str) else form
    for inner in re.findall(r"<(\w+)>", ours):
        mine, other = generate(rng, inner, rng.randrange(depth))
        ours, theirs = ours.replace(f"<{inner}>", mine, 1), theirs.replace(f"<{inner}>", other, 1)
    return ours, theirs


@pytest.fixture(scope="module")
def table():
    """The same rows in DuckDB and as JSON."""
    rng = random.Random(0)
    rows = [[rng.choice([*values, None]) for _, values in COLUMNS.values()] for _ in range(60)]
    with duckdb.connect(config={"threads": 1}) as database:
        columns = ", ".join(f"{name} {kind}" for name, (kind, _) in COLUMNS.items())
        database.execute(f"CREATE TABLE data ({columns})")
        database.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(COLUMNS))})", rows)
        documents = database.execute("SELECT to_json(data) FROM data ORDER BY rowid").fetchall()
        yield database, [document for (document,) in documents]


@pytest.mark.parametrize("seed", range(10))
def test_conditions_agree_with_duckdb(table, seed):
    database, documents = table
    rng = random.Random(seed)
    for _ in range(40):
        ours, theirs = generate(rng, "B", 4)
        expected = database.execute(f"SELECT {theirs} FROM data ORDER BY rowid").fetchall()
        for condition, wanted in ((ours, True), (f"NOT ({ours})", False)):
            failing = [index for index, (truth,) in enumerate(expected) if truth is not wanted]
            assert invalid(where(condition), *documents) == failing, condition
