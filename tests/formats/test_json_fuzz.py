"""The compiled walk reads what msgspec reads, from damaged JSON too."""

import json
import random
from decimal import Decimal

import msgspec
from msgspec.structs import astuple

from dqgate.formats import census
from dqgate.formats.json import JsonReader, decode_json, keep_tape
from dqgate.formats.payloads import BatchValues
from dqgate.formats.projection import EACH, Projection, Undecodable
from dqgate.plugin import Batch, NewRecord
from tests.support.statements import packed
from tests.support.walks import ROUNDS, require_walks

PATHS = [("n",), ("s",), ("x",), ("o", "n"), ("o", "s"), ("o",), ("",), ("x", EACH, "n"), ("x", 2)]
NUMBERS = [
    *("0", "-0", "0.0", "1", "17", "18", "18.0", "19", "-0.5", "-1", "0.1", "0.10", "1e1", "2E+1"),
    *("0.09999999999999999999", "0.10000000000000000001", "18.000000000000000001", "1e-99"),
    *("17.999999999999999999", "999999999999999", "999999999999998.9999", "1e" + "9" * 20),
    *("1" * 33, "1" * 18, "-" + "9" * 19, "0.00001", "-0.0", "1.50", "1e400"),
    *("0.1234567890123456", "null", "true", '"19"', "[19]"),
]
TEXTS = [
    *('"a"', '"aa"', '"b"', '"é"', '""', '"18"', '"😀"', "18", "null", "{}"),
    *(r'"\u0061"', r'"a\n"', r'"\ud800"', r'"\ud83d\ude00"'),
]
OTHERS = [*NUMBERS, *TEXTS, '[[], {"n": 1}, [false]]', "[" * 15 + "]" * 15, "[" * 16 + "]" * 16]
DAMAGE = [bytes([byte]) for byte in b'"\\,:{}[]0-.e \t\n\x00\x1f\x7f\x80\xc0\xc3\xed\xf4\xff']
DAMAGE += [b"", b"\xed\xa0\x80", b"\xe0\x80\x80", b"\xf4\x90\x80\x80", b"\xef\xbb\xbf", b"\\u12"]


def document(rng, nested=False):
    members = [("n", rng.choice(NUMBERS)), ("s", rng.choice(TEXTS)), ("x", rng.choice(OTHERS))]
    if not nested:
        members.append(("o", document(rng, nested=True)))
    if rng.random() < 0.2:
        members.append((rng.choice(["n", "s", r"\u006e", "nn", ""]), rng.choice(OTHERS)))
    if rng.random() < 0.1:
        del members[rng.randrange(len(members))]
    rng.shuffle(members)
    gap = rng.choice(["", " ", "\r\n\t"])
    return "{" + ",".join(f'{gap}"{name}"{gap}:{gap}{value}{gap}' for name, value in members) + "}"


def payload(rng):
    data = document(rng).encode()
    if rng.random() < 0.4:
        place = rng.randrange(len(data) + 1)
        data = data[:place] + rng.choice(DAMAGE) + data[place + rng.choice([0, 1, 1, 999]) :]
    return data


def exact(shape):
    """A form whose `==` tells 1 from 1.0 and 1.5 from 1.50, but no float from its decimal."""
    if isinstance(shape, msgspec.Struct):
        return tuple(map(exact, astuple(shape)))
    if isinstance(shape, list):
        return list(map(exact, shape))
    return repr(Decimal(repr(shape)) if type(shape) is float else shape)


def test_the_walk_accepts_only_what_the_library_does_and_reads_the_same():
    require_walks()
    rng, accepted = random.Random(1), 0
    for _ in range(ROUNDS):
        values = [payload(rng) for _ in range(300)]
        records, request_state = packed(*values), {}
        keep_tape(request_state)  # The later readers find the first one's tokens.
        for _ in range(3):
            paths = rng.sample(PATHS, rng.randint(1, 4))
            projection = Projection.of(paths, floats=paths[::2])
            reader = JsonReader(projection, 16)
            indexes = sorted(rng.sample(range(len(values)), 200))
            shapes, declined = reader.walk(BatchValues(records.part(indexes), "t", request_state))
            assert reader.walk([b"id" + values[i] for i in indexes], 2) == (shapes, declined)
            for place, index in enumerate(indexes):
                try:
                    expected = projection.project(decode_json(values[index], 16))
                except Undecodable:
                    assert place in declined, values[index]
                    continue
                if place not in declined:
                    accepted += 1
                    assert exact(shapes[place]) == exact(expected), values[index]
    assert accepted > 200 * ROUNDS


def test_the_tally_counts_what_the_library_does(monkeypatch):
    require_walks()
    fields = {
        "n": {(): [("n",), ("o", "n")]},
        "x[].n": {("x", EACH): [("n",)]},
        "x[]": {("x", EACH): [()]},
        "x[2]": {(): [("x", 2), ("x", 0, 0)]},
    }
    objects = {(): {"n", "o"}, ("o",): {"s"}, ("x", EACH): {"s"}}
    outline = census.Outline([(), ("o",)], fields, objects)
    compiled = census.Census("value", outline, outline, None, 16)
    monkeypatch.setattr(census, "COMPILED", False)
    library = census.Census("value", outline, outline, None, 16)

    def counted(counter, records):
        counts = census.Counts()
        counter.count(Batch("t", 0, records, range(len(records))), counts)
        return {key: n for key, n in (counts.states | counts.unknown).items() if n}

    rng = random.Random(2)
    for _ in range(ROUNDS):
        records = packed(*(payload(rng) for _ in range(300)))
        expected = counted(library, records)
        assert counted(compiled, records) == counted(compiled, list(records)) == expected != {}


def test_the_walk_reads_ordinary_records_itself():
    require_walks()
    order = {"n": 18.5, "s": "é", "o": {"n": 19}, "x": [1e-7, None, {"a": 'b"\n'}], "y": True}
    values = [json.dumps(order, ensure_ascii=False, indent=indent).encode() for indent in (None, 2)]
    reader = JsonReader(Projection.of([("n",), ("s",)], floats=[("n",)]))
    shapes, declined = reader.walk(BatchValues(packed(*values, NewRecord(), b""), "t", {}))
    assert [(type(n), n, s) for n, s in map(astuple, shapes[:2])] == [(float, 18.5, "é")] * 2
    assert declined == [2, 3]


def test_a_batch_with_more_tokens_than_a_tape_keeps_is_read_twice_alike():
    require_walks()
    values = [json.dumps({"x": list(range(500)), "n": n}).encode() for n in range(200)]
    batch = BatchValues(packed(*values), "t", {})
    keep_tape(batch.request_state)
    for _ in range(2):
        shapes, _ = JsonReader(Projection.of([("n",)])).walk(batch)
        assert [n for (n,) in map(astuple, shapes)] == list(range(200))
