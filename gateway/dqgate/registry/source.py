"""A schema as the registry holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from uuid import UUID

from dqgate.registry.rule_set import Metadata, RuleSet

SchemaId = int | UUID
MAP_ENTRIES_PROPERTY = "protobuf.indexes.count.map.entries"


class BadSchema(Exception):
    """A schema that is unusable. Unlike an outage, this is not worth a retry."""


@dataclass(frozen=True, slots=True)
class Source:
    kind: str
    """`AVRO`, `PROTOBUF` or `JSON`."""
    text: str
    references: Mapping[str, str] = field(default_factory=dict)
    """The text of every schema that it refers to, however indirectly, by the name it uses."""
    rule_set: RuleSet = field(default_factory=RuleSet)
    metadata: Metadata = field(default_factory=Metadata)
    counts_map_entries: bool | None = None
    """Whether producers count Protobuf's map entry types in message indexes, if that is known."""

    @property
    def digest(self) -> str:
        """Of all that defines its types."""
        return sha256(repr((self.kind, self.text, self.references)).encode()).hexdigest()
