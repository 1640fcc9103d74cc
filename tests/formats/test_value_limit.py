"""A record's few bytes can't stand for more values than the gateway has room for."""

import pytest
from msgspec.structs import astuple

from dqgate.formats.limits import MAX_VALUES
from dqgate.formats.projection import WHOLE, Undecodable
from tests.support.schemas import avro, avro_record, codec, fields

TOO_MANY = "holds more than 1,000,000 values"
WIDTH = 999
PROTO3 = f"""syntax = "proto3";
message M {{ int32 age = 1; repeated Wide rows = 2; repeated int32 ids = 3; bytes blob = 4;
  repeated double ratios = 5; M inner = 6; }}
message Wide {{ {" ".join(f"int32 f{n} = {n};" for n in range(1, WIDTH + 1))} }}"""
PROTO2 = f"""syntax = "proto2";
message M {{ optional int32 age = 1; repeated group Row = 2 {{ repeated Wide rows = 2; }} }}
message Wide {{ {" ".join(f"repeated int32 f{n} = {n};" for n in range(1, WIDTH + 1))} }}"""


def varint(number):
    return bytes([number & 0x7F | 0x80]) + varint(number >> 7) if number > 0x7F else bytes([number])


def sized(number, body):
    return varint(number << 3 | 2) + varint(len(body)) + body


def avro_block(count, item):
    return varint(2 * count) + item * count + b"\0"


def faults(schema, good, bad):
    """What each way of reading says of `bad`, which must not harm its neighbours."""
    found = set()
    for projection in fields("age"), WHOLE:
        column = schema.reader(projection)([good, bad, good], b"")
        assert list(column.undecodable) == [1]
        assert column.shapes[0] == column.shapes[2] is not None
        found.add(str(column.undecodable[1]))
    with pytest.raises(Undecodable) as refusal:
        schema.check(bad)
    return found | {str(refusal.value)}


@pytest.mark.parametrize(
    ("rows", "count", "item"),
    [
        ({"type": "array", "items": "int"}, MAX_VALUES, b"\2"),
        ({"type": "map", "values": "null"}, MAX_VALUES, b"\0"),
    ],
)
def test_avro_with_too_many_values_is_refused_whichever_fields_are_read(rows, count, item):
    schema = codec(avro_record(age="int", rows=rows))
    assert faults(schema, b"\2\0", b"\2" + avro_block(count, item)) == {TOO_MANY}


def test_an_avro_schema_cannot_multiply_each_byte_into_many_values():
    wide = avro_record("Wide", flag="boolean", **{f"n{n}": "null" for n in range(100)})
    schema = codec(avro_record(age="int", rows={"type": "array", "items": wide}))
    [fault] = faults(schema, b"\2" + avro_block(5, b"\1"), b"\2" + avro_block(100, b"\1"))
    assert "too many values that take no bytes" in fault


def test_a_long_avro_record_of_few_values_is_read():
    schema = avro_record(age="int", blob="bytes")
    body = avro(schema, {"age": 30, "blob": bytes(2 * MAX_VALUES)})
    assert astuple(codec(schema).reader(fields("age"))([body], b"").shapes[0])[0] == 30


@pytest.mark.parametrize(
    ("text", "body"),
    [
        (PROTO3, b"\x12\0" * 1000),
        (PROTO3, sized(6, sized(6, b"\x12\0" * 500)) + b"\x12\0" * 500),
        (PROTO3, sized(3, bytes(MAX_VALUES))),
        (PROTO2, b"\x13\x14\x13" + b"\x12\0" * 1001 + b"\x14"),
    ],
    ids=["defaults", "nested", "packed", "group"],
)
def test_protobuf_with_too_many_values_is_refused_whichever_fields_are_read(text, body):
    assert faults(codec(text, "PROTOBUF"), b"\x08\x1e", body) == {TOO_MANY}


def test_a_long_protobuf_message_of_fewer_values_is_read_and_a_damaged_one_is_not():
    schema = codec(PROTO3, "PROTOBUF")
    body = b"\x12\0" * 500 + sized(4, bytes(2 * MAX_VALUES)) + sized(5, bytes(MAX_VALUES))
    assert astuple(schema.reader(fields("age"))([body + b"\x08\x1e"], b"").shapes[0])[0] == 30
    for damaged in body[:-1], body + b"\x0c", body + b"\x0f", body + b"\x0b" * 200:
        assert faults(schema, b"", damaged) == {"is not a Protobuf M"}
