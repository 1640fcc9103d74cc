"""The record loops, compiled and plain, against aiokafka's."""

import pytest
from hypothesis import given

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
    assert module.write_records(read, base) == body
    assert module.write_records([NewRecord(*each) for each in records], base) == body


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
    assert module.write_records(module.Records(body, 1, 0), 0) == body
