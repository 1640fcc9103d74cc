from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from dqgate.formats.projection import EACH, WHOLE, Projection, Undecodable
from tests.support.schemas import codec, fields, protobuf

ORDER = """syntax = "proto3";
import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
import "google/protobuf/struct.proto"; import "google/type/date.proto";
import "confluent/type/decimal.proto";
message Order {
  int32 count = 1; string note = 2; optional int32 limit = 3; State state = 4; float ratio = 5;
  oneof payment { string card = 6; int64 account = 7; }
  repeated Line lines = 8; map<int32, Line> by_id = 9; map<bool, State> flags = 10;
  google.protobuf.Timestamp at = 11; google.protobuf.Int32Value maybe = 12;
  google.protobuf.Struct extra = 13; google.type.Date day = 14; confluent.type.Decimal total = 15;
  Order parent = 16; repeated State history = 17; optional bool HasField = 18;
  enum State { NEW = 0; PAID = 1; }
  message Line { string sku = 1; }
}
message Other { string name = 1; }"""
FULL = protobuf(
    ORDER,
    {
        "count": 2,
        "limit": 0,
        "state": "PAID",
        "ratio": 19.99,
        "account": 0,
        "lines": [{"sku": "a"}, {}],
        "by_id": {"-5": {"sku": "b"}},
        "flags": {"true": "PAID"},
        "at": "2024-03-01T12:00:00.5Z",
        "maybe": 0,
        "extra": {"a": [1.5, None, {"b": True}]},
        "day": {"year": 2024, "month": 2, "day": 29},
        "total": {"value": "+y4=", "scale": 2},
        "parent": {"note": "p"},
        "history": [1, 7],
    },
)
DEFAULTS = {"count": 0, "note": "", "state": "NEW", "ratio": 0.0}
DEFAULTS |= {"lines": [], "by_id": {}, "flags": {}, "history": []}
CODEC = codec(ORDER, "PROTOBUF")


def test_an_unset_scalar_is_its_default_unless_it_has_presence():
    assert CODEC.decode(b"") == DEFAULTS
    assert CODEC.decode_sent(b"") == {}


def test_each_kind_of_field_has_its_value():
    assert CODEC.decode(FULL) == {
        "count": 2,
        "note": "",
        "limit": 0,
        "state": "PAID",
        "ratio": 19.99,
        "account": 0,
        "lines": [{"sku": "a"}, {"sku": ""}],
        "by_id": {"-5": {"sku": "b"}},
        "flags": {"true": "PAID"},
        "at": datetime(2024, 3, 1, 12, 0, 0, 500_000, UTC),
        "maybe": 0,
        "extra": {"a": [1.5, None, {"b": True}]},
        "day": date(2024, 2, 29),
        "total": Decimal("-12.34"),
        "parent": DEFAULTS | {"note": "p"},
        "history": ["PAID", 7],
    }


NAMES = st.sampled_from([*CODEC.fields_at(()), "absent"])
STEPS = st.lists(st.sampled_from([EACH, "sku", "note", "-5", "a", "seconds"]), max_size=2)
PATHS = st.lists(st.builds(lambda name, rest: (name, *rest), NAMES, STEPS), max_size=3)


@given(PATHS, st.integers(0, len(FULL)), st.binary(max_size=2))
def test_a_batch_reads_as_its_records_do_alone(paths, place, noise):
    projection = Projection.of(paths)
    bodies = [FULL, FULL[:place] + noise, b"", FULL[place:]]
    column = CODEC.reader(projection)([b"id" + body for body in bodies], b"id")
    for index, body in enumerate(bodies):
        try:
            assert repr(column.shapes[index]) == repr(projection.project(CODEC.decode(body)))
            assert index not in column.undecodable
        except Undecodable:
            assert index in column.undecodable


def test_a_cut_record_cannot_borrow_from_the_next():
    column = CODEC.reader(fields("count", "note"))([b"\x12\x04", b"\x08\x01"], b"")
    assert list(column.undecodable) == [0]
    assert astuple(column.shapes[1])[0] == 1


@pytest.mark.parametrize(
    ("indexes", "name"),
    [(b"\0", "count"), (b"\2\0", "count"), (b"\2\2", "name"), (b"\4\0\0", "sku")],
)
def test_message_indexes_choose_the_type(indexes, name):
    assert name in codec(ORDER, "PROTOBUF", indexes=indexes).decode(b"")


@pytest.mark.parametrize(
    "indexes", [b"", b"\1", b"\2\4", b"\2\1", b"\4\0", b"\4\0\x0e", b"\xfe" * 99]
)
def test_bad_message_indexes_are_the_records_fault(indexes):
    with pytest.raises(Undecodable):
        codec(ORDER, "PROTOBUF", indexes=indexes)


def test_imports_come_from_references():
    references = {
        "a.proto": 'syntax = "proto3"; import "b.proto"; message A { p.B b = 1; }',
        "b.proto": 'syntax = "proto3"; package p; message B { int32 n = 1; }',
    }
    text = 'syntax = "proto3"; import "a.proto"; message M { A a = 1; }'
    assert codec(text, "PROTOBUF", references).decode(b"\n\4\n\2\x08\7") == {"a": {"b": {"n": 7}}}


def test_a_map_key_that_is_not_text_makes_the_record_invalid():
    ours = codec('syntax = "proto2"; message M { map<string, M> by_name = 1; }', "PROTOBUF")
    body = b"\n\x05\n\x01\xff\x12\x00"
    for read in (ours.decode, ours.check):
        with pytest.raises(Undecodable, match="map whose key is not UTF-8"):
            read(body)


def test_a_missing_required_field_is_corruption():
    required = codec("message M { required int32 a = 1; }", "PROTOBUF")
    column = required.reader(WHOLE)([b"\x08\x01", b""], b"")
    assert column.shapes == [{"a": 1}, None]
    assert "lacks a required field" in str(column.undecodable[1])


def test_a_message_that_is_sent_twice_is_merged_even_if_the_first_has_no_shape():
    # A whole date has no fields to read. The second message alone would be a day of no year.
    body = protobuf(ORDER, {"day": {"year": 2024, "month": 2, "day": 29}})
    body += protobuf(ORDER, {"day": {"day": 3}})
    assert CODEC.decode(body)["day"] == date(2024, 2, 3)
    assert astuple(CODEC.reader(fields("day.year"))([body], b"").shapes[0])[0] is None
