"""Reads records that carry a schema id: groups a batch by schema, then reads each group at once."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import msgspec

from dqgate.config.problems import nearest
from dqgate.formats.codec import Codec, Schema
from dqgate.formats.connect import stored_of
from dqgate.formats.framing import (
    HEADERS,
    Frame,
    find_frame,
    shared_frame,
)
from dqgate.formats.glue import Decompressor
from dqgate.formats.latest import Latest, LatestSchemas
from dqgate.formats.payloads import all_start_with
from dqgate.formats.projection import EACH, TEXT, Path, Projection, Undecodable
from dqgate.formats.reading import Column, Part, merge, payloads_in_place
from dqgate.plugin import DEFAULT_NESTING_LIMIT, Context, Record, Unavailable
from dqgate.registry import SchemaRegistryConfig
from dqgate.registry.budget import FetchBudget, RequestState
from dqgate.registry.cache import Cache, OverBudget, UnusableId, UnusableSchema
from dqgate.registry.client import open_client
from dqgate.registry.source import BadSchema, SchemaId, Source

_MAX_WARNINGS = 10_000
_NOT_GLUE = "has a Confluent schema id, but the rule's registry is AWS Glue"
_NOT_CONFLUENT = "has an AWS Glue schema id, but the rule's registry isn't of `type: AWS`"
_to_json = msgspec.json.Encoder(enc_hook=stored_of, decimal_format="number").encode


@dataclass(slots=True)
class SchemaGroup:
    """Payloads of one type, each of which starts with `prefix`."""

    schema_id: SchemaId | str
    """The id, or the name of the schema's file."""
    schema: Schema
    codec: Codec
    prefix: bytes
    payloads: Sequence[bytes]
    compressed: list[bytes] = field(default_factory=list)
    """The payloads as they were sent, if they had Glue's compression."""

    def read(self, projection: Projection, latest: Schema | None = None) -> Column:
        readers = self.codec.readers
        if (projection, latest) not in readers:
            resolving = self.codec.resolving_reader(projection, latest) if latest else None
            readers[projection, latest] = resolving or self.codec.annotating_reader(projection)
        column = readers[projection, latest](self.payloads, self.prefix)
        if projection is TEXT:
            for index, value in enumerate(column.shapes):
                if isinstance(value, dict | list):
                    body = self.payloads[index][len(self.prefix) :]
                    column.shapes[index] = (
                        body if self.codec.is_json else _to_json(value)
                    ).decode()
        return column

    def fail(self, error: Undecodable | Unavailable) -> Column:
        count = len(self.payloads)
        return _fail(Column([None] * count), range(count), error)


Visitor: TypeAlias = Callable[[SchemaGroup], Column]
_Lookup: TypeAlias = Schema | UnusableId | Unavailable


@dataclass(slots=True)
class _FramesById:
    """A batch's frames by schema id, and a column with its null and unframed payloads."""

    column: Column
    frames: dict[SchemaId, dict[int, Frame]] = field(default_factory=dict)
    """As they were sent. Decompressed, they would fill memory while their schemas are fetched."""
    decompressor: Decompressor | None = None


class Schemas:
    """One plugin's registry client and schema cache, and the reading of records with them.

    `retries` says whether the producer will send an unjudged record again. If it won't, an id past
    the request's fetch budget is a violation. Otherwise a producer could bypass the rule by sending
    many unknown ids.
    """

    def __init__(
        self, config: SchemaRegistryConfig, context: Context, *, retries: bool = True
    ) -> None:
        self.client = open_client(config, context)
        self._is_glue = config.type == "AWS"
        self._cache = Cache(config.cache_size, self._load, self.warn_once)
        self._latest = LatestSchemas(self.client, config.cache_size, self._compile, self.warn_once)
        self._context = context
        self._retries = retries
        self._warnings: set[str] = set()
        self.optional_paths: set[Path] = set()
        """The paths that a schema may lack without a warning."""

    def read(
        self,
        part: Part,
        projection: Projection,
        records: Sequence[Record],
        request_state: RequestState,
        topic: str = "",
        reads_latest: bool = False,
    ) -> Column | Awaitable[Column]:
        """Read these records, all framed. Returns an awaitable only to fetch a schema.

        With `reads_latest`, missing fields come from the latest schema of the topic's subject.
        """

        def read_with(latest: Latest | Unavailable | None) -> Column | Awaitable[Column]:
            visitor = partial(self._read_group, part, projection, latest=latest)
            return self.visit(part, records, visitor, request_state, topic)

        async def fetch_and_read(subject: str) -> Column:
            column = read_with(await self._latest.fetch(subject, FetchBudget.of(request_state)))
            return column if isinstance(column, Column) else await column

        subject = topic_subject(topic, part) if reads_latest else None
        latest = self._latest.peek(subject) if subject else None
        return fetch_and_read(subject) if subject and latest is None else read_with(latest)

    def read_uniform(
        self,
        part: Part,
        projection: Projection,
        records: Sequence[Record],
        payloads: Sequence[Any],
        topic: str,
    ) -> Column | None:
        """Read these records if they are all of one type whose schema is cached."""
        group = self._single_group(part, records, payloads, topic_subject(topic, part))
        return self._read_group(part, projection, group) if group else None

    def visit(
        self,
        part: Part,
        records: Sequence[Record],
        visitor: Visitor,
        request_state: RequestState,
        topic: str = "",
    ) -> Column | Awaitable[Column]:
        """Give each group to the visitor, and put what it returns in the order of the records."""
        payloads = payloads_in_place(part, records, topic, request_state)
        subject = topic_subject(topic, part)
        if group := self._single_group(part, records, payloads, subject):
            return visitor(group)
        batch = self._frames_by_id(part, records, payloads, request_state)
        lookups = {
            id_: lookup for id_ in batch.frames if (lookup := self._cache.peek((id_, subject)))
        }
        if len(lookups) == len(batch.frames):
            return self._visit_groups(batch, lookups, visitor)
        budget = FetchBudget.of(request_state)
        return self._fetch_and_visit(batch, lookups, visitor, budget, subject)

    def warn_once(self, message: str) -> None:
        if message not in self._warnings and len(self._warnings) < _MAX_WARNINGS:
            self._warnings.add(message)
            self._context.warn(message)

    def outcome(self, error: UnusableId | Unavailable) -> Undecodable | Unavailable:
        """What a failed lookup makes of its records: invalid, or unjudged."""
        if isinstance(error, OverBudget) and not self._retries:
            return Undecodable(f"can't be judged: {error}")
        return error if isinstance(error, Unavailable) else Undecodable(str(error))

    async def close(self) -> None:
        await self._cache.close()
        await self._latest.close()
        await self.client.close()

    def _single_group(
        self, part: Part, records: Sequence[Record], payloads: Sequence[Any], subject: str | None
    ) -> SchemaGroup | None:
        """Return the whole batch as one group, if it has one cached schema and no null payload."""
        try:
            frame = shared_frame(records, payloads, HEADERS[part])
            schema = frame and self._cache.peek((frame.id, subject))
            if not (frame and isinstance(schema, Schema)):
                return None
            if frame.is_glue != self._is_glue or frame.is_compressed:
                return None
            codec, start = schema.locate(frame)
        except Undecodable:
            return None
        prefix = frame.data[:start]
        if not all_start_with(payloads, prefix):
            return None
        return SchemaGroup(frame.id, schema, codec, prefix, payloads)

    def _frames_by_id(
        self,
        part: Part,
        records: Sequence[Record],
        payloads: Sequence[bytes | None],
        request_state: RequestState,
    ) -> _FramesById:
        batch = _FramesById(Column([None] * len(records)))
        for index, payload in enumerate(payloads):
            if payload is None:
                batch.column.nulls.append(index)
                continue
            try:
                if (frame := find_frame(payload, records[index].headers, HEADERS[part])) is None:
                    raise Undecodable("has no schema id")
                if frame.is_glue != self._is_glue:
                    raise Undecodable(_NOT_GLUE if self._is_glue else _NOT_CONFLUENT)
                if frame.is_compressed:
                    key = Decompressor, self
                    batch.decompressor = request_state.setdefault(key, Decompressor())
                batch.frames.setdefault(frame.id, {})[index] = frame
            except Undecodable as error:
                batch.column.undecodable[index] = error.with_traceback(None)
        return batch

    async def _fetch_and_visit(
        self,
        batch: _FramesById,
        lookups: dict[SchemaId, _Lookup],
        visitor: Visitor,
        budget: FetchBudget,
        subject: str | None,
    ) -> Column:
        # The budget may run out, so the most used ids go first, and then the lowest.
        missing = sorted(
            batch.frames.keys() - lookups.keys(),
            key=lambda id_: (-len(batch.frames[id_]), int(id_)),
        )
        fetched = await self._cache.fetch([(id_, subject) for id_ in missing], budget)
        lookups.update((id_, lookup) for (id_, _), lookup in fetched.items())
        return self._visit_groups(batch, lookups, visitor)

    def _visit_groups(
        self, batch: _FramesById, lookups: dict[SchemaId, _Lookup], visitor: Visitor
    ) -> Column:
        for schema_id, frames in batch.frames.items():
            lookup = lookups[schema_id]
            if isinstance(lookup, Schema):
                for indexes, group in _groups(schema_id, lookup, batch):
                    batch.column = merge(batch.column, indexes, visitor(group))
            else:
                _fail(batch.column, frames, self.outcome(lookup))
        return batch.column

    def _read_group(
        self,
        part: Part,
        projection: Projection,
        group: SchemaGroup,
        latest: Latest | Unavailable | None = None,
    ) -> Column:
        if isinstance(latest, Unavailable) and group.codec.resolves:
            return group.fail(self.outcome(latest))
        reader = latest.schema if isinstance(latest, Latest) and group.codec.resolves else None
        if (projection, reader) not in group.codec.readers:
            for path, names in _missing_fields(group.codec, projection, ()):
                if path in self.optional_paths:
                    continue
                if isinstance(reader, Codec) and path[-1] in (reader.fields_at(path[:-1]) or ()):
                    continue
                hint = ""
                if suggestion := nearest(str(path[-1]), names):
                    hint = f"; did you mean {suggestion}?"
                elif group.codec.resolves and latest is None:
                    hint = "; for a later version's default or alias, set `readerSchema: latest`"
                self.warn_once(
                    f"schema {group.schema_id} has no field {_format_path(part, path)}, "
                    f"so it is NULL in those records{hint}"
                )
        return group.read(projection, reader)

    async def _compile(self, source: Source) -> Schema:
        return await asyncio.to_thread(compile_schema, source, self._context.nesting_limit)

    async def _load(self, key: tuple[SchemaId, str | None]) -> Schema:
        schema_id, subject = key
        try:
            if (source := await self.client.by_id(schema_id, subject)) is None:
                raise UnusableId(f"names the schema {schema_id}, which the registry doesn't have")
            return await self._compile(source)
        except BadSchema as error:
            raise self.unusable(schema_id, error) from None

    def unusable(self, schema_id: SchemaId | str, error: BadSchema) -> UnusableSchema:
        message = f"schema {schema_id} can't be used, so its records can't be judged: {error}"
        self.warn_once(message)
        return UnusableSchema(message)


def compile_schema(source: Source, nesting_limit: int = DEFAULT_NESTING_LIMIT) -> Schema:
    """Raises `BadSchema`. A format's libraries are imported only when it is first used."""
    from dqgate.formats.unenforced import CelRules

    compiler: Callable[[Source, int], Schema]
    if source.kind == "AVRO":
        from dqgate.formats.avro import AvroSchema as compiler
    elif source.kind == "PROTOBUF":
        from dqgate.formats.protobuf import ProtobufSchema as compiler
    elif source.kind == "JSON":
        from dqgate.formats.json_schema import JsonSchema as compiler
    else:
        raise BadSchema(f"its type is {source.kind[:40]!r}, not AVRO, PROTOBUF or JSON")
    try:
        schema = compiler(source, nesting_limit)
    except RecursionError:
        raise BadSchema("it is nested too deeply") from None
    schema.rule_set, schema.metadata = source.rule_set, source.metadata
    domain_rules = map(CelRules, source.rule_set.domain_rules or ())
    schema.unenforced = [*domain_rules, *schema.unenforced]
    return schema


def topic_subject(topic: str, part: Part) -> str | None:
    """The subject under Confluent's default naming strategy."""
    return f"{topic}-{part}" if topic else None


def _fail(column: Column, indexes: Iterable[int], error: Undecodable | Unavailable) -> Column:
    if isinstance(error, Unavailable):
        column.unavailable.update(dict.fromkeys(indexes, error))
    else:
        column.undecodable.update(dict.fromkeys(indexes, error))
    return column


def _groups(
    schema_id: SchemaId, schema: Schema, batch: _FramesById
) -> list[tuple[list[int], SchemaGroup]]:
    """Group one schema's records by type. A type that it lacks is an error in the column."""
    groups: dict[tuple[Codec, bytes], dict[int, Frame]] = {}
    for index, frame in batch.frames[schema_id].items():
        try:
            if batch.decompressor and frame.is_compressed:
                frame = batch.decompressor.decompress(frame)
            codec, start = schema.locate(frame)
        except Undecodable as error:
            batch.column.undecodable[index] = error.with_traceback(None)
            continue
        groups.setdefault((codec, frame.data[:start]), {})[index] = frame
    found = []
    for (codec, prefix), frames in groups.items():
        payloads = [frame.data for frame in frames.values()]
        sent = [frame.compressed for frame in frames.values() if frame.compressed]
        found.append((list(frames), SchemaGroup(schema_id, schema, codec, prefix, payloads, sent)))
    return found


def _missing_fields(
    codec: Codec, projection: Projection, path: Path
) -> Iterator[tuple[Path, list[str]]]:
    """Yield each path that the schema lacks, with the valid names for its last step."""
    if projection.elements:
        yield from _missing_fields(codec, projection.elements, (*path, EACH))
    names = codec.fields_at(path) if projection.fields else None
    for name, inner in projection.fields.items():
        if names is None or name in names:
            yield from _missing_fields(codec, inner, (*path, name))
        else:
            yield (*path, name), sorted(names)


def _format_path(part: Part, path: Path) -> str:
    steps = "".join(f".{step}" if isinstance(step, str) else "[*]" for step in path)
    return f"record.key{steps}" if part == "key" else steps.removeprefix(".")
