"""Leaving out what a JSON Schema doesn't look at changes no verdict."""

import json
import random

from dqgate.formats.framed import compile_schema
from dqgate.formats.json_pruning import looked_at
from dqgate.registry.source import Source
from tests.formats.test_json_fuzz import ROUNDS

DRAFTS = ["http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2020-12/schema"]
NAMES = ["a", "b", "é"]
SCALARS = ["0", "1", "1.0", "0.1", "-0.0", "0.99999999999999", "1.00000000000000001", "2e0"]
SCALARS += ['"a"', '""', "null", "true"]


def value(rng, depth=0):
    kind = rng.random() + depth / 4
    if kind < 0.7:
        names = rng.choices([*NAMES, "\\u0061", "other"], k=rng.randint(0, 4))
        return "{" + ",".join(f'"{name}":{value(rng, depth + 1)}' for name in names) + "}"
    if kind < 0.9:
        return "[" + ",".join(value(rng, depth + 1) for _ in range(rng.randint(0, 3))) + "]"
    return rng.choice(SCALARS)


def schema(rng, depth=0):
    def inner():
        return schema(rng, depth + 1) if depth < 2 else rng.random() < 0.8

    keywords = {
        "type": lambda: rng.choice(["object", "array", "number", "integer", ["number", "null"]]),
        "required": lambda: rng.sample(NAMES, 1),
        "items": inner,
        "minimum": lambda: rng.choice([0, 1, 0.1]),
        "exclusiveMaximum": lambda: rng.choice([0, 1, 2]),
        "maxItems": lambda: 2,
        "additionalProperties": lambda: rng.choice([True, False, inner()]),
        "maxProperties": lambda: 2,
        "uniqueItems": lambda: True,
        "enum": lambda: [1, {}, [{}]],
        "anyOf": lambda: [inner(), inner()],
    }
    chosen = rng.choices(list(keywords), [4, 4, 4, 4, 4, 1, 1, 1, 1, 1, 1], k=rng.randint(0, 2))
    found = {keyword: keywords[keyword]() for keyword in chosen}
    if rng.random() < 0.9 - depth / 2:
        found["properties"] = {name: inner() for name in rng.sample(NAMES, 2)}
    return found


def test_a_batch_gets_the_verdicts_of_its_whole_values():
    rng, pruned, verdicts = random.Random(4), 0, set()
    for _ in range(20 * ROUNDS):
        root = {"$schema": rng.choice(DRAFTS), **schema(rng)}
        codec = compile_schema(Source("JSON", json.dumps(root)))
        pruned += not looked_at(root).whole
        bodies = [value(rng).encode() for _ in range(40)]
        for body, reasons in zip(bodies, codec.check_all(bodies, b"").shapes, strict=True):
            assert bool(reasons) == bool(codec.check(body)), (root, body)
            verdicts.add(bool(reasons))
    assert pruned > 5 * ROUNDS
    assert verdicts == {True, False}
