"""Decodes a record's value or key so that its fields can be read, moved and replaced.

JSON is decoded one level at a time, and only along the paths that are used. Every other field
stays the bytes that the producer wrote, so no number is rounded and no text is escaped anew.
"""

import enum
from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any, Final

import msgspec

from dqgate.contracts.paths import keys_of, name_of
from dqgate.formats.codec import DoesNotFit
from dqgate.formats.connect import ConnectType, is_placeholder
from dqgate.formats.envelope import unwrap, wrapper_type
from dqgate.formats.framed import Schemas
from dqgate.formats.framing import HEADERS, any_header, is_framed
from dqgate.formats.json import JsonReader
from dqgate.formats.projection import EACH, WHOLE, Path, Undecodable, Value
from dqgate.formats.reading import PAYLOADS, Column, Part
from dqgate.formats.rewriting import FramedDocument, open_documents
from dqgate.plugin import DEFAULT_NESTING_LIMIT, Record
from dqgate.registry.budget import RequestState
from dqgate.sql.numbers import number_text
from dqgate.sql.values import text_form

_Raw = msgspec.Raw
_NOT_AN_OBJECT = "is not an object"
_EVENT_METADATA = {"op", "source", "transaction", "ts_ms", "ts_ns", "ts_us"}
STATEMENT_FIELDS = ("query", "redo_sql")
"""Where in `source` Debezium's connectors put the SQL that made a change."""
_OPENING = {dict: ord("{"), list: ord("[")}
_READERS: dict[type, Callable[[bytes], Any]] = {
    dict: msgspec.json.Decoder(dict[str, msgspec.Raw]).decode,
    list: msgspec.json.Decoder(list[msgspec.Raw]).decode,
}
_write = msgspec.json.Encoder(decimal_format="number").encode


class Missing(enum.Enum):
    MISSING = enum.auto()


MISSING: Final = Missing.MISSING


class Document:
    """`get` and `take` give `MISSING` for a path that doesn't exist.

    Only `expand` takes a path with `EACH` in it. The methods that read raise `Undecodable`.
    """

    def __init__(self, root: dict[str, Any], json: JsonReader, typed: bool) -> None:
        self._root = root
        self._json = json
        self.typed = typed
        """Whether a schema fixes the fields, as in Avro. A null then counts as missing."""
        self.rows: Sequence[Path] = ((),)
        """The paths of the objects that a contract's columns describe, such as `after`."""
        self.current_row: Path | None = ()
        """The row that checks and defaults apply to. A delete has none."""
        self.event: Path | None = None
        """The path of Debezium's change event, if the document is one."""
        self.connect_type: ConnectType | None = None

    def get(self, path: Path) -> Any:
        return self._decoded(self._raw(path))

    def annotated(self, path: Path, value: Value) -> Any:
        """A field's value, as a `ConnectValue` if it has one of Connect's logical types."""
        found = self.connect_type
        for step in path:
            found = found and found.member(step)
        return found.annotate(value) if found and found.read else value

    def take(self, path: Path) -> Any:
        """Remove a field, or make an element null. The result keeps its encoding for `put`."""
        if (member := self._raw(path)) is not MISSING:
            parent, _ = self._descend(path)
            if type(parent) is list:
                self.put(path, None)
            else:
                del parent[path[-1]]
        return member

    def put(self, path: Path, value: Any) -> None:
        """Makes the objects that lead to the field, but no array. Raises `DoesNotFit`."""
        if len(path) == 1 and type(path[0]) is str:
            self._root[path[0]] = value
            return
        if prefix := self.blocked_prefix(path):
            raise DoesNotFit(f"{name_of(prefix)} {_NOT_AN_OBJECT}")
        parent, depth = self._descend(path)
        if not _can_make(parent, path[depth:]):
            raise DoesNotFit(f"there is no element to hold {name_of(path)}")
        for name in reversed(path[depth + 1 :]):
            value = {name: value}
        parent[path[depth]] = value

    def redact(self, path: Path) -> None:
        """Overwrites a value that no mask can take, so that a required field still fits."""
        old = self.get(path)
        if isinstance(old, str | bytes):
            self.replace(path, old, "REDACTED")
        elif type(old) in (int, float, Decimal):
            self.put(path, 0)
        else:
            self._clear(path)

    def clear_statement(self) -> None:
        """Nulls a change event's SQL, which repeats the values of its row."""
        if self.event is None:
            return
        for name in STATEMENT_FIELDS:
            if self.has_data(path := (*self.event, "source", name)):
                self._clear(path)

    def holds_placeholder(self, path: Path) -> bool:
        return self.event is not None and is_placeholder(self.get(path))

    def expand(self, path: Path) -> list[Path]:
        """The path of each element that `EACH` stands for. Where no array is, it is `[0]`."""
        if EACH not in path:
            return [path]
        at = path.index(EACH)
        array, depth = self._descend((*path[:at], 0))
        indexes = range(len(array) if depth == at else 1)
        return [each for i in indexes for each in self.expand((*path[:at], i, *path[at + 1 :]))]

    def first_present(self, parent: Path, spellings: Sequence[Path]) -> Path | None:
        """The path of the first spelling that has a value, or else of the first that is null."""
        null = None
        for spelling in spellings:
            if (value := self.get(parent + spelling)) is None:
                null = null or parent + spelling
            elif value is not MISSING:
                return parent + spelling
        return null

    def steps(self, path: Path) -> list[str] | range | None:
        """The keys of an object or the indexes of an array. None for any other value."""
        for first in ("", 0):
            container, depth = self._descend((*path, first))
            if depth == len(path):
                return list(container) if first == "" else range(len(container))
        return None

    def has_data(self, path: Path) -> bool:
        return self.get(path) not in (MISSING, None)

    def blocked_prefix(self, path: Path) -> Path | None:
        """The part of the path that should hold an object or an array, but holds something else."""
        if len(path) == 1:
            return None
        parent, depth = self._descend(path)
        if depth == len(path) - 1 or self._decoded(_member(parent, path[depth])) in (MISSING, None):
            return None
        return path[: depth + 1]

    def has_room_for(self, path: Path) -> bool:
        """Whether a default belongs here: the field is below no null and in no absent element."""
        parent, depth = self._descend(path)
        if depth < len(path) - 1 and self._decoded(_member(parent, path[depth])) is None:
            return False
        return _can_make(parent, path[depth:])

    def replace(self, path: Path, old: Value, new: Value) -> None:
        """Raises `DoesNotFit`."""
        self.put(path, new)

    def encode(self) -> bytes:
        """Return the original payload if nothing has changed. Raises `DoesNotFit`."""
        raise NotImplementedError

    def _clear(self, path: Path) -> None:
        if self.typed:
            self.take(path)
        else:
            self.put(path, None)

    def _raw(self, path: Path) -> Any:
        if len(path) == 1:
            return _member(self._root, path[0])
        parent, depth = self._descend(path)
        return _member(parent, path[-1]) if depth == len(path) - 1 else MISSING

    def _descend(self, path: Path) -> tuple[Any, int]:
        """The deepest object or array on the way to a field, and how many steps lead to it."""
        parent: Any = self._root
        for depth in range(len(path) - 1):
            member = _member(parent, path[depth])
            wanted = dict if type(path[depth + 1]) is str else list
            if type(member) is _Raw and memoryview(member)[0] == _OPENING[wanted]:
                member = parent[path[depth]] = _members(bytes(member), self._json, wanted)
            if type(member) is not wanted:
                return parent, depth
            parent = member
        return parent, len(path) - 1

    def _decoded(self, member: Any) -> Any:
        """Decode the raw JSON in a member."""
        if type(member) is _Raw:
            text = bytes(member)
            if text.startswith(b'"') and b"\\" not in text and text.isascii():
                return text[1:-1].decode()
            return self._json.read(text)
        if type(member) is dict:
            return {name: self._decoded(inner) for name, inner in member.items()}
        return [self._decoded(each) for each in member] if type(member) is list else member


class _JsonDocument(Document):
    def __init__(self, payload: bytes, framed: FramedDocument | None, json: JsonReader) -> None:
        self._payload = payload
        self._framed = framed
        self._body = ((framed and framed.json_body) or payload).removeprefix(BOM_UTF8)
        self._edited = False
        self.has_connect_schema = False
        Document.__init__(self, _members(self._body, json, dict), json, False)

    def encode(self) -> bytes:
        try:
            body = _write(self._root)
        except UnicodeError:
            raise DoesNotFit("the text is not valid Unicode") from None
        # A duplicate key hides a value that no mask has seen, so it is dropped even with no edit.
        if not self._edited and _count_quotes(body) == _count_quotes(self._body):
            return self._payload
        if self._framed is None:
            return self._payload[: -len(self._body)] + body
        self._framed.encode(self._json.read(body))
        return self._framed.with_body(self._framed.body[: -len(self._body)] + body)

    def put(self, path: Path, value: Any) -> None:
        Document.put(self, path, value)
        self._edited = True

    def replace(self, path: Path, old: Value, new: Value) -> None:
        """The wrapper's schema fixes a field's type, and Connect would read text there as 0."""
        if self.has_connect_schema and isinstance(new, str) != isinstance(old, str):
            if isinstance(new, str):
                raise DoesNotFit.at(name_of(path), "its type is not string")
            new = text_form(new)
        self.put(path, new)


class _TypedDocument(Document):
    def __init__(self, framed: FramedDocument, json: JsonReader) -> None:
        if not isinstance(framed.value, dict):
            raise Undecodable(_NOT_AN_OBJECT)
        self._framed = framed
        super().__init__(framed.value, json, typed=True)

    def get(self, path: Path) -> Any:
        """Protobuf reads unset text as `""`. An unset number can't be told from a real 0."""
        found = super().get(path)
        return MISSING if found is None or (found == "" and not self._was_sent(path)) else found

    def has_data(self, path: Path) -> bool:
        found = self.get(path)
        return found is not MISSING and (bool(found) or self._was_sent(path))

    def _was_sent(self, path: Path) -> bool:
        sent = self._as_sent
        for step in path:
            is_within = type(sent) is (dict if isinstance(step, str) else list)
            sent = _member(sent, step) if is_within else MISSING
        return sent not in (MISSING, None)

    @cached_property
    def _as_sent(self) -> Any:
        return self._framed.as_sent()

    def replace(self, path: Path, old: Value, new: Value) -> None:
        """A field of text or bytes can hold a year or a digest, though only in its own type."""
        if isinstance(old, str) and isinstance(new, int | Decimal):
            new = number_text(new)
        self.put(path, new.encode() if isinstance(old, bytes) and isinstance(new, str) else new)

    def encode(self) -> bytes:
        return self._framed.encode(self._root)


class _WholeKey(_TypedDocument):
    """A key that is masked as one value. It is this document's only field."""

    def __init__(self, payload: bytes, framed: FramedDocument | None, json: JsonReader) -> None:
        self._schema = framed
        key = framed.value if framed else text_or_bytes(payload)
        Document.__init__(self, {"key": key}, json, typed=True)
        self.rows, self.current_row = [("key",)], ("key",)

    def _was_sent(self, path: Path) -> bool:
        return True

    def encode(self) -> bytes:
        key = self._root["key"]
        return self._schema.encode(key) if self._schema else as_bytes(key)


class DocumentReader:
    """Opens the values or the keys of one topic's records."""

    def __init__(
        self,
        schemas: Schemas | None,
        envelope: str,
        nesting_limit: int = DEFAULT_NESTING_LIMIT,
        *,
        plain_keys: bool = False,
        topic: str = "",
    ) -> None:
        self._schemas = schemas
        self._topic = topic
        self._envelope = envelope
        self._plain_keys = plain_keys
        """Whether a `keyFormat` says that keys have no schema id."""
        self._json = JsonReader(WHOLE, nesting_limit)

    async def open(
        self,
        records: Sequence[Record],
        request_state: RequestState,
        part: Part = "value",
        *,
        whole: bool = False,
    ) -> Column:
        """A `Document` as the shape of each record. With `whole`, its row need not be an object."""
        column = Column([None] * len(records))
        payloads = PAYLOADS[part](records)
        opened: dict[int, FramedDocument | None] = {}
        framed = []
        may_be_framed = not (part == "key" and self._plain_keys)
        has_header = any_header(records, header := HEADERS[part])
        for index, payload in enumerate(payloads):
            if payload is None:
                column.nulls.append(index)
            elif may_be_framed and is_framed(
                payload, records[index].headers if has_header else (), header
            ):
                framed.append(index)
            else:
                opened[index] = None
        if framed and self._schemas is None:
            error = Undecodable("has a schema id, but the rule has no schemaRegistryConfig")
            column.undecodable.update(dict.fromkeys(framed, error))
        elif framed and self._schemas:
            selected = [records[index] for index in framed]
            opening = open_documents(self._schemas, selected, request_state, part, self._topic)
            found = opening if isinstance(opening, Column) else await opening
            column.undecodable = {framed[at]: error for at, error in found.undecodable.items()}
            column.unavailable = {framed[at]: error for at, error in found.unavailable.items()}
            opened |= {i: each for i, each in zip(framed, found.shapes, strict=True) if each}
        for index, each in opened.items():
            try:
                column.shapes[index] = self._document(payloads[index] or b"", each, part, whole)
            except Undecodable as error:
                column.undecodable[index] = error.with_traceback(None)
        return column

    def _document(
        self, payload: bytes, framed: FramedDocument | None, part: Part, whole: bool
    ) -> Document:
        opens_wrapper = self._envelope or (part == "key" and not whole)
        wrapper = unwrap(payload) if opens_wrapper and not framed else None
        if wrapper and not (self._envelope or wrapper[1].startswith(b"{")):
            wrapper = None
        document: Document
        if wrapper:
            document = _JsonDocument(payload, None, self._json)
            document.has_connect_schema = wrapper[0] != b"null"
            if types := wrapper_type(wrapper[0]):
                document.connect_type = ConnectType(fields={"payload": types})
            document.current_row = None if wrapper[1] == b"null" else ("payload",)
            document.rows = [document.current_row] if document.current_row else []
            if not self._envelope:  # A column may then name `payload` itself, or leave it out.
                document.rows = [*document.rows, ()]
        elif whole:
            document = _WholeKey(payload, framed, self._json)
        elif framed and framed.json_body is None:
            document = _TypedDocument(framed, self._json)
        else:
            document = _JsonDocument(payload, framed, self._json)
        if framed and not whole:
            document.connect_type = framed.connect_type
        if part == "value" and self._envelope == "connect" and not (wrapper or framed):
            raise Undecodable("is not the JSON converter's wrapper of `schema` and `payload`")
        if part == "value" and self._envelope == "debezium" and document.rows:
            _select_rows(document, document.rows[0])
        for row in () if whole else document.rows:
            if row and not isinstance(document.steps(row), list):
                raise Undecodable(f"has a `{name_of(row)}` that {_NOT_AN_OBJECT}")
        return document


def text_or_bytes(content: bytes) -> str | bytes:
    with suppress(UnicodeDecodeError):
        return content.decode()
    return content


def as_bytes(value: Value) -> bytes:
    """A masked key or header as it is written."""
    return value if isinstance(value, bytes) else (text_form(value) or "").encode()


def _select_rows(document: Document, event: Path) -> None:
    """Points the document at a change event's rows. Any other value would pass unmasked."""
    before, after = (*event, "before"), (*event, "after")
    document.rows = [r for r in (before, after) if document.steps(r) or document.has_data(r)]
    document.current_row = after if after in document.rows else None
    document.event = event
    if not document.rows and (operation := document.get((*event, "op"))) not in ("t", "m"):
        names = document.steps(event) or ()
        # A flattened row may have `op` too, so a delete with no row must have no other field.
        is_bare_delete = operation == "d" and _EVENT_METADATA.issuperset(names)
        if not (is_bare_delete or "before" in names or "after" in names):
            raise Undecodable("is not a Debezium change event: it has no `before` or `after`")


def _member(parent: Any, step: object) -> Any:
    if type(parent) is dict:
        return parent.get(step, MISSING)
    return parent[step] if step < len(parent) else MISSING  # type: ignore[operator]


def _can_make(parent: Any, rest: Path) -> bool:
    """Whether these steps can be set in an object or an array by making only objects."""
    has_place = type(parent) is dict or _member(parent, rest[0]) is not MISSING
    return has_place and keys_of(rest[1:]) == rest[1:]


def _members(body: bytes, json: JsonReader, container: type) -> Any:
    try:
        return _READERS[container](body)
    except (msgspec.DecodeError, ValueError, RecursionError):
        json.read(body)  # If the body is not valid JSON, this raises the more exact error.
        raise Undecodable(_NOT_AN_OBJECT) from None


def _count_quotes(body: bytes) -> int:
    """Count string delimiters. Dropping a key changes the count; spaces and escapes don't."""
    return body.replace(b"\\\\", b"").replace(b'\\"', b"").count(b'"')
