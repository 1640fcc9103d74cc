"""A schema from a file, for records that carry no id."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from dqgate.config.documents import YAML_SUFFIXES, read_documents
from dqgate.config.files import read_text
from dqgate.formats.codec import Codec, Schema
from dqgate.formats.framed import SchemaGroup, compile_schema
from dqgate.formats.projection import Undecodable
from dqgate.plugin import ConfigError, Context
from dqgate.registry.source import BadSchema, Source

_AVRO_ONLY_TYPES = ("record", "enum", "fixed", "map")


@dataclass(frozen=True, slots=True)
class SchemaFile:
    name: str
    schema: Schema
    codec: Codec

    @classmethod
    def load(cls, name: str, message_type: str | None, context: Context) -> SchemaFile:
        """Raises `ConfigError`."""
        try:
            source = _source(name, context)
            schema = compile_schema(source, context.nesting_limit)
            codec = schema.codec_named(message_type)
            # Constraints are compiled on first use, and a broken one should fail the load.
            with suppress(Undecodable):
                codec.check(b"")
        except BadSchema as error:
            raise ConfigError(f"schemaFile: {name} can't be used: {error}") from None
        return cls(name, schema, codec)

    def group(self, payloads: Sequence[bytes]) -> SchemaGroup:
        return SchemaGroup(self.name, self.schema, self.codec, b"", payloads)


def _source(name: str, context: Context) -> Source:
    path = context.resolve_path(name)
    suffix = path.suffix.lower()
    if suffix == ".proto":
        text = read_text(path)
        return Source("PROTOBUF", text, _imported_files(text, name, context))
    if suffix not in (".avsc", ".json", *YAML_SUFFIXES):
        raise BadSchema("its name must end with .json, .yaml, .avsc or .proto")
    text, schema = _read_json(path)
    if suffix == ".avsc" or (isinstance(schema, dict) and schema.get("type") in _AVRO_ONLY_TYPES):
        return Source("AVRO", text)
    return Source("JSON", text, _referenced_files(schema, name, context))


def _read_json(path: Path) -> tuple[str, Any]:
    """A JSON or YAML file's document, as JSON text and parsed."""
    documents = read_documents(path)
    if len(documents) != 1:
        raise BadSchema(f"{path.name} holds {len(documents)} documents, not one")
    is_yaml = path.suffix.lower() in YAML_SUFFIXES
    return json.dumps(documents[0], default=str) if is_yaml else read_text(path), documents[0]


def _imported_files(text: str, name: str, context: Context) -> dict[str, str]:
    """An import is relative to the root of a source tree: the file's folder, or one above it."""
    from dqgate.formats.protobuf.parsing import parse

    found: dict[str, str] = {}
    wanted = list(parse(text).descriptor.dependency)
    for imported in wanted:
        paths = (context.resolve_path(str(root / imported)) for root in PurePosixPath(name).parents)
        if imported not in found and (path := next(filter(Path.is_file, paths), None)):
            found[imported] = read_text(path)
            wanted += parse(found[imported]).descriptor.dependency
    return found


def _referenced_files(root: Any, name: str, context: Context) -> dict[str, str]:
    """The files that relative `$ref`s name, by their paths from the root schema's folder."""
    from dqgate.formats.json_dialect import texts_under

    found: dict[str, str] = {}
    schemas = [("", root)]
    for folder, schema in schemas:
        for reference in map(urlsplit, texts_under(["$ref"], schema)):
            target = posixpath.normpath(posixpath.join(folder, unquote(reference.path)))
            if reference.scheme or not reference.path or target in found:
                continue
            path = context.resolve_path(posixpath.join(posixpath.dirname(name), target))
            if path.is_file():
                found[target], referenced = _read_json(path)
                schemas.append((posixpath.dirname(target), referenced))
    return found
