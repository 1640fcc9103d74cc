import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from msgspec.structs import astuple

from dqgate.formats.projection import WHOLE
from dqgate.plugin import DEFAULT_NESTING_LIMIT
from dqgate.registry.source import BadSchema
from tests.support.schemas import avro, avro_record, codec, fields

HUGE = avro("long", 2**62)


def array(items):
    return {"type": "array", "items": items}


def read(schema, body, projection):
    column = codec(schema).reader(projection)([body], b"")
    return column.undecodable.get(0) or column.shapes[0]


@pytest.mark.parametrize("projection", [fields("x"), fields("age")], ids=["read", "skipped"])
@pytest.mark.parametrize(
    ("kind", "body", "cause"),
    [
        ("string", HUGE, "cut off in R.x"),
        ("bytes", HUGE, "cut off"),
        ("string", b"\x01", "a length is negative"),
        ("string", b"\x81\x01" + b"a" * 64, "a length is negative"),
        ("string", b"\x02\xff", "not valid UTF-8"),
        ("string", b"\x80\x01" + b"\xc3" * 64, "not valid UTF-8"),
        ({"type": "map", "values": "null"}, b"\x02\x02\xff\x00", "not valid UTF-8"),
        (array("double"), HUGE, "cut off"),
        (array("double"), avro("long", 2**30), "cut off"),
        ({"type": "map", "values": "null"}, HUGE, "cut off"),
        (array("null"), HUGE + b"\0", "too many values"),
        (array(avro_record("Empty")), HUGE + b"\0", "too many values"),
        (array({"type": "fixed", "name": "F", "size": 0}), HUGE + b"\0", "too many values"),
        (array("int"), b"\x01\x04\x02\x00", "size doesn't match"),
        ({"type": "fixed", "name": "F", "size": 2**70}, b"", "cut off"),
        ("boolean", b"\x02", "neither 0 nor 1"),
        ("int", b"\xff\xff\xff\xff\x1f", "longer than 32 bits"),
        ("long", b"\xff" * 9 + b"\x02", "longer than 64 bits"),
        ("long", b"\x80" * 10 + b"\0", "longer than 64 bits"),
        (["null", "int"], b"\x04", "doesn't exist"),
        (["null", "int"], b"\x01\x02", "doesn't exist"),
        ({"type": "enum", "name": "E", "symbols": ["A"]}, b"\x02", "doesn't exist"),
        ("int", b"\0\0", "1 more byte"),
    ],
)
def test_corruption_is_named(kind, body, cause, projection):
    assert cause in str(read(avro_record(age="int", x=kind), b"\x28" + body, projection))


@pytest.mark.parametrize(
    ("kind", "body", "value"),
    [
        (array("int"), b"\x03\x04\x02\x04\x02\x06\x00", [1, 2, 3]),
        (array("int"), avro(array("int"), [7] * 100), [7] * 100),
        (array("null"), b"\x06\x00", [None] * 3),
        ("string", b"\x82\x00a", "a"),
        ("float", avro("float", 19.99), 19.99),
        ("float", avro("float", 3.4028235e38), 3.4028235e38),
        ({"type": "long", "logicalType": "timestamp-millis"}, HUGE, Decimal(2**62)),
        (
            {"type": "long", "logicalType": "local-timestamp-nanos"},
            avro("long", 1_000_001_999),
            datetime(1970, 1, 1, 0, 0, 1, 1, UTC),
        ),
        (
            {"type": "fixed", "name": "U", "size": 16, "logicalType": "uuid"},
            bytes(16),
            "00000000-0000-0000-0000-000000000000",
        ),
        (
            {"type": "bytes", "logicalType": "decimal", "precision": 40, "scale": 2},
            avro("bytes", (10**39 + 1).to_bytes(17)),
            Decimal(f"1{'0' * 37}.01"),
        ),
        ({"type": "bytes", "logicalType": "decimal", "precision": 1, "scale": 2}, b"\2a", b"a"),
    ],
)
def test_rarer_forms(kind, body, value):
    schema = avro_record(x=kind, age="int")
    assert astuple(read(schema, body + b"\x28", fields("x")))[0] == value
    assert astuple(read(schema, body + b"\x28", fields("age")))[0] == 20


@pytest.mark.parametrize("projection", [fields("age"), fields("next.age"), WHOLE])
def test_recursion_stops_at_the_nesting_limit(projection):
    schema = avro_record(age="int", next=["null", "R"])

    def chain(length):
        return b"\x28\x02" * (length - 1) + b"\x28\x00"

    assert not isinstance(read(schema, chain(DEFAULT_NESTING_LIMIT), projection), Exception)
    for length in (DEFAULT_NESTING_LIMIT + 1, 100_000):
        assert "nested more than" in str(read(schema, chain(length), projection))


@pytest.mark.parametrize("leaf", ["null", "int"])
def test_a_schema_that_doubles_at_each_level_costs_nothing(leaf):
    schema = avro_record("L0", a=leaf)
    for level in range(1, 60):
        schema = avro_record(f"L{level}", a=schema, b=f"L{level - 1}")
    assert "is not Avro" in str(read(schema, b"\0", WHOLE))


def test_deeply_nested_arrays_are_read():
    schema, value = "int", 1
    for _ in range(40):
        schema, value = array(schema), [value]
    assert read(schema, avro(schema, value), WHOLE) == value


def test_names_and_symbols_are_never_code():
    name = "'); raise SystemExit #\n"
    schema = avro_record(**{name: {"type": "enum", "name": "E", "symbols": [name]}})
    assert read(schema, b"\0", WHOLE) == {name: name}


def test_references_resolve_in_any_order_and_by_namespace():
    city = {"type": "enum", "name": "City", "namespace": "geo", "symbols": ["OSLO"]}
    references = {"a": json.dumps(avro_record("geo.Address", city="City")), "b": json.dumps(city)}
    ours = codec(avro_record("shop.User", home="geo.Address"), references=references)
    assert ours.decode(b"\0") == {"home": {"city": "OSLO"}}


def test_a_value_of_the_type_bytes_has_no_length():
    assert read("bytes", b"\xffraw", WHOLE) == b"\xffraw"


@pytest.mark.parametrize(
    ("schema", "cause"),
    [(avro_record(a="Nope"), "'Nope' is not defined"), ({"type": "array"}, "lacks 'items'")],
)
def test_a_bad_schema_is_explained(schema, cause):
    with pytest.raises(BadSchema, match=cause):
        codec(schema)
