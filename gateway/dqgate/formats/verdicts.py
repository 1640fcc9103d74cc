"""Joins what a rule found in a batch's columns with what couldn't be read of them."""

from collections.abc import Callable, Collection, Sequence

from dqgate.formats.reading import Column, ColumnReader
from dqgate.plugin import Batch, Reason, Verdict, Violation
from dqgate.protocol.records import values_of


def verdict_of(
    batch: Batch,
    readers: Sequence[ColumnReader],
    columns: Sequence[Column],
    failed: Collection[int],
    violation: Callable[[int], Violation],
    passes_tombstones: bool,
) -> Verdict:
    """`violation` explains a record in `failed`. It is asked only about those that were read."""
    exempt: set[int] = set()
    for reader, column in zip(readers, columns, strict=True):
        exempt.update(column.rowless)
        if passes_tombstones and reader.part == "value":
            exempt.update(column.nulls)
    if passes_tombstones and all(reader.part == "key" for reader in readers):
        exempt.update(i for i, value in enumerate(values_of(batch.records)) if value is None)

    unreadable: dict[int, dict[str, Reason]] = {}
    for reader, column in zip(readers, columns, strict=True):
        part = reader.part
        for index, error in column.undecodable.items():
            reason = Reason(f"record.{part} can be decoded", f"the {part} {error}", ())
            unreadable.setdefault(index, {}).setdefault(part, reason)
    # A record whose key or value is corrupt is invalid, even if the other is unavailable.
    outages = {
        index: error
        for column in columns
        for index, error in column.unavailable.items()
        if index not in unreadable and index not in exempt
    }
    violations = [
        Violation(index, list(unreadable[index].values()))
        if index in unreadable
        else violation(index)
        for index in sorted({*failed, *unreadable} - outages.keys() - exempt)
    ]
    fault = str(next(iter(outages.values()), ""))
    return Verdict(violations, unjudged=sorted(outages), fault=fault)
