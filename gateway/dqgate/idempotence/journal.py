"""The journal: each producer's drop decisions, in a topic that every gateway follows.

Format 1. The key is `<topic>/<partition>/<producer id>/<writer>`, and the value is `_JournalValue`
as JSON. Each value is complete, and the one with the highest version counts. The key names its
writer so that compaction never lets a slow gateway's late write replace a newer one.
"""

import secrets
import sqlite3
import weakref
from collections.abc import Callable, Sequence
from itertools import product
from time import time
from typing import Annotated, Any, NamedTuple, Protocol

import msgspec

from dqgate import metrics
from dqgate.cluster import Refused
from dqgate.idempotence.decisions import ProducerSnapshot
from dqgate.plugin import NewRecord, Record, Unavailable

FORMAT = 1
_EXPIRIES_KEPT = 2
"""A record is kept for this many times the brokers' `producer.id.expiration.ms`."""
_CACHE_KIB = 16 << 10
_RESTORED_PER_WRITE = 1000
_PROBE = NewRecord(b"probe", None)
"""A tombstone that names no producer, which shows whether the topic takes writes."""

_Int64 = Annotated[int, msgspec.Meta(ge=-1, le=(1 << 63) - 1)]

ProducerKey = tuple[str, int, int]
"""A topic, a partition and a producer id."""


class Version(NamedTuple):
    epoch: _Int64 = -1
    revision: _Int64 = 0
    decided_ms: _Int64 = 0


class JournalRecord(NamedTuple):
    version: Version
    written_ms: int
    key: bytes
    value: bytes

    def snapshot(self) -> ProducerSnapshot:
        try:
            if self.version != _UNREADABLE:
                return msgspec.json.decode(self.value, type=_JournalValue).state
        except msgspec.DecodeError:
            pass
        raise Unavailable(
            f"the journal's record {self.key.decode(errors='replace')} isn't in format {FORMAT}; "
            "a newer release may have written it"
        )


_UNREADABLE = Version(1 << 15)
"""Above every real version, so that a producer with an unreadable record gets no guess."""


class _Envelope(msgspec.Struct):
    format: int
    version: Version


class _JournalValue(_Envelope):
    state: ProducerSnapshot


_ENVELOPE = msgspec.json.Decoder(_Envelope)


class Log(Protocol):
    """See `cluster.TopicLog`."""

    on_deleted: Callable[[], None]

    @property
    def exists(self) -> bool: ...
    async def append(self, records: Sequence[Record]) -> None: ...
    async def catch_up(self, apply: Callable[[Record], None]) -> None: ...


def topic_configs(producer_expiry_ms: int) -> list[dict[str, str]]:
    """Best first. Each keeps a record for long enough, and the later ones make a longer topic."""
    retention = {"retention.ms": str(_EXPIRIES_KEPT * producer_expiry_ms)}
    cleanups = [
        {"cleanup.policy": "compact,delete", **retention},
        {"cleanup.policy": "delete", **retention},
        {"cleanup.policy": "compact"},
    ]
    # Only closed segments are compacted, and a starting gateway reads all that is left.
    # Confluent Cloud's smallest segment is 50 MiB.
    sizes = [{"segment.bytes": str(16 << 20)}, {"segment.bytes": str(50 << 20)}, {}]
    ages = [{"segment.ms": str(3600 * 1000)}, {}]
    return [cleanup | size | age for cleanup, size, age in product(cleanups, sizes, ages)]


class _LatestRecords:
    """Each producer's record of the highest version, so that the topic is read only once.

    SQLite keeps a database with no name in its cache, and what doesn't fit in a temporary file.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(f"""
            PRAGMA cache_size = -{_CACHE_KIB};
            PRAGMA journal_mode = MEMORY;
            CREATE TABLE latest (
                producer UNIQUE, epoch, revision, decided_ms, written_ms, key, value
            );
            CREATE INDEX by_age ON latest (written_ms);
        """)

    def get(self, producer: bytes) -> JournalRecord | None:
        for row in self._run("SELECT * FROM latest WHERE producer = ?", producer):
            return JournalRecord(Version(*row[1:4]), *row[4:])
        return None

    def after(self, producer: bytes, count: int) -> list[tuple[bytes, bytes, int]]:
        """The next producers in the order of their keys, each with its value and time."""
        query = (
            "SELECT producer, value, written_ms FROM latest WHERE producer > ? ORDER BY 1 LIMIT ?"
        )
        return self._run(query, producer, count)

    def apply(self, record: Record) -> None:
        key = record.key or b""
        producer = key.rpartition(b"/")[0]
        if record.value is None:
            self._run("DELETE FROM latest WHERE producer = ? AND key = ?", producer, key)
            return
        self._run(
            """
            REPLACE INTO latest SELECT ?, ?, ?, ?, ?, ?, ? WHERE NOT EXISTS (
                SELECT 1 FROM latest
                WHERE producer = ?1 AND (epoch, revision, decided_ms) > (?2, ?3, ?4)
            )
            """,
            *(producer, *_version(record.value), record.timestamp, key, record.value),
        )

    def expire(self, before_ms: float) -> None:
        self._run("DELETE FROM latest WHERE written_ms < ?", before_ms)

    def _run(self, statement: str, *parameters: object) -> list[Any]:
        try:
            return self._database.execute(statement, parameters).fetchall()
        except sqlite3.OperationalError as error:
            raise Unavailable(
                f"can't keep the journal's records in a temporary file: {error}; "
                "set TMPDIR to a writable folder with free space"
            ) from error


class Journal:
    """With no log, decisions last only as long as this process."""

    def __init__(self, log: Log | None, producer_expiry_ms: int) -> None:
        self._log = log
        self._expiry_ms = producer_expiry_ms
        self._writer = secrets.token_hex(4)
        self._latest = _LatestRecords()
        self._read_refused = self._write_refused = False
        self.is_failing = False
        """Whether the latest read or write failed, so that the next is likely to wait in vain."""
        self._deletions = self._deletions_restored = 0
        if log is not None:
            log.on_deleted = self._note_deletion

    @property
    def is_refused(self) -> bool:
        """Whether producers fail because the cluster refuses to read, write or create the topic."""
        return self._read_refused or self._write_refused

    async def catch_up(self) -> None:
        """Read to the end, for a producer that waits."""
        try:
            await self._read()
        except Unavailable as error:
            self.is_failing = True
            self._read_refused |= isinstance(error, Refused)
            raise

    async def maintain(self) -> None:
        """Read ahead of the producers, notice the end of a refusal, and refill a new topic."""
        await self._read()
        if self._log is None:
            return
        if self._write_refused:  # A gateway that isn't ready may get no producer to try again.
            await self._append(self._log, [_PROBE])
        if self._log.exists and (deletions := self._deletions) > self._deletions_restored:
            await self._restore(self._log)
            self._deletions_restored = deletions

    def latest(self, key: ProducerKey) -> JournalRecord | None:
        """As of the last `catch_up`, or later."""
        return self._latest.get(_encode(*key))

    async def save(self, key: ProducerKey, version: Version, snapshot: ProducerSnapshot) -> None:
        record = NewRecord(
            _encode(*key, self._writer),
            msgspec.json.encode(_JournalValue(FORMAT, version, snapshot)),
            timestamp=int(time() * 1000),
        )
        if self._log is not None:
            await self._append(self._log, [record])
            metrics.JOURNAL_WRITES.inc()
        self._latest.apply(record)  # The topic could be deleted before this is read back.

    async def _read(self) -> None:
        if self._log is not None:
            await self._log.catch_up(self._latest.apply)
        self._read_refused = self.is_failing = False
        self._latest.expire(time() * 1000 - _EXPIRIES_KEPT * self._expiry_ms)

    async def _append(self, log: Log, records: Sequence[Record]) -> None:
        try:
            await log.append(records)
        except Unavailable as error:
            self.is_failing = True
            self._write_refused |= isinstance(error, Refused)
            raise
        self._write_refused = self.is_failing = False

    def _note_deletion(self) -> None:
        self._deletions += 1

    async def _restore(self, log: Log) -> None:
        """Write back what the deleted topic held, for the gateways that start later."""
        # Under this gateway's own name, compaction could replace a newer record with one of these.
        writer, last = b"/" + secrets.token_hex(4).encode(), b""
        while rows := self._latest.after(last, _RESTORED_PER_WRITE):
            await log.append([NewRecord(key + writer, value, (), ms) for key, value, ms in rows])
            last = rows[-1][0]


def _encode(*parts: object) -> bytes:
    return "/".join(map(str, parts)).encode(errors="surrogateescape")


def _version(value: bytes) -> Version:
    try:
        envelope = _ENVELOPE.decode(value)
    except (msgspec.DecodeError, RecursionError):
        return _UNREADABLE
    return envelope.version if envelope.format == FORMAT else _UNREADABLE
