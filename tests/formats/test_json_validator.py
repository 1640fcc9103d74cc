import json
import subprocess
import sys

import pytest

from dqgate.formats.json_schema import JsonSchema
from dqgate.formats.json_validator import JsonValidator
from dqgate.registry.source import BadSchema, Source

DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("pattern", "valid", "invalid"),
    [
        (r"^[\w-\.]+$", "a-b.c", "a,b"),
        (r"^[a-z\d-_]+$", "a1-_", "A"),
        (r"^[^\<\>]+$", "ab", "a<b"),
        (r"^\p{XDigit}{2}$", "aF", "ag"),
        (r"^[\p{Punct}x]\P{XDigit}$", "{g", "{a"),
        (r"^{\d{2}}$", "{12}", "12"),
        (r"\A\Qa.b\E\z", "a.b", "axb"),
        (r"(?i)^abc$", "ABC", "abd"),
        (r"^\ud83d\ude00\x{e9}$", "😀é", "é"),
    ],
)
def test_javas_patterns(pattern, valid, invalid):
    validator = JsonValidator({"pattern": pattern}, {})
    assert (validator.is_valid(valid), validator.is_valid(invalid)) == (True, False)
    validator = JsonValidator({"patternProperties": {pattern: False}}, {})
    assert (validator.is_valid({valid: 1}), validator.is_valid({invalid: 1})) == (False, True)


@pytest.mark.parametrize(
    "schema",
    [
        DRAFT_4 | TEXT | {"required": []},
        TEXT | {"required": ["a", "a"]},
        DRAFT_4 | {"enum": ["a", "a"]},
        TEXT | {"examples": "a"},
        TEXT | {"definitions": {"unused": {"type": "text", "$ref": "nowhere.json"}}},
        {"$ref": "#/definitions/List«A»", "definitions": {"List«A»": TEXT}},
        {"$ref": "#/$defs/A", "definitions": {"A": TEXT}},
        {"$ref": "#/components/A", "components": {"A": TEXT | {"pattern": r"[\w-.]"}}},
        {"$schema": "http://json-schema.org/schema#", "minimum": 1, "exclusiveMinimum": True},
    ],
)
def test_what_confluents_registry_accepts(schema):
    validator = JsonValidator(schema, {})
    assert (validator.is_valid("a"), validator.is_valid(1)) == (True, False)


@pytest.mark.parametrize(
    "schema",
    [{"$ref": "#/definitions/A", "definitions": {"A": {"type": "text"}}}, {"pattern": "[a&&[^b]]"}],
)
def test_a_fault_in_what_is_used_is_not_passed_over(schema):
    with pytest.raises(BadSchema):
        JsonValidator(schema, {})


def test_the_explanation_follows_a_branch_into_a_reference():
    nullable = {"oneOf": [{"type": "null"}, {"$ref": "age.json"}]}
    references = {"age.json": {"anyOf": [TEXT, {"type": "integer", "minimum": 18}]}}
    schema = {"$id": "https://shop.example/user.json", "properties": {"age": nullable}}
    (reason,) = JsonValidator(schema, references).explain({"age": 3}, 10)
    assert reason.detail == "age: 3 is less than the minimum of 18"


EXPLAIN = """
import json, resource, sys
from dqgate.formats.json_validator import JsonValidator
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for schema, value in json.load(sys.stdin):
    validator = JsonValidator(schema, {})
    assert not validator.is_valid(value)
    print(validator.explain(value, len(json.dumps(value)))[0].detail)
"""


def test_a_deep_value_under_a_recursive_schema_is_explained_in_bounded_memory():
    def node(op):
        return {"properties": {"arg": {"$ref": "#"}, "op": op, "n": {"type": "integer"}}}

    tagged = [node({"const": name}) for name in "abcd"]
    untagged = [node({"minLength": 1, "maxLength": length}) for length in range(1, 5)]
    schemas = [{"oneOf": tagged}, {"anyOf": tagged}, {"allOf": untagged}, {"anyOf": untagged}]
    value = {"op": "d", "n": "one"}
    for _ in range(30):
        value = {"arg": value, "op": "d"}
    cases = json.dumps([(schema, value) for schema in schemas])
    details = subprocess.check_output([sys.executable, "-c", EXPLAIN], input=cases, text=True)
    assert details.splitlines() == [
        *["arg." * 30 + 'n: "one" is not of type "integer"'] * 3,
        "it is not valid under any of the anyOf",
    ]


@pytest.mark.parametrize(
    ("keyword", "value"), [("maximum", "100"), ("type", "String"), ("required", True)]
)
def test_a_mistake_in_a_schema_is_named_with_its_place(keyword, value):
    with pytest.raises(BadSchema, match=f", at #/properties/pages/{keyword}$"):
        JsonValidator({"properties": {"pages": {keyword: value}}}, {})


@pytest.mark.parametrize(
    ("reference", "place"),
    [
        ("#/$defs/a~1b~01", lambda schema: {"$defs": {"a/b~1": schema}}),
        ("#/$defs/a%20b", lambda schema: {"$defs": {"a b": schema}}),
        ("#/$defs/pair/allOf/1", lambda schema: {"$defs": {"pair": {"allOf": [TEXT, schema]}}}),
    ],
)
def test_a_reference_with_escapes_or_an_index_is_followed(reference, place):
    adult = {"type": "object", "properties": {"age": {"minimum": 18}}}
    schema = {"oneOf": [TEXT, {"$ref": reference}]} | place(adult)
    (reason,) = JsonValidator(schema, {}).explain({"age": 3}, 10)
    assert reason.detail == "age: 3 is less than the minimum of 18"
    # The branch that the value wasn't meant for is told apart behind its reference too.
    schema = {"oneOf": [adult, {"$ref": reference}]} | place({"type": "array"})
    (reason,) = JsonValidator(schema, {}).explain({"age": 3}, 10)
    assert reason.detail == "age: 3 is less than the minimum of 18"
    source = Source("JSON", json.dumps({"$ref": reference} | place(adult)))
    assert JsonSchema(source, 256).fields_at(()) == {"age"}
