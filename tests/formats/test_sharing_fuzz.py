"""A topic's rules share one walk of a batch, and each reads what it would have read alone."""

import json
import random

import pytest

from dqgate.formats.framed import compile_schema
from dqgate.formats.json import JsonReader
from dqgate.formats.payloads import BatchValues
from dqgate.formats.projection import EACH, Projection
from dqgate.formats.sharing import shared
from dqgate.registry.source import Source
from tests.formats.test_json_fuzz import PATHS, ROUNDS, exact, packed, payload, require_walks

AVRO = '{"type": "record", "name": "R", "fields": [%s, %s]}'
A, B = '{"name": "a", "type": "long"}', '{"name": "b", "type": "long"}'
PROTO = 'syntax = "proto3"; message M { int64 %s = 1; int64 %s = 2; }'


@pytest.fixture(autouse=True)
def compiled():
    require_walks()


def own_fields(shape, projection):
    """What a rule sees of a row that may have other fields too."""
    if shape is not None and projection.fields:
        fields = projection.fields.items()
        return [own_fields(getattr(shape, projection.attribute(n)), inner) for n, inner in fields]
    if shape is not None and projection.elements:
        return [own_fields(each, projection.elements) for each in shape]
    return exact(shape)


def test_each_rule_reads_what_it_would_alone_whatever_the_others_read_or_drop():
    rng = random.Random(3)
    for _ in range(ROUNDS):
        chosen = [rng.sample(PATHS, rng.randint(1, 3)) for _ in range(4)]
        projections = [Projection.of(paths, floats=paths[::2]) for paths in chosen]
        walks = [shared("JSON", each, lambda p: JsonReader(p, 16).walk) for each in projections]
        for _ in range(3):
            values = [payload(rng) for _ in range(60)]
            records, state, left = packed(*values), {}, range(60)
            for projection, walk in zip(projections, walks, strict=True):
                cut = rng.randint(0, len(left))
                for indexes in left[:cut], left[cut:]:
                    shapes, declined = walk(BatchValues(records.part(indexes), "t", state), 0)
                    alone = JsonReader(projection, 16).walk([values[i] for i in indexes])
                    assert declined == alone[1]
                    assert [own_fields(shape, projection) for shape in shapes] == [
                        own_fields(shape, projection) for shape in alone[0]
                    ]
                left = rng.choice([left, [index for index in left if rng.random() < 0.9]])


def test_from_the_second_batch_on_a_record_is_walked_once_unless_two_rules_read_it_differently():
    walked = []

    def plan(projection):
        walk = JsonReader(projection).walk
        return lambda payloads, skip: walked.append(len(payloads)) or walk(payloads, skip)

    paths = [("a",), ("b", "c"), ("b", "d"), ("x", EACH, "n"), ("b",)]
    walks = [shared("JSON", Projection.of([path]), plan) for path in paths]
    value = json.dumps({"a": 1, "b": {"c": 2}}).encode()
    for _ in range(2):
        walked.clear()
        values = BatchValues(packed(*[value] * 7), "t", {})
        assert [walk(values, 0)[1] for walk in walks] == [[]] * 5
    assert walked == [7, 7]


def test_a_request_that_waits_while_another_adds_a_rule_gets_that_rules_field():
    projections = [Projection.of([(name,)]) for name in "abc"]
    a, b, c = (shared("JSON", each, lambda p: JsonReader(p).walk) for each in projections)
    waiting, other = (BatchValues(packed(b'{"a":1,"b":2,"c":3}'), "t", {}) for _ in range(2))
    for walk, values in (a, waiting), (b, waiting), (a, other), (b, other), (c, other):
        walk(values, 0)
    assert own_fields(c(waiting, 0)[0][0], projections[2]) == ["3"]


@pytest.mark.parametrize(
    ("kind", "text", "swapped", "body"),
    [
        ("AVRO", AVRO % (A, B), AVRO % (B, A), b"\x02\x04"),
        ("PROTOBUF", PROTO % ("a", "b"), PROTO % ("b", "a"), b"\x08\x01\x10\x02"),
    ],
)
def test_rules_share_rows_only_under_the_same_schema(kind, text, swapped, body):
    wanted = [(text, "a"), (text, "b"), (swapped, "a")]
    projections = [Projection.of([(name,)]) for _, name in wanted]
    readers = [
        compile_schema(Source(kind, schema)).codec_named(None).reader(projection)
        for (schema, _), projection in zip(wanted, projections, strict=True)
    ]
    for _ in range(2):
        values = BatchValues(packed(body), "t", {})
        rows = [read(values, b"").shapes[0] for read in readers]
    assert list(map(own_fields, rows, projections)) == [["1"], ["2"], ["2"]]
    assert rows[0] is rows[1]
