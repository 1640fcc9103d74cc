"""Checks that each record names the right schema, and that it is valid under that schema."""

from collections.abc import Awaitable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Literal, Self
from weakref import WeakKeyDictionary

from pydantic import Field, field_validator, model_validator

from dqgate.formats.codec import Codec
from dqgate.formats.framed import SchemaGroup, Schemas
from dqgate.formats.framing import VALUE_HEADER, any_header, is_framed
from dqgate.formats.projection import Undecodable
from dqgate.formats.reading import Column, Part, merge, then
from dqgate.formats.schema_file import SchemaFile
from dqgate.formats.subjects import Strategy, SubjectCheck, WrongSubject
from dqgate.formats.unenforced import CelRules
from dqgate.plugin import Batch, ConfigError, Context, Reason, Verdict, Violation
from dqgate.protocol.records import values_of
from dqgate.registry import SchemaRegistryConfig
from dqgate.registry.source import BadSchema
from dqgate_plugins.required_schema_id import SchemaIdConfig, SchemaIdPolicy

if TYPE_CHECKING:
    from dqgate.cel.schema_rules import SchemaRules

_MAX_NAMED = 20


class SchemaPayloadConfig(SchemaIdConfig):
    schema_id_required: bool = False
    validate_schema: bool = False
    validate_key: bool = False
    enforce_rules: bool = False
    """Whether to run the CEL conditions that schemas carry."""
    subject_name_strategy: Strategy | None = None
    schema_file: str | None = Field(default=None, min_length=1)
    """The schema of the values that carry no id."""
    message_type: str | None = None
    schema_registry_config: SchemaRegistryConfig | None = None
    on_registry_error: Literal["retry", "pass"] = "retry"
    cel_cache_size: int | None = None
    """Conduktor's key, which is accepted so that its files load."""

    @property
    def allows_ids(self) -> bool:
        """Beside a `schemaFile`, a registry serves the values that do have an id."""
        if "schema_id_required" in self.model_fields_set:
            return self.schema_id_required
        return bool(self.schema_file and self.schema_registry_config)

    @property
    def validates(self) -> bool:
        return self.validate_schema or self.schema_file is not None

    @field_validator("subject_name_strategy", mode="before")
    @classmethod
    def _accept_class_names(cls, strategy: object) -> object:
        package = "io.confluent.kafka.serializers.subject."
        return strategy.removeprefix(package) if isinstance(strategy, str) else strategy

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        if self.subject_name_strategy and not (self.allows_ids and self.schema_registry_config):
            raise ValueError(
                "subjectNameStrategy needs `schemaIdRequired: true` and a schemaRegistryConfig"
            )
        if self.enforce_rules and not (self.schema_file or (self.validates and self.allows_ids)):
            raise ValueError(
                "enforceRules needs `validateSchema: true` and `schemaIdRequired: true`, "
                "or a schemaFile"
            )
        if self.schema_file is None:
            if self.message_type is not None:
                raise ValueError("messageType needs a Protobuf schemaFile")
        elif self.schema_id_required:
            raise ValueError("a schemaFile is for values with no id; remove schemaIdRequired")
        elif "validate_schema" in self.model_fields_set and not self.validate_schema:
            raise ValueError("a schemaFile is always validated; remove `validateSchema: false`")
        elif self.validate_key:
            raise ValueError(
                "a schemaFile describes only values; remove validateKey, "
                "and check keys with a SQL rule or a contract"
            )
        return self


class SchemaPayloadPlugin(SchemaIdPolicy[SchemaPayloadConfig]):
    """The shape of each record in its columns is the list of the reasons against it."""

    config_model = SchemaPayloadConfig

    def __init__(self, config: SchemaPayloadConfig, context: Context) -> None:
        super().__init__(config, context)
        self._parts: Sequence[Part] = ("key", "value") if config.validate_key else ("value",)
        self._schemas: Schemas | None = None
        self._subjects: SubjectCheck | None = None
        self._file: SchemaFile | None = None
        self._rules: WeakKeyDictionary[Codec, SchemaRules] = WeakKeyDictionary()
        if config.enforce_rules:
            # This import raises `ConfigError` if the extra isn't installed.
            from dqgate.cel.schema_rules import SchemaRules as compile_rules

            self._compile_rules = compile_rules
        if config.cel_cache_size is not None:
            context.warn("celCacheSize has no effect, as a schema's rules are cached with it")
        if config.schema_file:
            self._file = SchemaFile.load(config.schema_file, config.message_type, context)
            if warning := self._unenforced_warning(self._file.group([])):
                context.warn(warning)
        registry = config.schema_registry_config
        if not config.allows_ids:
            if config.validate_schema and not self._file:
                context.warn("schemaIdRequired is false, which forbids ids: nothing is validated")
            elif registry:
                context.warn("schemaIdRequired is false, so schemaRegistryConfig has no effect")
        elif registry:
            self._schemas = Schemas(registry, context, retries=not self.passes_unjudged)
            if strategy := config.subject_name_strategy:
                self._subjects = SubjectCheck(self._schemas, strategy, registry.cache_size)
        elif config.validate_schema:
            raise ConfigError("validateSchema needs a schemaRegistryConfig")

    def judge(self, batch: Batch) -> Verdict | Awaitable[Verdict]:
        columns: list[Column] = []
        for part in self._parts:
            column = self._column(batch, part)
            if not isinstance(column, Column):
                return self._judge_later(batch, columns, column)
            columns.append(column)
        return self._verdict(batch, columns)

    @property
    def passes_unjudged(self) -> bool:
        return self.config.on_registry_error == "pass" or super().passes_unjudged

    async def close(self) -> None:
        if self._subjects:
            await self._subjects.close()
        if self._schemas:
            await self._schemas.close()

    async def _judge_later(
        self, batch: Batch, columns: list[Column], pending: Awaitable[Column]
    ) -> Verdict:
        columns.append(await pending)
        for part in self._parts[len(columns) :]:
            column = self._column(batch, part)
            columns.append(column if isinstance(column, Column) else await column)
        return self._verdict(batch, columns)

    def _column(self, batch: Batch, part: Part) -> Column | Awaitable[Column]:
        return self._by_file(batch, self._file) if self._file else self._by_id(batch, part)

    def _by_id(self, batch: Batch, part: Part) -> Column | Awaitable[Column]:
        check = partial(self._check_registered, batch)
        if self._subjects:
            return self._subjects.visit(part, batch, check)
        if self._schemas:
            return self._schemas.visit(part, batch.records, check, batch.request_state, batch.topic)
        reasons = (self._id_reason(record, part) for record in batch.records)
        return Column([[reason] if reason else None for reason in reasons])

    def _by_file(self, batch: Batch, file: SchemaFile) -> Column | Awaitable[Column]:
        records = batch.records
        values = values_of(records)
        indexes = [index for index, value in enumerate(values) if value is not None]
        found = self._check(batch, file.group([value for value in values if value is not None]))
        column = merge(Column([None] * len(records)), indexes, found)
        if not (column.undecodable or any_header(records, VALUE_HEADER)):
            return column
        framed = []
        for index in indexes:
            if is_framed(b"", records[index].headers):
                framed.append(index)
            # Avro's bytes can begin as an id does, so a prefix counts only if the file doesn't fit.
            elif (error := column.undecodable.get(index)) and is_framed(values[index] or b"", ()):
                if self._schemas:
                    framed.append(index)
                else:
                    column.undecodable[index] = Undecodable(
                        f"{error}; it begins as a schema id does, and the rule takes no ids"
                    )
        if not framed:
            return column
        for index in framed:
            column.undecodable.pop(index, None)
        selected = replace(
            batch,
            records=[records[index] for index in framed],
            offsets=[batch.offsets[index] for index in framed],
        )
        return then(self._by_id(selected, "value"), partial(merge, column, framed))

    def _check_registered(self, batch: Batch, group: SchemaGroup) -> Column:
        assert self._schemas is not None
        if not self.config.validates:
            return Column([None] * len(group.payloads))
        try:
            if warning := self._unenforced_warning(group):
                self._schemas.warn_once(warning)
            return self._check(batch, group)
        except BadSchema as error:
            return group.fail(self._schemas.unusable(group.schema_id, error))

    def _check(self, batch: Batch, group: SchemaGroup) -> Column:
        column = group.codec.check_all(group.payloads, group.prefix)
        if self.config.enforce_rules:
            self._rules_of(group).check(group, column, batch.now, self.context.warn)
        return column

    def _rules_of(self, group: SchemaGroup) -> "SchemaRules":
        if group.codec not in self._rules:
            self._rules[group.codec] = self._compile_rules(group.schema, group.codec)
        return self._rules[group.codec]

    def _unenforced_warning(self, group: SchemaGroup) -> str | None:
        enforces = self.config.enforce_rules
        unenforced = (self._rules_of(group) if enforces else group.schema).unenforced
        if not unenforced:
            return None
        more = len(unenforced) - _MAX_NAMED
        has_cel = any(isinstance(each, CelRules) for each in unenforced)
        return (
            f"schema {group.schema_id} has rules that aren't enforced: "
            + "; ".join(unenforced[:_MAX_NAMED])
            + (f"; and {more} more" if more > 0 else "")
            + (". Set `enforceRules: true` to run its CEL conditions" if has_cel else "")
        )

    def _verdict(self, batch: Batch, columns: Sequence[Column]) -> Verdict:
        found: dict[int, list[Reason]] = {}
        for part, column in zip(self._parts, columns, strict=True):
            broken = dict(compress(enumerate(column.shapes), column.shapes))
            for index, error in column.undecodable.items():
                reason = None if self._file else self._id_reason(batch.records[index], part)
                condition = "Wrong subject" if isinstance(error, WrongSubject) else "Invalid schema"
                broken[index] = [reason or Reason(condition, f"the {part} {error}", ())]
            for index, reasons in broken.items():
                found.setdefault(index, []).extend(
                    map(_of_key, reasons) if part == "key" else reasons
                )
        outages = {i: error for column in columns for i, error in column.unavailable.items()}
        return Verdict(
            [Violation(index, found[index]) for index in sorted(found)],
            unjudged=sorted(outages.keys() - found.keys()),
            fault=str(next(iter(outages.values()), "")),
        )


def _of_key(reason: Reason) -> Reason:
    quotes = reason.quotes and tuple(f"record.key.{path}".rstrip(".") for path in reason.quotes)
    return replace(reason, condition=f"{reason.condition} (key)", quotes=quotes)
