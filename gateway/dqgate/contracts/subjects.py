"""Derives columns from a registered schema. Nested records and arrays become paths."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from dqgate.contracts.drafting import DraftColumn
from dqgate.contracts.types import is_known_type
from dqgate.formats.framed import compile_schema
from dqgate.formats.json_dialect import at_pointer
from dqgate.formats.projection import EACH, Path
from dqgate.registry.source import BadSchema, Source

_MAX_DEPTH = 8
_MAX_COLUMNS = 10_000
"""A schema that reuses its types can expand to exponentially many columns."""
_TAGS = "confluent:tags"
_CONNECT_TIME = re.compile(
    r"(?:org\.apache\.kafka\.connect\.data|io\.debezium\.time)\.(?:Micro|Nano|Zoned|Iso)?"
    r"(Date|Timestamp)"
)
_AVRO_TYPES = {
    "boolean": "boolean",
    "int": "int32",
    "long": "bigint",
    "float": "real",
    "double": "double",
    "string": "string",
    "enum": "string",
    "bytes": "bytes",
    "fixed": "bytes",
    "map": "object",
    "record": "object",
}
_JSON_TYPES = {
    "boolean": "boolean",
    "integer": "bigint",
    "number": "decimal",
    "string": "string",
    "array": "array",
    "object": "object",
}
_JSON_FORMATS = {"date": "date", "date-time": "timestamp", "uuid": "uuid"}
_PROTOBUF_MESSAGES = {
    "google.protobuf.Timestamp": "timestamp",
    "google.type.Date": "date",
    "google.type.TimeOfDay": "time",
    "confluent.type.Decimal": "decimal",
}


def columns_of(source: Source) -> list[DraftColumn]:
    """Raises `BadSchema`. For a Protobuf file, the first message is used.

    A schema that isn't a record gives a column with an empty path.
    """
    schema: Any = compile_schema(source)
    if source.kind == "PROTOBUF":
        return _limited(_protobuf(schema.messages[0], (), True, ())) if schema.messages else []
    try:
        # msgspec refuses NaN, which an Avro schema may have as a default.
        root = json.loads(source.text)
        references = {name: json.loads(text) for name, text in source.references.items()}
        if source.kind == "AVRO":
            named: dict[str, Any] = {}
            root, *_ = _avro_qualified([root, *references.values()], "", named)
            return _limited(_avro(root, (), True, named))
        return _limited(_json(root, (), True, {"": root, **references}))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise BadSchema("it doesn't describe a record with fields") from None


def debezium_row(columns: Sequence[DraftColumn]) -> list[DraftColumn]:
    """The columns of `after` if these are a Debezium envelope's, and otherwise none."""
    if not {"before", "after", "op", "source"} <= {c.path[0] for c in columns if c.path}:
        return []
    return [replace(c, path=c.path[1:]) for c in columns if c.path[0] == "after" and c.path[1:]]


def _limited(columns: Iterable[DraftColumn]) -> list[DraftColumn]:
    found = list(islice(columns, _MAX_COLUMNS + 1))
    if len(found) > _MAX_COLUMNS:
        raise BadSchema(f"it has more than {_MAX_COLUMNS:,} columns")
    return found


def _described(
    columns: Iterable[DraftColumn], path: Path, description: Any, tags: Any
) -> Iterator[DraftColumn]:
    """Gives a field's description to its own column, and its tags to every column within it."""
    tags = tuple(map(str, tags)) if isinstance(tags, list) else ()
    for column in columns:
        own = str(description) if description and column.path == path else column.description
        yield replace(column, description=own, tags=tuple(dict.fromkeys(tags + column.tags)))


def _union(branches: Iterable[Iterable[DraftColumn]]) -> Iterator[DraftColumn]:
    """The columns of a value that may be any branch. Only what holds for each is kept."""
    listed = [_limited(branch) for branch in branches]
    by_path: dict[Path, list[DraftColumn]] = {}
    for column in chain(*listed):
        by_path.setdefault(column.path, []).append(column)
    # One branch may have a record where another has a plain value.
    records = {p[:n] for p in by_path for n in range(len(p)) if p[n] is not EACH}
    for path, same in by_path.items():
        first = same[0]
        is_one_type = all(c.type == first.type for c in same) and path not in records
        accepted = dict.fromkeys(chain(*(c.accepted for c in same)))
        yield replace(
            first,
            type=first.type if is_one_type else "json",
            required=len(same) == len(listed) and all(c.required for c in same),
            accepted=list(accepted) if is_one_type and all(c.accepted for c in same) else (),
            bounds=first.bounds
            if is_one_type and all(c.bounds == first.bounds for c in same)
            else {},
            tags=tuple(dict.fromkeys(chain(*(c.tags for c in same)))),
        )


def _avro_qualified(schema: Any, namespace: str, named: dict[str, Any]) -> Any:
    """The schema with every name in full. Each named type is added to `named`."""
    if isinstance(schema, list):
        return [_avro_qualified(each, namespace, named) for each in schema]
    if isinstance(schema, str):
        is_full = "." in schema or schema in (*_AVRO_TYPES, "null", "array") or not namespace
        return schema if is_full else f"{namespace}.{schema}"
    if schema["type"] in ("record", "enum", "fixed"):
        schema["name"] = _avro_qualified(schema["name"], schema.get("namespace", namespace), named)
        namespace = schema["name"].rpartition(".")[0]
        named.setdefault(schema["name"], schema)
    for holder, key in [
        (schema, "type"),
        (schema, "items"),
        *((f, "type") for f in schema.get("fields", ())),
        (schema, "values"),
    ]:
        if key in holder:
            holder[key] = _avro_qualified(holder[key], namespace, named)
    return schema


def _avro(schema: Any, path: Path, required: bool, named: dict[str, Any]) -> Iterator[DraftColumn]:
    if isinstance(schema, list):
        branches = [branch for branch in schema if branch not in ("null", {"type": "null"})]
        required &= len(branches) == len(schema)
        yield from _union(_avro(branch, path, required, named) for branch in branches)
        return
    if isinstance(schema, str):
        # A name that its namespace lacks may be one that has no namespace.
        schema = named.get(schema) or named.get(schema.rpartition(".")[2], {"type": schema})
    is_decimal = schema.get("connect.name") == "io.debezium.data.VariableScaleDecimal"
    if schema["type"] == "record" and len(path) < _MAX_DEPTH and not is_decimal:
        # A recursive reference to this record becomes one column, so that the expansion ends.
        inner = named | {schema["name"]: {"type": "map"}}
        for field in schema["fields"]:
            below = (*path, field["name"])
            columns = _described(
                _avro(field["type"], below, required, inner),
                below,
                field.get("doc"),
                field.get(_TAGS),
            )
            yield from _described(columns, path, "", schema.get(_TAGS))
    elif schema["type"] == "array":
        yield DraftColumn(path, "array", required)
        yield from _avro(schema["items"], (*path, EACH), True, named)
    else:
        required &= schema["type"] != "null"
        type_name = "decimal" if is_decimal else _avro_type(schema)
        values = _avro(schema["values"], (), False, named) if "values" in schema else ()
        tags = tuple(dict.fromkeys(tag for column in _limited(values) for tag in column.tags))
        yield DraftColumn(path, type_name, required, accepted=schema.get("symbols", ()), tags=tags)


def _avro_type(schema: dict[str, Any]) -> str:
    if temporal := _CONNECT_TIME.fullmatch(str(schema.get("connect.name"))):
        return temporal[1].lower()
    logical = str(schema.get("logicalType")).removeprefix("local-").partition("-")[0]
    if logical == "decimal":
        exact = f"decimal({schema.get('precision')}, {schema.get('scale', 0)})"
        return exact if is_known_type(exact) else "json"
    if logical in ("date", "time", "timestamp", "uuid"):
        return logical
    return _AVRO_TYPES.get(str(schema["type"]), "json")


def _json(
    schema: Any, path: Path, required: bool, files: dict[str, Any], enclosing: tuple[int, ...] = ()
) -> Iterator[DraftColumn]:
    """`enclosing` holds the ids of the schemas being expanded, so that a recursive one ends."""
    if not isinstance(schema, dict) or id(schema) in enclosing or len(path) > _MAX_DEPTH:
        is_object = isinstance(schema, dict) and "properties" in schema
        return iter([DraftColumn(path, "object" if is_object else "json")])
    columns = _json_columns(schema, path, required, files, (*enclosing, id(schema)))
    return _described(columns, path, schema.get("description"), schema.get(_TAGS))


def _json_columns(
    schema: Any, path: Path, required: bool, files: dict[str, Any], enclosing: tuple[int, ...]
) -> Iterator[DraftColumn]:
    if "$ref" in schema:
        file, _, pointer = schema["$ref"].partition("#")
        root = files.get(file, {})
        target = at_pointer(root, pointer) or {}
        yield from _json(target, path, required, files | {"": root}, enclosing)
        return
    declared = schema.get("type", [])
    types = declared if isinstance(declared, list) else [declared]
    required &= "null" not in types
    parts = [_json(each, path, required, files, enclosing) for each in schema.get("allOf", ())]
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        others = [c for c in choices if not (isinstance(c, dict) and c.get("type") == "null")]
        is_required = required and len(others) == len(choices)
        parts.append(_union(_json(each, path, is_required, files, enclosing) for each in others))
    for name, member in schema.get("properties", {}).items():
        is_required = required and name in schema.get("required", ())
        parts.append(_json(member, (*path, name), is_required, files, enclosing))
    types = [name for name in types if name != "null"]
    if not parts or (types and types != ["object"]):
        parts.insert(0, iter([_json_value(schema, types, path, required)]))
    if types == ["array"] and isinstance(schema.get("items"), dict) and "prefixItems" not in schema:
        parts.append(_json(schema["items"], (*path, EACH), True, files, enclosing))
    # Every part holds at once, so the first to give a column a type describes it.
    columns: dict[Path, DraftColumn] = {}
    for column in _limited(chain(*parts)):
        first = columns.setdefault(column.path, column)
        tags = tuple(dict.fromkeys(first.tags + column.tags))
        columns[column.path] = replace(column if first.type == "json" else first, tags=tags)
    yield from columns.values()


def _json_value(schema: Any, types: Sequence[str], path: Path, required: bool) -> DraftColumn:
    type_name = _JSON_TYPES.get(types[0], "json") if len(types) == 1 else "json"
    if type_name == "string":
        type_name = _JSON_FORMATS.get(schema.get("format", ""), type_name)
    if type_name == "string" and schema.get("maxLength"):
        type_name = f"varchar({schema['maxLength']})"
    listed = [schema["const"]] if "const" in schema else schema.get("enum", ())
    listed = [value for value in listed if value is not None]
    accepted = listed if all(isinstance(value, str) for value in listed) else []
    limits = {"min": "minimum", "max": "maximum"} if type_name in ("bigint", "decimal") else {}
    bounds = {check: schema[keyword] for check, keyword in limits.items() if keyword in schema}
    return DraftColumn(path, type_name, required and bool(types), "", accepted, bounds)


def _protobuf(
    message: Any, path: Path, required: bool, enclosing: tuple[Any, ...]
) -> Iterator[DraftColumn]:
    from dqgate.formats.protobuf import meta

    for field in message.fields:
        below = (*path, field.name)
        # A field without presence is never null, so `not_null` on it could never fail.
        columns = _protobuf_field(
            field, below, required and field.is_required, (*enclosing, message)
        )
        tags = [*meta.tags(message.GetOptions()), *meta.tags(field.GetOptions())]
        yield from _described(columns, below, "", tags)


def _protobuf_field(
    field: Any, path: Path, required: bool, enclosing: tuple[Any, ...]
) -> Iterator[DraftColumn]:
    from dqgate.formats.protobuf.well_known import well_known

    inner = field.message_type
    if inner and inner.GetOptions().map_entry:
        entries = _limited(_protobuf(inner, (), False, enclosing))
        yield DraftColumn(path, "object", tags=tuple(chain(*(c.tags for c in entries))))
        return
    if field.is_repeated:
        yield DraftColumn(path, "array")
        path = (*path, EACH)
    if inner is None:
        symbols = [value.name for value in field.enum_type.values] if field.enum_type else []
        yield DraftColumn(path, _protobuf_type(field), required, accepted=symbols)
    elif well_known(inner):
        yield DraftColumn(path, _PROTOBUF_MESSAGES.get(inner.full_name, "json"), required)
    elif inner in enclosing or len(path) >= _MAX_DEPTH:
        yield DraftColumn(path, "object", required)
    else:
        yield from _protobuf(inner, path, required, enclosing)


def _protobuf_type(field: Any) -> str:
    types = {
        field.CPPTYPE_INT32: "int32",
        field.CPPTYPE_UINT32: "bigint",
        field.CPPTYPE_INT64: "bigint",
        field.CPPTYPE_UINT64: "decimal(20, 0)",
        field.CPPTYPE_FLOAT: "real",
        field.CPPTYPE_DOUBLE: "double",
        field.CPPTYPE_BOOL: "boolean",
    }
    return "bytes" if field.type == field.TYPE_BYTES else types.get(field.cpp_type, "string")
