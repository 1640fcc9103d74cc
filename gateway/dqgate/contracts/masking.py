"""Applies a contract's masks to the value, the key and the headers of a record."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from dqgate.contracts.bruin import LoadError
from dqgate.contracts.documents import (
    MISSING,
    STATEMENT_FIELDS,
    Document,
    DocumentReader,
    as_bytes,
    text_or_bytes,
)
from dqgate.contracts.fields import Fields
from dqgate.contracts.masks import CONNECT_METHODS, Masker, Unmaskable, compile_column_mask
from dqgate.contracts.model import PART_PREFIXES, Asset, Column
from dqgate.contracts.paths import keys_of, name_of, overlap
from dqgate.contracts.unknown_fields import UnknownFields
from dqgate.formats.codec import DoesNotFit, identical
from dqgate.formats.projection import Path, Undecodable
from dqgate.plugin import NewRecord, Reason, Record, Unavailable
from dqgate.registry.budget import RequestState

FITS_SCHEMA = "masks fit the record's schema"
_LITERAL_STARS = re.compile(r'"[^"]*"|\[\*\]')
_SQL_NAME = re.compile(r"record\.(key|value|header)s?(?:\.(.+))?")


class _ColumnMask:
    def __init__(self, column: str, method: str, apply: Masker) -> None:
        self.column = column
        self.method = method
        self.apply = apply
        self.takes_connect_types = method in CONNECT_METHODS

    def failure(self, error: Unmaskable) -> Reason:
        condition = f"{self.column}: mask {self.method}"
        return Reason(condition, f"the value can't be masked: {error}", ())


_ByPath = dict[Path, _ColumnMask]


class Masks:
    """An asset's masks, by every path at which a masked value may be. Raises `LoadError`."""

    def __init__(self, asset: Asset, key: bytes | None) -> None:
        fields = Fields(asset)
        named: dict[str, _ByPath] = {part: {} for part in PART_PREFIXES}
        sources: _ByPath = {}
        for column in asset.columns:
            if column.mask:
                _refuse_inert_name(column)
                masker = compile_column_mask(column, key)
                mask = _ColumnMask(column.name, column.mask.method, masker)
                is_header = column.part == "header"
                paths = [(column.name_in_part.lower(),)] if is_header else fields.of(column).paths
                for path in paths:
                    _refuse_second_mask(column, path, named[column.part])
                    named[column.part][path] = mask
                if column.part == "value":
                    sources |= dict.fromkeys(fields.paths_before_renames(column), mask)
        self._as_sent = _deepest_first(named["value"] | sources)
        # A source that is not renamed still holds what its column was meant to mask.
        self._as_reshaped = self._as_sent
        if asset.renames_columns:
            moved = _moved_sources(asset, fields, sources)
            self._as_reshaped = _deepest_first(moved | named["value"])
        self._key = _deepest_first(named["key"])
        self._headers = named["header"]
        self._hidden = {
            f"{PART_PREFIXES[part]}{row}{''.join(f'{name}.' for name in keys_of(path))}"
            for part, masks in (named | {"value": self._as_sent}).items()
            for row in _quoted_rows(asset.envelope, part)
            for path in masks
        }
        if self._as_sent and asset.envelope == "debezium":
            self._hidden |= {f"payload.source.{name}." for name in STATEMENT_FIELDS}
        # A rule may open the JSON converter's wrapper where the contract names `payload` itself.
        self._hidden |= {path.removeprefix("payload.") for path in self._hidden} - {""}

    def __bool__(self) -> bool:
        return bool(self._hidden)

    @property
    def in_value(self) -> bool:
        return bool(self._as_sent)

    @property
    def in_key(self) -> bool:
        return bool(self._key)

    @property
    def outside_value(self) -> bool:
        return bool(self._key or self._headers)

    def hides(self, path: str) -> bool:
        if not path:
            return self.in_value
        quoted = f"{path.lower() if path.startswith(PART_PREFIXES['header']) else path}."
        return any(h.startswith(quoted) or quoted.startswith(h) for h in self._hidden)

    def apply(self, document: Document, fired: list[str], reshaped: bool) -> list[Reason]:
        """Masks a value's fields. Removes or redacts those that can't be masked, and says why.

        `fired` gets the column's name for each masked value. Raises `Undecodable` and `DoesNotFit`.
        """
        document.clear_statement()
        return self._apply(document, self._as_reshaped if reshaped else self._as_sent, fired)

    async def apply_outside_value(
        self,
        records: Sequence[Record],
        reader: DocumentReader,
        request_state: RequestState,
        fired: list[str],
    ) -> list[tuple[Record, list[Reason]] | Unavailable]:
        """Masks each record's key and headers. Removes what can't be masked, and says why."""
        keys = None
        if self._key:
            keys = await reader.open(records, request_state, "key", whole=() in self._key)
        results: list[tuple[Record, list[Reason]] | Unavailable] = []
        for index, record in enumerate(records):
            if keys and index in keys.unavailable:
                results.append(keys.unavailable[index])
                continue
            reasons: list[Reason] = []
            key = record.key
            if keys and key is not None:
                opened = keys.undecodable.get(index) or keys.shapes[index]
                key = self._masked_key(opened, reasons, fired)
            headers = list(self._masked_headers(record, reasons, fired))
            if key != record.key or headers != list(record.headers):
                results.append((NewRecord(key, record.value, headers, record.timestamp), reasons))
            else:
                results.append((record, reasons))
        return results

    def _apply(self, document: Document, masks: _ByPath, fired: list[str]) -> list[Reason]:
        reasons: dict[str, Reason] = {}
        for row in document.rows:
            for pattern, mask in masks.items():
                for path in document.expand(row + pattern):
                    try:
                        self._mask_field(document, path, mask, fired)
                    except Unmaskable as error:
                        # A bad old value must not withhold the event that corrects or deletes it.
                        is_old_row = row[-1:] == ("before",)
                        if not is_old_row:
                            reasons.setdefault(mask.column, mask.failure(error))
                        remove = document.redact if is_old_row or document.typed else document.take
                        remove(document.blocked_prefix(path) or path)
        return list(reasons.values())

    def _mask_field(
        self, document: Document, path: Path, mask: _ColumnMask, fired: list[str]
    ) -> None:
        if (value := document.get(path)) is MISSING:
            if (prefix := document.blocked_prefix(path)) and not document.holds_placeholder(prefix):
                wanted = "an object" if isinstance(path[len(prefix)], str) else "an array"
                raise Unmaskable(f"{name_of(prefix)} is not {wanted}")
            return
        if value is None or document.holds_placeholder(path):
            return
        read = document.annotated(path, value) if mask.takes_connect_types else value
        if not identical(value, masked := mask.apply(read)):
            document.replace(path, value, masked)
        fired.append(mask.column)

    def _masked_key(
        self, key: Document | Undecodable, reasons: list[Reason], fired: list[str]
    ) -> bytes | None:
        try:
            if isinstance(key, Undecodable):
                raise key
            reasons += self._apply(key, self._key, fired)
            return None if reasons else key.encode()
        except Undecodable as error:
            reasons.append(Reason("record.key can be decoded", f"the key {error}", ()))
        except DoesNotFit as error:
            reasons.append(Reason(FITS_SCHEMA, f"in the key, {error}", ()))
        return None

    def _masked_headers(
        self, record: Record, reasons: list[Reason], fired: list[str]
    ) -> Iterator[tuple[str, bytes | None]]:
        for name, content in record.headers:
            if (mask := self._headers.get((name.lower(),))) is None or content is None:
                yield name, content
                continue
            try:
                yield name, as_bytes(mask.apply(text_or_bytes(content)))
                fired.append(mask.column)
            except Unmaskable as error:
                reasons.append(mask.failure(error))


@dataclass(frozen=True, slots=True)
class TopicMasking:
    """Implements `dqgate.plugin.Masking`."""

    masks: Masks
    unknown_fields: UnknownFields
    reader: DocumentReader
    covers_dead_letters: bool

    def hides(self, path: str) -> bool:
        return self.masks.hides(path) or (not path and self.unknown_fields.drops)

    async def mask(self, records: Sequence[Record]) -> Sequence[Record]:
        # `Masking.mask` is given no request state, so each call has its own fetch budget.
        request_state: RequestState = {}
        if self.masks.in_value or self.unknown_fields.drops:
            opened = await self.reader.open(records, request_state)
            for outage in opened.unavailable.values():
                raise outage
            records = [
                NewRecord(record.key, self._masked(document), record.headers, record.timestamp)
                for record, document in zip(records, opened.shapes, strict=True)
            ]
        masked = []
        for result in await self.masks.apply_outside_value(records, self.reader, request_state, []):
            if isinstance(result, Unavailable):
                raise result
            masked.append(result[0])
        return masked

    def _masked(self, document: Document | None) -> bytes | None:
        if document is None:
            return None
        try:
            if self.unknown_fields.drops:
                self.unknown_fields.apply(document)
            self.masks.apply(document, [], reshaped=False)
            return document.encode()
        except (DoesNotFit, Undecodable):
            return None


def _quoted_rows(envelope: str, part: str) -> list[str]:
    """What may precede a field's path in a reason.

    A whole-topic check names only the column, and another rule may not open the envelope.
    """
    rows = ["", "before.", "after."] if envelope == "debezium" and part == "value" else [""]
    return [*rows, *(f"payload.{row}" for row in rows if envelope)]


def _refuse_second_mask(column: Column, path: Path, masks: _ByPath) -> None:
    """Of two masks on one field, or on the whole key and a field of it, one would do nothing."""
    for other, mask in masks.items():
        is_same = len(path) == len(other) and overlap(path, other)
        if mask.column != column.name and (is_same or not (path and other)):
            raise LoadError(
                column.location,
                f"column `{column.name}`: `{mask.column}` masks this field too; keep one mask",
            )


def _refuse_inert_name(column: Column) -> None:
    """A wildcard, or a name as SQL rules write it, would be read as a key that no record has."""
    if "*" in _LITERAL_STARS.sub("", column.name):
        advice = "`*` is no wildcard; declare each field, or write `items[].email` for an array"
    elif column.part == "value" and (match := _SQL_NAME.fullmatch(column.name)):
        part = "" if match[1] == "value" else f" with `part: {match[1]}`"
        name = match[2] or ("$" if match[1] == "key" else "FIELD")
        advice = f'write `name: {name}`{part}, or `"record"` in quotes for a field of that name'
    else:
        return
    raise LoadError(column.location, f"column `{column.name}` would mask nothing: {advice}")


def _moved_sources(asset: Asset, fields: Fields, sources: Mapping[Path, _ColumnMask]) -> _ByPath:
    """The masks of the source paths that are not also a rename's target.

    The rename has moved the value, unless the path's parent is of the wrong type, or the record
    has the source in two spellings. Whatever is left there must be masked or withheld, except an
    empty source that was not moved.
    """
    targets = [fields.of(column).path for column in asset.columns if column.source_column]
    return {
        path: _ColumnMask(mask.column, mask.method, partial(_unless_empty, mask.apply))
        for path, mask in sources.items()
        if not any(overlap(path, target) for target in targets)
    }


def _unless_empty(apply: Masker, value: object) -> object:
    return value and apply(value)


def _deepest_first(masks: Mapping[Path, _ColumnMask]) -> _ByPath:
    return dict(sorted(masks.items(), key=lambda entry: -len(entry[0])))
