import pytest

from dqgate.plugin import ConfigError, NewRecord
from tests.support.statements import invalid, load, reasons, where


@pytest.mark.parametrize("name", ["my-topic.v1", "order", "1st-2.5e_x", "_a.0x-1.", "from-in"])
@pytest.mark.parametrize("quote", ["", '"', "`"])
def test_from_names_one_topic_exactly(name, quote):
    plugin = load(f"SELECT * FROM {quote}{name}{quote} WHERE a = 1")
    assert plugin.topics == (name,)
    assert plugin.guards(name)
    assert not any(map(plugin.guards, [name.upper(), name + "x", name[1:]]))
    assert invalid(plugin, {"a": 1}, {"a": 2}) == [1]


def test_topic_regex_replaces_from_and_matches_in_full():
    plugin = where("a = 1", topicRegex=r"orders-\d+|users")
    names = ["orders-1", "users", "orders-1-dlq", "old-users", "t"]
    assert list(filter(plugin.guards, names)) == ["orders-1", "users"]
    assert plugin.topics == ()


@pytest.mark.parametrize("pattern", ["*", ""])
def test_a_bad_topic_regex_is_refused(pattern):
    with pytest.raises(ConfigError, match=r"^topicRegex: "):
        where("a = 1", topicRegex=pattern)


def test_the_error_header_holds_the_statement_as_configured():
    statement = "select *  FROM t\nWHERE a = 1;"
    assert load(statement).error_message == f"Message does not match the statement [{statement}]"


@pytest.mark.parametrize(
    ("config", "passes"),
    [({}, False), ({"onRegistryError": "pass"}, True), ({"action": "MARK"}, True)],
)
def test_who_passes_unjudged_records(config, passes):
    assert where("a = 1", **config).passes_unjudged is passes


def test_a_tombstone_passes_only_a_statement_that_reads_the_value():
    tombstone, empty = NewRecord(b"b"), NewRecord(b"a", b"")
    assert invalid(where("a = 1 AND record.key = 'a'"), tombstone, empty) == [1]
    assert invalid(where("record.key = 'a'"), tombstone, empty) == [0]
    assert invalid(where("a IS NULL", allowTombstones=False), tombstone) == []
    assert invalid(where("record.value IS NOT NULL", allowTombstones=False), tombstone) == [0]


def test_what_where_does_not_read_is_not_decoded():
    plugin = load("SELECT a, record.key.b FROM t WHERE record.key IS NOT NULL")
    assert invalid(plugin, NewRecord(b"\xff", b"\xff"), NewRecord(None, b"{}")) == [1]


def test_a_framed_value_without_a_registry_says_so():
    (reason,) = reasons(where("a = 1"), b"\0\0\0\0\1\2")
    assert "no schemaRegistryConfig" in reason.detail


@pytest.mark.parametrize(
    ("statement", "warning"),
    [
        ("SELECT * FROM t", "no WHERE"),
        ('SELECT * FROM t WHERE color = "red"', 'column 23: "red" is a field'),
        ('SELECT * FROM t WHERE color IN ("red")', "compares two fields"),
        ("SELECT * FROM t WHERE LENGTH('$.a') > 2", "column 30: '$.a' is text here"),
        ("SELECT * FROM t WHERE ('$.a[0].b') IS NOT NULL", "write $.a[0].b without quotes"),
        ("SELECT * FROM t WHERE RECORD.key IS NULL", "the record's own is record.key"),
        ("SELECT * FROM t WHERE record.offset = 1 OR record.offset = 2", "index in its batch"),
        ("SELECT * FROM t WHERE a REGEXP '@'", "no anchor"),
        (r"SELECT * FROM t WHERE a REGEXP '[^$]\$'", "no anchor"),
        ("SELECT * FROM t WHERE a <> NULL", "IS NOT NULL"),
        ("SELECT * FROM t WHERE record.timestamp > '2024-01-01'", "TIMESTAMP '...'"),
        ("SELECT * FROM t WHERE JSON_TYPE(a) = 'string'", "STRING"),
        ("SELECT * FROM t WHERE record.value IS NOT NULL", "allowTombstones"),
    ],
)
def test_loading_warns(statement, warning):
    warnings = []
    load(statement, warnings)
    assert len(warnings) == 1
    assert warning in warnings[0]


@pytest.mark.parametrize(
    ("condition", "config"),
    [
        ("\"first name\" = 'x' AND a = `b c` AND a IS NOT NULL", {}),
        ("a REGEXP '^x' AND a REGEXP 'x$' AND a LIKE 'x'", {}),
        ("a REGEXP '@'", {"regexpMatch": "search"}),
        ("a REGEXP '@'", {"regexpMatch": "whole"}),
    ],
)
def test_a_sound_rule_loads_without_warnings(condition, config):
    warnings = []
    where(condition, warnings, **config)
    assert warnings == []


def test_whole_matching_covers_every_alternative():
    plugin = where("a REGEXP 'x|xy'", regexpMatch="whole")
    assert invalid(plugin, *[{"a": a} for a in ("x", "xy", "xyz", "zx")]) == [2, 3]
