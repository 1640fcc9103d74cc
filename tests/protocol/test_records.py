"""The record loops, compiled and plain, against aiokafka's."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dqgate.plugin import NewRecord
from dqgate.protocol.wire import Malformed
from tests.protocol.crafting import blob, record, sized, varint
from tests.protocol.readers import RECORDS, both_forms, built_by_aiokafka, fields

START = b"\0\0\0"
"""A record's attributes, timestamp delta and offset delta."""
GOOD = record(0, b"value")

BROKEN = {
    "fewer records than counted": (GOOD, 2),
    "more records than counted": (GOOD * 2, 1),
    "a trailing byte": (GOOD + b"\0", 1),
    "a count that no memory could hold": (GOOD, 2**31 - 1),
    "a length too short": (varint(len(GOOD) - 2) + GOOD[1:], 1),
    "a length too long": (varint(len(GOOD)) + GOOD[1:], 1),
    "a negative length": (varint(-1) + GOOD[1:], 1),
    "a record inside a record's padding": (sized(GOOD[1:] + GOOD), 2),
    "a value past the end": (sized(START + blob(None) + varint(2**31 - 1) + b"\0"), 1),
    "a length that Java would cut to 32 bits": (sized(START + varint(2**31) + b"\0\0"), 1),
    "a varint of six bytes": (sized(START + b"\x80" * 5 + b"\0\0\0"), 1),
    "a timestamp past 64 bits": (sized(b"\0" + b"\xff" * 9 + b"\x02" + b"\0\0\0\0"), 1),
    "a negative header count": (sized(START + b"\0\0" + varint(-1)), 1),
    "a huge header count": (sized(START + b"\0\0" + varint(2**31 - 1)), 1),
    "a null header name": (sized(START + b"\0\0" + varint(1) + blob(None) + blob(b"")), 1),
}


@both_forms
@given(RECORDS)
def test_records_are_read_and_written_as_aiokafka_does(module, records):
    body, base = built_by_aiokafka(records)[61:], records[0][3]
    read = module.Records(body, len(records), base)
    assert fields(read) == records
    assert module.write_records(read, base)[0] == body
    assert module.write_records([NewRecord(*each) for each in records], base)[0] == body


@both_forms
@pytest.mark.parametrize("flaw", BROKEN)
def test_anything_but_the_exact_records_is_refused(module, flaw):
    body, count = BROKEN[flaw]
    with pytest.raises(Malformed):
        module.Records(body, count, 0)


@both_forms
def test_every_truncation_is_refused(module):
    body = record(0, b"value", delta=2**40, headers=2)
    for end in range(len(body)):
        with pytest.raises(Malformed):
            module.Records(body[:end], 1, 0)


@both_forms
def test_the_attributes_are_one_byte_and_no_varint(module):
    body = sized(b"\xff" + varint(3) + varint(0) + blob(b"k") + blob(b"v") + varint(0))
    assert fields(module.Records(body, 1, 10)) == [(b"k", b"v", [], 13)]


@both_forms
def test_a_header_name_that_is_not_utf_8_survives_a_rebuild(module):
    body = sized(START + blob(None) + blob(None) + varint(1) + blob(b"\xff\xfe") + blob(None))
    assert module.write_records(module.Records(body, 1, 0), 0)[0] == body


@both_forms
def test_a_count_is_refused_before_it_is_given_memory(module):
    smallest = sized(START + blob(None) + blob(None) + varint(0))
    assert len(module.Records(smallest * 10, 10, 0)) == 10
    with pytest.raises(Malformed, match="fewer records than it declares"):
        module.Records(smallest * 10, 11, 0)


@both_forms
@given(RECORDS, st.data())
def test_any_part_gives_the_keys_values_and_last_headers_of_its_records(module, records, data):
    whole = module.Records(built_by_aiokafka(records)[61:], len(records), records[0][3])
    indexes = data.draw(st.lists(st.sampled_from(range(len(records))), max_size=5))
    chosen = [records[index] for index in indexes]
    for read, expected in (whole, records), (whole.part(indexes), chosen):
        assert fields(read) == expected
        for form in read, list(read):
            assert module.keys_of(form) == [key for key, *_ in expected]
            assert module.values_of(form) == [value for _, value, *_ in expected]
            for name in "", "same", "sam", "sane", "é":
                last = [dict(headers).get(name, "absent") for _, _, headers, _ in expected]
                assert module.last_headers(form, name, "absent") == last


@both_forms
@pytest.mark.parametrize("index", [-1, 1])
def test_a_part_holds_no_record_from_outside_its_parent(module, index):
    with pytest.raises(IndexError):
        module.Records(GOOD * 2, 2, 0).part([0]).part([index])


@both_forms
@pytest.mark.parametrize(
    "sent",
    [
        NewRecord(),
        NewRecord(b"", b"v" * 20),
        NewRecord(b"k", None, [("name", b"content"), ("", None)]),
    ],
)
def test_content_size_is_at_most_two_bytes_a_header_over_the_true_size(module, sent):
    # The length, attributes, two deltas and header count take a byte each here.
    written = len(module.write_records([sent], 0)[0]) - 5
    assert written <= module.content_size(sent) <= written + 2 * len(sent.headers)
