"""A registered JSON Schema. Its records are JSON, so a rule reads them as it reads plain ones."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from dqgate.formats.codec import Codec, DoesNotFit, Schema, identical
from dqgate.formats.connect import ConnectType, SchemaNode, connect_type
from dqgate.formats.framing import Frame
from dqgate.formats.json import JsonReader
from dqgate.formats.json_dialect import at_pointer
from dqgate.formats.json_outline import JsonOutline
from dqgate.formats.json_pruning import looked_at
from dqgate.formats.json_validator import JsonValidator, pointer, referenced
from dqgate.formats.payloads import decline_all
from dqgate.formats.projection import WHOLE, Path, Projection, Undecodable, Value, Walk, Walked
from dqgate.formats.unenforced import in_json_schema
from dqgate.plugin import Reason
from dqgate.registry.source import BadSchema, Source

_BRANCHING = ("allOf", "anyOf", "oneOf")
_ADDING_FIELDS = ("patternProperties", "if", "dependencies", "dependentSchemas", "$dynamicRef")
_COMPARED_BYTES = 64 << 10
"""An edit is compared error by error only up to this size."""
_CHECKED_AT_ONCE_BYTES = 256 << 10
_CannotQuote = ValueError
"""The library raises this when it can't quote a very deep value or a very long number."""
_encode = msgspec.json.Encoder(decimal_format="number").encode


class JsonSchema(Schema, Codec):
    is_json = True

    def __init__(self, source: Source, nesting_limit: int) -> None:
        self._nesting_limit = nesting_limit
        self.kind = f"JSON {nesting_limit}"
        self._whole = JsonReader(WHOLE, nesting_limit)
        try:
            self._root: Any = self._whole.read(source.text.encode())
            self._references: dict[str, Any] = {
                name: self._whole.read(text.encode()) for name, text in source.references.items()
            }
        except Undecodable as error:
            raise BadSchema(f"it {error}") from None
        if isinstance(self._root, dict) and isinstance(title := self._root.get("title"), str):
            self.record_name = title
        self.unenforced = list(in_json_schema(self._root, self._references))

    def locate(self, frame: Frame) -> tuple[Codec, int]:
        return self, frame.start

    def decode(self, body: bytes) -> Value:
        value: Value = self._whole.read(body)
        return value

    def walk(self, projection: Projection) -> Walk:
        return JsonReader(projection, self._nesting_limit).walk

    def rewrite(self, body: bytes, value: Value) -> bytes:
        original = self.decode(body)
        if identical(original, value):
            return body
        try:
            rewritten = _encode(value)
            if self._validator.is_valid(value := self.decode(rewritten)):
                return rewritten
        except (BadSchema, Undecodable, UnicodeError) as error:
            cause = "the text is not valid Unicode" if isinstance(error, UnicodeError) else error
            raise DoesNotFit.at("", str(cause)) from None
        if max(len(body), len(rewritten)) <= _COMPARED_BYTES:
            with suppress(_CannotQuote):
                before, after = map(self._validator.all_errors, (original, value))
                if before is not None and after is not None:
                    # Errors that the original value already had don't count against the edit.
                    known = set(map(_error_key, before))
                    for new in after:
                        if _error_key(new) not in known:
                            # The instance path is not quoted: a map key in it is record data.
                            raise DoesNotFit.at("", f"it would break {pointer(new.schema_path)}")
                    return rewritten
        raise DoesNotFit.at("", "it would not be valid")

    def check(self, body: bytes) -> list[Reason]:
        validator, value = self._validator, self.decode(body)
        return [] if validator.is_valid(value) else validator.explain(value, len(body))

    @property
    def walk_valid(self) -> Walk:
        return self._walk_pruned

    def _walk_pruned(self, payloads: Sequence[bytes], skip: int) -> Walked:
        nothing, suspects = decline_all(payloads)
        validator = self._validator
        # Whole values take many times the memory of their payloads.
        if sum(map(len, payloads)) <= _CHECKED_AT_ONCE_BYTES:
            values, declined = self._pruned.walk(payloads, skip)
            with suppress(ValueError):
                suspects = sorted({*declined, *validator.invalid_among(values)})
        return nothing, suspects

    def outline(self) -> JsonOutline:
        return JsonOutline(self._validator, self._whole.read)

    def fields_at(self, path: Path) -> Collection[str] | None:
        schemas = self._alternatives([self._root])
        for step in path:
            if isinstance(step, str):
                children = [_properties(schema).get(step) for schema in schemas]
            else:
                children = [schema.get("items") for schema in schemas]
            schemas = self._alternatives(children)
        for schema in schemas:
            if schema.get("additionalProperties") or schema.keys() & _ADDING_FIELDS:
                return None
        return {name for schema in schemas for name in _properties(schema)} or None

    @cached_property
    def connect_type(self) -> ConnectType | None:
        return connect_type(self._root, self._describe)

    def _describe(self, schema: Any) -> SchemaNode:
        """Confluent's converter writes a type's name as its title, and nullable as a oneOf."""
        typed = [s for s in self._alternatives([schema]) if s.get("type") not in (None, "null")]
        if len(typed) != 1:
            return SchemaNode()
        get, fields = typed[0].get, _properties(typed[0])
        return SchemaNode(
            get("title"),
            get("connect.parameters"),
            fields,
            get("items"),
            get("additionalProperties"),
        )

    def _alternatives(self, schemas: list[Any]) -> list[dict[str, Any]]:
        """The schemas, and those that they combine or refer to."""
        found: dict[int, dict[str, Any]] = {}
        for schema in schemas:
            if isinstance(schema, dict) and id(schema) not in found:
                found[id(schema)] = schema
                for keyword in _BRANCHING:
                    schemas += branches if isinstance(branches := schema.get(keyword), list) else ()
                if isinstance(reference := schema.get("$ref"), str):
                    schemas.append(self._follow(reference))
        return list(found.values())

    def _follow(self, reference: str) -> Any:
        """Resolve a simple `$ref`. Any other is treated as a schema that allows every field."""
        uri, _, fragment = reference.partition("#")
        with suppress(LookupError):
            document = referenced(self._references, uri) if uri else self._root
            if (target := at_pointer(document, fragment)) is not None:
                return target
        return {"additionalProperties": True}

    @property
    def _validator(self) -> JsonValidator:
        if isinstance(self._compiled, str):
            raise BadSchema(self._compiled)
        return self._compiled

    @cached_property
    def _pruned(self) -> JsonReader:
        return JsonReader(looked_at(self._validator.root), self._nesting_limit, prunes=True)

    @cached_property
    def _compiled(self) -> JsonValidator | str:
        """The validator, or the reason why there is none. It is lazy: SQL rules don't use it."""
        try:
            return JsonValidator(self._root, self._references)
        except BadSchema as error:
            return str(error)


def _properties(schema: dict[str, Any]) -> dict[str, Any]:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def _error_key(error: Any) -> tuple[object, ...]:
    missing = getattr(error.kind, "property", None)
    unexpected = getattr(error.kind, "unexpected", ())
    return tuple(error.schema_path), tuple(error.instance_path), missing, tuple(unexpected)
