"""What producers were told, and how that compares with what Kafka holds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

from tests.support.kafka import Stored

Rule = int | None
"""A record is valid if its age is above this. None is no rule."""


@dataclass(frozen=True, slots=True)
class Receipt:
    """One record, as its producer knows it."""

    key: bytes
    """`<producer>:<number>`. The numbers ascend in the order of sending."""
    age: int
    rules: Sequence[Rule]
    """Those in force from its sending to its outcome. Any of them may have judged it."""
    acknowledged: bool = True
    aborted: bool = False


@dataclass
class Damage:
    lost: int = 0
    duplicated: int = 0
    reordered: int = 0
    invalid_in_the_topic: int = 0
    missing_dead_letters: int = 0
    valid_among_dead_letters: int = 0
    aborted_but_visible: int = 0
    failed: int = 0
    """The producer was given an error, though every fault here is one to wait out."""

    def __str__(self) -> str:
        return ", ".join(
            f"{getattr(self, f.name)} {f.name.replace('_', ' ')}" for f in fields(self)
        )


def assess(
    receipts: Iterable[Receipt], stored: Iterable[Stored], letters: Iterable[Stored]
) -> Damage:
    """`stored` is the topic as a `read_committed` consumer sees it."""
    damage, in_topic = Damage(), set()
    highest: dict[tuple[bytes, int], int] = {}
    for record in stored:
        producer, number = record.key.split(b":")
        stream = producer, record.partition
        if record.key in in_topic:
            damage.duplicated += 1
        elif int(number) < highest.get(stream, 0):
            damage.reordered += 1
        else:
            highest[stream] = int(number)
        in_topic.add(record.key)

    dead = {letter.key for letter in letters}
    for receipt in receipts:
        verdicts = {rule is None or receipt.age > rule for rule in receipt.rules}
        is_stored, is_dead = receipt.key in in_topic, receipt.key in dead
        damage.invalid_in_the_topic += is_stored and True not in verdicts
        damage.valid_among_dead_letters += is_dead and False not in verdicts
        damage.aborted_but_visible += is_stored and receipt.aborted
        if not receipt.acknowledged:
            damage.failed += 1
        elif True not in verdicts:
            damage.missing_dead_letters += not is_dead
        elif not receipt.aborted:
            damage.lost += not (is_stored or (is_dead and False in verdicts))
    return damage
