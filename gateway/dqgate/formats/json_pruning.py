"""Which parts of a value a JSON Schema looks at, so that no other is decoded for its verdict."""

from typing import Any

from dqgate.formats.projection import WHOLE, Projection

_INERT = {"$schema", "$id", "id", "$comment", "title", "description", "default", "examples"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_COMMON = {*_INERT, *_BOUNDS, "type", "definitions", "$defs"}
_OF_OBJECTS = {*_COMMON, "properties", "required"}
_OF_ARRAYS = {*_COMMON, "items", "minItems", "maxItems"}
_MOST_LEVELS = 8
_EXACT_AS_FLOAT = 1 << 53


def looked_at(schema: Any, levels: int = _MOST_LEVELS) -> Projection:
    """Under any keyword that isn't named here, the whole value counts."""
    if not isinstance(schema, dict) or not levels:
        return WHOLE
    keywords = {k for k, v in schema.items() if not (k == "additionalProperties" and v is True)}
    if keywords <= _COMMON:
        return Projection(floats=_takes_floats(schema))
    if keywords <= _OF_ARRAYS:
        return Projection(elements=looked_at(schema.get("items"), levels - 1))
    if keywords <= _OF_OBJECTS:
        members = dict.fromkeys(schema.get("required", ())) | schema.get("properties", {})
        return Projection({name: looked_at(each, levels - 1) for name, each in members.items()})
    return WHOLE


def _takes_floats(schema: dict[str, Any]) -> bool:
    """Whether a float gets the verdict of the decimal that it stands for, which is slower."""
    bounds = [schema[keyword] for keyword in schema.keys() & _BOUNDS]
    is_exact = all(isinstance(bound, int) and abs(bound) < _EXACT_AS_FLOAT for bound in bounds)
    return is_exact and "number" in schema.get("type", "number")
