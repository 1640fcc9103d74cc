"""Rewrites the JSON Schemas that Confluent's registry accepts into ones that the standard allows.

The registry reads only the parts of a schema that are in use, and doesn't check them against the
draft's meta-schema. The validator here does both.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

import jsonschema_rs

from dqgate.formats.java_patterns import portable

LOCATION = "dqgate:location"
"""The keyword under which a schema with `anyOf` or `oneOf` is given its own URI."""

DRAFTS: dict[str, Any] = {
    "draft-04": jsonschema_rs.Draft4Validator,
    "draft-06": jsonschema_rs.Draft6Validator,
    "draft-07": jsonschema_rs.Draft7Validator,
    "2019-09": jsonschema_rs.Draft201909Validator,
    "2020-12": jsonschema_rs.Draft202012Validator,
}
_UNVERSIONED = re.compile(r"https?://json-schema\.org/schema#?")
_APPLICATORS = frozenset(
    {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "contains"}
    | {"additionalItems", "additionalProperties", "propertyNames"}
    | {"unevaluatedItems", "unevaluatedProperties"}
)
_BY_NAME = ("properties", "patternProperties", "dependencies", "dependentSchemas")
_DEFINITIONS = ("definitions", "$defs")
_DATA = ("const", "enum", "default", "examples")
_IDENTIFIERS = ("$id", "id", "$anchor", "$dynamicAnchor")
_ANNOTATIONS = {
    "examples": list,
    **dict.fromkeys(("title", "description", "$comment"), str),
    **dict.fromkeys(("readOnly", "writeOnly", "deprecated"), bool),
}


def draft_of(schema: Any, default: str = "draft-07") -> str:
    """As in Confluent's registry, no `$schema` means draft 7, and one with no version draft 4."""
    declared = str(schema.get("$schema")) if isinstance(schema, dict) else ""
    if _UNVERSIONED.fullmatch(declared):
        return "draft-04"
    return next((name for name in DRAFTS if name in declared), default)


def standardize(documents: Mapping[str, Any]) -> None:
    """Edit the documents, which are given by their URIs, in place."""
    for document in documents.values():
        # The registry also finds `#/$defs/X` under `definitions`.
        if isinstance(document, dict) and isinstance(document.get("definitions"), dict):
            defs = document.setdefault("$defs", {})
            for name, definition in document["definitions"].items():
                if isinstance(defs, dict) and not any(_identifiers(definition)):
                    defs.setdefault(name, definition)
    used = list(subschemas(documents))
    kept = {id(schema) for _, schema in used}
    for location, schema in used:
        _repair(schema)
        if "anyOf" in schema or "oneOf" in schema:
            schema[LOCATION] = location
        for keyword in _DEFINITIONS:
            if isinstance(definitions := schema.get(keyword), dict):
                schema[keyword] = {
                    name: definition
                    for name, definition in definitions.items()
                    if id(definition) in kept or isinstance(definition, bool)
                }


def subschemas(documents: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each schema that may be in use, with its URI.

    A definition counts as used once any part of a used `$ref` is its name or an id within it.
    """
    found = [(f"{uri}#", document) for uri, document in documents.items()]
    waiting: dict[str, list[tuple[str, Any]]] = {}
    mentioned: set[str] = set()
    seen: set[int] = set()

    def defer(location: str, name: str, schema: Any) -> None:
        for key in {name, *_identifiers(schema)}:
            queue = found if key in mentioned else waiting.setdefault(key, [])
            queue.append((_child(location, name), schema))

    for location, schema in found:
        if isinstance(schema, list):
            found += ((f"{location}/{index}", item) for index, item in enumerate(schema))
        if not isinstance(schema, dict) or id(schema) in seen:
            continue
        seen.add(id(schema))
        yield location, schema
        for keyword, value in schema.items():
            if keyword in _APPLICATORS:
                found.append((_child(location, keyword), value))
            elif keyword in ("$ref", "$dynamicRef") and isinstance(value, str):
                for part in _parts(value):
                    mentioned.add(part)
                    found += waiting.pop(part, ())
            elif keyword in _BY_NAME and isinstance(value, dict):
                found += ((_child(f"{location}/{keyword}", name), value[name]) for name in value)
            elif keyword in _DEFINITIONS and isinstance(value, dict):
                for name in value:
                    defer(f"{location}/{keyword}", name, value[name])
            elif keyword not in _DATA and isinstance(value, dict):
                defer(location, keyword, value)


def at_pointer(document: Any, fragment: str) -> Any:
    """What the JSON pointer in a URI's fragment names. None for an anchor, or if it isn't there."""
    anchor, *steps = unquote(fragment).split("/")
    with suppress(LookupError, TypeError, ValueError):
        for step in map(_unescaped, steps):
            document = document[int(step) if isinstance(document, list) else step]
        return None if anchor else document
    return None


def _child(location: str, name: str) -> str:
    return f"{location}/{quote(name.replace('~', '~0').replace('/', '~1'))}"


def _unescaped(step: str) -> str:
    return step.replace("~1", "/").replace("~0", "~")


def _parts(uri: str) -> list[str]:
    return list(map(_unescaped, re.split("[/#]", unquote(uri))))


def texts_under(keywords: Sequence[str], schema: Any) -> Iterator[str]:
    """The texts that these keys hold, at any depth."""
    nodes = [schema]
    for node in nodes:
        if isinstance(node, dict):
            yield from (node[key] for key in keywords if isinstance(node.get(key), str))
            nodes += node.values()
        elif isinstance(node, list):
            nodes += node


def _identifiers(schema: Any) -> Iterator[str]:
    return (_parts(each.rstrip("/#"))[-1] for each in texts_under(_IDENTIFIERS, schema))


def _repair(schema: dict[str, Any]) -> None:
    for keyword, kind in _ANNOTATIONS.items():
        if keyword in schema and not isinstance(schema[keyword], kind):
            del schema[keyword]
    if _UNVERSIONED.fullmatch(str(schema.get("$schema"))):
        schema["$schema"] = "http://json-schema.org/draft-04/schema#"
    for keyword in ("$ref", "$id", "id"):
        if isinstance(uri := schema.get(keyword), str):
            schema[keyword] = quote(uri, safe="%#/:?@!$&'()*+,;=")
    for keyword in ("required", "enum", "type"):
        if isinstance(members := schema.get(keyword), list):
            schema[keyword] = list({repr(member): member for member in members}.values())
    if schema.get("required") == []:
        del schema["required"]
    if isinstance(pattern := schema.get("pattern"), str):
        schema["pattern"] = portable(pattern)
    if isinstance(patterns := schema.get("patternProperties"), dict):
        schema["patternProperties"] = {portable(name): patterns[name] for name in patterns}
