"""Three readers of records: ours as imported (perhaps compiled), its source, and aiokafka's."""

import importlib.util
from pathlib import Path

import pytest
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from hypothesis import strategies as st

from dqgate.protocol import records

_spec = importlib.util.spec_from_file_location(
    "plain_records", Path(records.__file__).with_name("records.py")
)
plain = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(plain)

both_forms = pytest.mark.parametrize("module", [records, plain], ids=["imported", "plain"])

_BLOBS = st.none() | st.binary(max_size=8) | st.sampled_from([b"x" * 64, b"y" * 40_000])
_HEADERS = st.lists(st.tuples(st.sampled_from(["", "same", "é"]), _BLOBS), max_size=3)
_TIMESTAMPS = st.sampled_from([0, 1_900_000_000_000, 2**60]) | st.integers(0, 2**42)
RECORDS = st.lists(st.tuples(_BLOBS, _BLOBS, _HEADERS, _TIMESTAMPS), min_size=1, max_size=4)
"""Keys, values, headers and timestamps."""


def built_by_aiokafka(written, codec=0, *, transactional=False, producer=(-1, -1, -1)):
    builder = DefaultRecordBatchBuilder(2, codec, transactional, *producer, 2**31 - 1)
    for offset, (key, value, headers, timestamp) in enumerate(written):
        builder.append(offset, timestamp, key, value, headers)
    return bytes(builder.build())


def read_by_aiokafka(batch):
    opened = DefaultRecordBatch(batch)
    assert opened.validate_crc()
    return list(opened)


def fields(read):
    return [(r.key, r.value, list(r.headers), r.timestamp) for r in read]
