"""Renames a record's fields and fills in its defaults, before the record is checked."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

from dqgate.contracts.bruin import LoadError
from dqgate.contracts.defaults import CurrentTime, SinkExpression, default_of
from dqgate.contracts.documents import MISSING, Document
from dqgate.contracts.fields import Fields, RecordField
from dqgate.contracts.model import Asset, Column, Location
from dqgate.contracts.paths import overlap, path_of, split_at_element
from dqgate.formats.projection import EACH, Path
from dqgate.sql.expression import Compare, Constant, Expression, FieldRef, IsNull, Not
from dqgate.sql.values import text_form

_Spellings = dict[Path, list[Path]]
"""The result of `RecordField.by_element`."""


class Reshaping:
    """An asset's renames and defaults. Raises `LoadError` if they conflict."""

    def __init__(self, asset: Asset, warn: Callable[[Location, str], None]) -> None:
        fields = Fields(asset)
        for column in asset.columns:
            _check_place(column, fields)
        renamed = [c for c in asset.columns if c.source_column not in ("", c.name)]
        if renamed and not asset.renames_columns:
            warn(
                renamed[0].location,
                '`source_column` renames nothing without `parameters: {enforce_schema: "true"}`',
            )
            renamed = []
        _check_sources(asset, renamed)
        _check_nested_columns(asset, renamed, fields)
        # Deeper paths come first, so that a field is moved before the object that holds it.
        renamed.sort(key=lambda column: -len(fields.source_of(column).path))
        self._renames = [
            (fields.source_of(c).by_element(), fields.of(c).by_element()) for c in renamed
        ]
        self._moves = [
            (array, sources[array], targets[array])
            for sources, targets in self._renames
            for array in sources.keys() & targets.keys()
        ]
        self._defaults: list[tuple[_Spellings, Any]] = []
        for column in sorted(asset.columns, key=lambda column: len(fields.of(column).path)):
            default = default_of(column)
            if isinstance(default, SinkExpression):
                warn(
                    column.location,
                    f"column `{column.name}`: the default is no constant, so only the sink can "
                    "fill it in; if it is text, write it as \"'text'\"",
                )
            elif default is not None:
                written = text_form(default) if column.as_text else default
                self._defaults.append((fields.of(column).by_element(), written))

    def __bool__(self) -> bool:
        return bool(self._renames or self._defaults)

    @property
    def edits_arrays(self) -> bool:
        return any(() not in spellings for spellings, _ in (*self._renames, *self._defaults))

    def no_edit_conditions(self) -> Iterator[Expression]:
        """Unless `edits_arrays`: conditions that are all TRUE only if `apply` changes nothing."""
        for source, target in self._renames:
            yield from (IsNull(FieldRef(path)) for path in source[()])
            yield Not(IsNull(FieldRef(target[()][0])))
        for spellings, default in self._defaults:
            field = FieldRef(spellings[()][0])
            # Protobuf's unset text reads as "".
            is_text = isinstance(default, str)
            yield Compare("<>", field, Constant("")) if is_text else Not(IsNull(field))

    def apply(self, document: Document, timestamp: int) -> bool:
        """Returns whether the document changed. Raises `DoesNotFit` and `Undecodable`."""
        renames = self._due_renames(document)
        # Every source is removed before any target is set, so that two columns can swap names.
        moving = [(target, document.take(source)) for source, target in renames]
        # Shallower targets come first, so that an object is set before the fields within it.
        if len(moving) > 1:
            moving.sort(key=_depth)
        for target, member in moving:
            if member is not MISSING:
                document.put(target, member)
        changed = bool(renames)
        for spellings, default in self._defaults:
            for path in _missing_fields(document, spellings):
                value = (
                    default.at(timestamp) if isinstance(default, CurrentTime) else deepcopy(default)
                )
                if value is not None:
                    document.put(path, value)
                    changed = True
        return changed

    def _due_renames(self, document: Document) -> list[tuple[Path, Path]]:
        found = []
        for row in document.rows:
            for array, sources, targets in self._moves:
                for element in document.expand(row + array):
                    if source := document.first_present(element, sources):
                        target = document.first_present(element, targets)
                        if target is None or _may_overwrite(document, source, target):
                            found.append((source, target or element + targets[0]))
        return found


def _depth(move: tuple[Path, object]) -> int:
    return len(move[0])


def _missing_fields(document: Document, spellings: _Spellings) -> Iterator[Path]:
    """Where the current row lacks a field. A default makes no array and no element."""
    if (row := document.current_row) is None:
        return
    for array, names in spellings.items():
        for element in document.expand(row + array):
            path = element + names[0]
            if not document.first_present(element, names) and document.has_room_for(path):
                yield path


def _may_overwrite(document: Document, source: Path, target: Path) -> bool:
    """An empty source never overwrites a target. Under a schema, 0 and "" are empty too."""
    value = document.get(source)
    blank = not value if document.typed else value is None
    return not blank or document.get(target) is None


def _array_of(field: RecordField) -> Path:
    return split_at_element(field.path)[0]


def _check_place(column: Column, fields: Fields) -> None:
    """Refuses a rename or a default that could never take effect where its column is."""
    field, cause = fields.of(column), ""
    if not column.source_column and column.default is None:
        return
    source = fields.source_of(column) if column.source_column else field
    if column.part != "value":
        cause = "only a field of the value can have a `source_column` or a `default`"
    elif _array_of(source) != _array_of(field):
        cause = "a rename can't move a field into or out of an array's elements"
    elif EACH in (field.path[-1], source.path[-1]):
        cause = "an array's elements have no name to change, and are never missing"
    if cause:
        raise LoadError(column.location, f"column `{column.name}`: {cause}")


def _check_sources(asset: Asset, renamed: list[Column]) -> None:
    """Refuses two columns with one source. A rename moves it, and a copy could bypass a mask."""
    owners = {path_of(column.name): column for column in asset.columns if column not in renamed}
    for column in renamed:
        owner = owners.setdefault(path_of(column.source_column), column)
        if owner is not column:
            raise LoadError(
                column.location,
                f"column `{column.name}`: the field `{column.source_column}` already goes to "
                f"the column `{owner.name}`",
            )


def _check_nested_columns(asset: Asset, renamed: list[Column], fields: Fields) -> None:
    """Refuses a column under a renamed object's old name, where it would check and mask nothing."""
    for moved in renamed:
        source, target = fields.source_of(moved).path, fields.of(moved).path
        for column in renamed:
            array = _array_of(fields.of(column))
            if any(len(array) > len(path) and overlap(array, path) for path in (source, target)):
                raise LoadError(
                    column.location,
                    f"column `{column.name}`: its array is renamed too, by `{moved.name}`; "
                    "rename either the array or its elements' fields",
                )
        if any(overlap(source, fields.of(other).path) for other in renamed):
            continue
        for column in asset.columns:
            path = fields.of(column).path
            is_within = column.part == "value" and len(path) > len(source) and overlap(path, source)
            if is_within and column not in renamed:
                rest = column.name.removeprefix(moved.source_column)
                raise LoadError(
                    column.location,
                    f"column `{column.name}`: `{moved.source_column}` is renamed first, so name "
                    f"this column `{moved.name}{rest}`",
                )
