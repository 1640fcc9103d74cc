"""Turns findings into dead letters, and writes them."""

import asyncio
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import groupby, islice
from operator import attrgetter
from time import time
from typing import TypeAlias
from weakref import WeakValueDictionary

import structlog

from dqgate import faults, metrics
from dqgate.cluster import DeadLetterWriter, Refused
from dqgate.cluster.writer import HUGE_BYTES, groups
from dqgate.dlq.letters import imitates_error_headers
from dqgate.logs import RateLimitedLog
from dqgate.pacing import next_slice
from dqgate.plugin import Action, Masking, Record, Sender, Unavailable
from dqgate.produce.chain import BatchResult, Finding
from dqgate.protocol.batches import BatchHeader
from dqgate.protocol.errors import Code
from dqgate.protocol.records import WireRecord, content_size
from dqgate.rules.ruleset import Rule

_PART_LETTERS = 1000
_PART_BYTES = 512 << 10
"""Letters are made a part at a time, which bounds their memory and their turn on the loop."""
_MOST_UNAWAITED = 64
_LETTERS_REMEMBERED = 50_000
_NAME_CHARACTERS = 1000
"""A client id may take 32 KiB, and would be repeated on every letter."""

_ACTION_HEADERS = {action: ("dqgate.action", action.encode()) for action in Action}

_Headers: TypeAlias = list[tuple[str, bytes | None]]
_Found: TypeAlias = tuple[Finding, Record]
"""A finding, and its record as it was sent."""
_Turn: TypeAlias = AsyncExitStack | None
"""The batch's turn, if it ends once these letters are queued."""

_rule_and_action = attrgetter("rule", "action")

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class BatchViolations:
    """A batch with at least one finding: what dead letters and audit events are made from."""

    topic: str
    partition: int
    header: BatchHeader
    result: BatchResult
    masks: Sequence[Masking]
    sender: Sender
    address: str
    replayed_from: str | None = None
    """The topic that already has these records' dead letters, if they are being replayed."""
    salt: bytes = field(default_factory=lambda: secrets.token_bytes(16))
    """A batch with no producer id has nothing else to tell it from an identical one."""

    @property
    def dead_letter_topics(self) -> set[str | None]:
        return {finding.rule.plugin.config.dead_letter_topic for finding in self.result.findings}

    @property
    def batch_id(self) -> str:
        """Joins dead letters to audit events.

        An event's own id wouldn't do: an attempt can write its letters, fail, and leave the event
        to its retry.
        """
        return sha256(self.origin() + b"%d" % self.header.base_sequence).hexdigest()[:32]

    def origin(self) -> bytes:
        """The same for each batch of an idempotent producer's partition, and for no other's.

        A client can claim any producer id, so the sender counts too.
        """
        header, sender = self.header, self.sender
        producer = sender.user, sender.client_id, header.producer_id, header.epoch
        salt = self.salt if header.producer_id < 0 else b""
        return sha256(salt + repr((self.topic, self.partition, producer)).encode()).digest()


class _RecentLetters:
    """The last `_LETTERS_REMEMBERED` letters that were written, and up to as many before them."""

    def __init__(self) -> None:
        self._newer: set[int] = set()
        self._older: set[int] = set()

    def among(self, letters: Collection[int]) -> set[int]:
        return self._newer.intersection(letters) | self._older.intersection(letters)

    def add(self, letters: Iterable[int]) -> None:
        self._newer.update(letters)
        if len(self._newer) >= _LETTERS_REMEMBERED:
            self._newer, self._older = set(), self._newer


class DeadLetters:
    """They go straight to the broker, so a guarded dead-letter topic causes no loop."""

    def __init__(self, open_writer: Callable[[str], DeadLetterWriter]) -> None:
        self._open_writer = open_writer
        self._writers: dict[str, DeadLetterWriter] = {}
        self._written = _RecentLetters()
        self._failing: set[str] = set()
        self._turns: WeakValueDictionary[tuple[object, ...], asyncio.Lock] = WeakValueDictionary()
        self._unawaited: set[asyncio.Task[None]] = set()
        self._limited_log = RateLimitedLog(log)

    async def send(self, violations: BatchViolations) -> None:
        """Raises `Unavailable` unless the dead letter of every blocked record is written."""
        by_topic: dict[tuple[str, bool], list[Finding]] = {}
        for (rule, action), run in groupby(violations.result.findings, _rule_and_action):
            topic = rule.plugin.config.dead_letter_topic
            if topic and topic != violations.replayed_from:
                by_topic.setdefault((topic, action.blocks), []).extend(run)
        if not by_topic:
            return
        # A connection's next batch waits until this one's last letters are queued, or their
        # letters would interleave. In an outage, each would then wait for a timeout in turn.
        key = violations.address, violations.topic, violations.partition
        async with AsyncExitStack() as turn:
            await turn.enter_async_context(self._turns.setdefault(key, asyncio.Lock()))
            for number, ((topic, required), findings) in enumerate(by_topic.items(), 1):
                findings.sort(key=attrgetter("index"))  # A replay keeps the letters' order.
                ending = turn if number == len(by_topic) else None
                if required:
                    if topic in self._failing:
                        await turn.aclose()
                    await self._write(topic, violations, findings, ending)
                elif topic not in self._failing:
                    await self._try_to_write(topic, violations, findings, ending)
                else:
                    self._write_unawaited(topic, violations, findings)

    async def close(self) -> None:
        await asyncio.gather(*self._unawaited)

    def _write_unawaited(
        self, topic: str, violations: BatchViolations, findings: Sequence[Finding]
    ) -> None:
        """An action that never fails a produce mustn't stall each one through an outage."""
        if len(self._unawaited) < _MOST_UNAWAITED:
            task = asyncio.create_task(self._try_to_write(topic, violations, findings, None))
            self._unawaited.add(task)
            task.add_done_callback(self._unawaited.discard)
        else:
            metrics.DEAD_LETTER_FAILURES.add((topic,), len(findings))

    async def _try_to_write(
        self, topic: str, violations: BatchViolations, findings: Sequence[Finding], turn: _Turn
    ) -> None:
        with suppress(Unavailable):
            await self._write(topic, violations, findings, turn)

    async def _write(
        self, topic: str, violations: BatchViolations, findings: Sequence[Finding], turn: _Turn
    ) -> None:
        if topic not in self._writers:
            self._writers[topic] = self._open_writer(topic)
        left = len(findings)
        try:
            if topic == violations.topic:
                message = f"{topic} is its own dead-letter topic, so they would get in"
                raise Refused(message, Code.POLICY_VIOLATION)
            for part in _parts(violations.result.records, findings):
                if left < len(findings):
                    await next_slice()
                unwritten = self._unwritten(topic, violations, part)
                left -= len(part) - len(unwritten)
                identities = iter(unwritten)
                for letters, size in groups(await _letters(violations, unwritten.values())):
                    # A huge letter is measured before it is queued.
                    if turn is not None and len(letters) == left and size <= HUGE_BYTES:
                        await turn.aclose()
                    await self._writers[topic].write(
                        letters, violations.topic, violations.partition
                    )
                    self._written.add(islice(identities, len(letters)))
                    self._failing.discard(topic)
                    metrics.DEAD_LETTERS.add((topic,), len(letters))
                    left -= len(letters)
        except Unavailable as error:
            if not isinstance(error, Refused):  # A refusal comes at once, and stalls nobody.
                self._failing.add(topic)
            metrics.DEAD_LETTER_FAILURES.add((topic,), left)
            faults.report("dead_letter", topic, str(error))
            self._limited_log.error("can't write dead letters", topic=topic, cause=str(error))
            raise

    def _unwritten(
        self, topic: str, violations: BatchViolations, part: Sequence[_Found]
    ) -> dict[int, tuple[Finding, Record, str]]:
        """By its letter's identity, each finding that no earlier attempt wrote, with its id."""
        final_action, origin = violations.result.final_action, violations.origin()
        unwritten, base = {}, violations.header.base_sequence
        for finding, record in part:
            id_ = _letter_id(origin, base + finding.index, record)
            identity = int(id_, 16) ^ hash((topic, finding.rule.name, final_action(finding)))
            unwritten[identity] = finding, record, id_
        for identity in self._written.among(unwritten):
            del unwritten[identity]
        return unwritten


def _parts(records: Sequence[Record], findings: Sequence[Finding]) -> Iterator[list[_Found]]:
    part: list[_Found] = []
    size = 0
    for finding in findings:
        part.append((finding, record := records[finding.index]))
        size += content_size(record)
        if size >= _PART_BYTES or len(part) == _PART_LETTERS:
            yield part
            part, size = [], 0
    if part:
        yield part


async def _letters(
    violations: BatchViolations, findings: Collection[tuple[Finding, Record, str]]
) -> list[Record]:
    """Each finding comes with its record, and the id that its letter has unless it is masked."""
    records: Sequence[Record] = [record for _, record, _ in findings]
    masks = [mask for mask in violations.masks if mask.covers_dead_letters]
    for mask in masks:
        records = await mask.mask(records)
    # Stamped now, or retention could delete an old record's letter before anyone saw it.
    now = int(time() * 1000)
    origin, sender = violations.origin(), _sender_headers(violations)
    masked = [("dqgate.masked", b"true")] if masks else []
    by_rule: dict[Rule, _Headers] = {}
    letters: list[Record] = []
    for (finding, sent, id_), record in zip(findings, records, strict=True):
        headers, rule = record.headers, finding.rule
        # The true headers must come last, or a record's own could name another sender or id.
        if rule.plugin.config.add_error_header or imitates_error_headers(record):
            if masks:
                id_ = _letter_id(origin, violations.header.base_sequence + finding.index, record)
            if rule not in by_rule:
                by_rule[rule] = _rule_headers(violations, rule)
            headers = [
                *headers,
                *by_rule[rule],
                ("dqgate.reason", finding.explain().encode(errors="replace")),
                _ACTION_HEADERS[violations.result.final_action(finding)],
                ("dqgate.timestamp", b"%d" % sent.timestamp),
                *sender,
                ("dqgate.id", id_.encode()),
                *masked,
            ]
        letters.append(WireRecord(record.key, record.value, headers, now))
    return letters


def _rule_headers(violations: BatchViolations, rule: Rule) -> _Headers:
    return _encoded(
        ("X-ERROR-MSG", rule.plugin.error_message),
        ("X-TOPIC", violations.topic),
        ("X-PARTITION", str(violations.partition)),
        ("dqgate.rule", rule.name),
    )


def _sender_headers(violations: BatchViolations) -> _Headers:
    """An unknown name is written as empty, so that the last header of each name is always ours."""
    return _encoded(
        ("dqgate.client", (violations.sender.client_id or "")[:_NAME_CHARACTERS]),
        ("dqgate.user", (violations.sender.user or "")[:_NAME_CHARACTERS]),
        ("dqgate.address", violations.address),
        ("dqgate.batch", violations.batch_id),
    )


def _encoded(*headers: tuple[str, str]) -> _Headers:
    return [(name, text.encode(errors="replace")) for name, text in headers]


def _letter_id(origin: bytes, sequence: int, record: Record) -> str:
    """The same across retries and splits of an idempotent batch.

    A client may reuse a sequence number, so the content counts too. It is the letter's content,
    since a hash of a masked value would give that value away to guessing.
    """
    key, headers = record.key, tuple(record.headers)
    if content_size(record) > HUGE_BYTES:  # The repr of bytes can take four times their size.
        key = key and sha256(key).digest()
        headers = tuple((name, value and sha256(value).digest()) for name, value in headers)
    head = repr((sequence % (1 << 31), key, headers)).encode()
    digest = sha256(origin + head)
    digest.update(record.value or b"")
    return digest.hexdigest()[:32]
