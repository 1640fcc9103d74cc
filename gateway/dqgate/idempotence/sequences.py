"""The state machine that renumbers one producer's batches for one partition.

The broker demands one stored record per sequence number. So once records are dropped, each later
batch of that epoch is lowered by the number dropped before it: its *shift*. The broker recognises a
retry by its sequence numbers alone, so a wrong shift stores a batch twice, or acknowledges one that
it hasn't stored.

The invariants:

1. The entries ascend and don't overlap, and each one's shift is the sum of all that was dropped
   before it, or since an entry that restarts the numbering (see `may_restart`). Changing an
   entry's drops discards every later entry.
2. An entry's drops never change once the broker has stored that batch or a later one.
3. The journal learns of new drops before their batch is forwarded. The caller saves
   `SequenceDecision.snapshot` first, and makes the producer's later batches wait until then.
4. A record is forwarded only if it was judged valid, now or in a batch of the same bytes, or if
   the broker has just said that it has those sequence numbers and so will write nothing.
5. The gateway responds for a batch only once the previous batch is stored, and after it fails a
   batch it forwards none of the later ones (see `failures`). Otherwise the client would conclude
   from the later response that the earlier batch is stored.

There is no I/O and no clock here. `producers` calls the broker and the journal.
"""

from dqgate.idempotence.decisions import (
    NO_DROPS,
    SEQUENCES,
    BatchEntry,
    BatchMetadata,
    DropRequest,
    Drops,
    JournaledBatch,
    LastSequence,
    ProducerSnapshot,
    SequenceDecision,
    distance,
)
from dqgate.idempotence.failures import Failures
from dqgate.protocol.errors import TRY_AGAIN, Code

_IN_FLIGHT = 5
"""The most batches that an idempotent client has unanswered, and so may resend."""
_ENTRIES_BEHIND = 7
"""How many entries are kept before the latest batch's."""
_MOST_ENTRIES = 32
_MOST_CONNECTIONS = 8


class ProducerState:
    """One producer id's batches for one partition."""

    __slots__ = (
        "_arrived",
        "_connection",
        "_entries",
        "_expected",
        "_failures",
        "_floor",
        "_possible_resends",
        "_shift",
        "epoch",
        "journal_is_stale",
        "unconfirmed",
    )

    def __init__(self) -> None:
        self.epoch = -1
        self._floor: int | None = None
        """Batches before this sequence number are too old to renumber."""
        self._shift = 0
        """The shift of the first entry."""
        self._entries: list[BatchEntry] = []
        self._failures = Failures()
        self._arrived = (-1, -1, 0)
        """The connection, epoch and base sequence of the last batch to come."""
        self._connection = self._expected = -1
        """The connection and the base sequence of a batch that directly follows the last."""
        self._possible_resends = 0
        """How many more batches could be retries of those that an earlier connection sent."""
        self.journal_is_stale = False
        """The journal may hold a decision that was taken back."""
        self.unconfirmed: ProducerSnapshot | None = None
        """A failed write that would outrank the journal's record, as of the last `resume`."""

    def continues(self, batch: BatchMetadata) -> bool:
        """Whether it directly follows the last. If not, the producer may have used a replica."""
        return (
            batch.base == self._expected
            and batch.connection == self._connection
            and batch.epoch == self.epoch
        )

    def begin_epoch(self, batch: BatchMetadata) -> bool:
        """Take up a new epoch, if its first batch directly follows the last of an older one.

        Under transaction protocol v2 each transaction has its own epoch.
        """
        follows = batch.connection == self._connection and batch.epoch > self.epoch
        if not follows or batch.base or self._failures.batches or self.journal_is_stale:
            return False
        self._reset(batch.epoch, None, 0)
        self._expected = 0
        return True

    def note_arrival(self, batch: BatchMetadata) -> None:
        """Call it once for each batch, to set `is_oldest`.

        A client that goes back to resend starts with its oldest unsettled batch. So if this is no
        later than the last on its connection, the client isn't going to send the earlier ones,
        whatever became of them here.
        """
        connection, epoch, base = self._arrived
        same = (connection, epoch) == (batch.connection, batch.epoch)
        batch.is_oldest = same and distance(batch.base, base) <= 0
        self._arrived = batch.connection, batch.epoch, batch.base

    def resume(self, batch: BatchMetadata, newer: ProducerSnapshot | None) -> None:
        """Prepare for a batch that doesn't continue. `newer` is the journal's, if it knows more."""
        if newer is not None and newer.epoch >= self.epoch:
            self._reset(newer.epoch, newer.floor, newer.shift)
            for journaled in newer.decisions:
                earlier = BatchMetadata(
                    -1, newer.epoch, journaled.base, journaled.count, None, journaled.digest
                )
                shift = self._shift_at(len(self._entries))
                self._entries.append(BatchEntry(earlier, journaled.drops, shift))
        # On the batch's own connection, the dropped records could be older than the failed ones.
        self._failures.forget(
            lambda f: (batch.is_oldest or f.connection != batch.connection) and self._was_dropped(f)
        )
        if batch.epoch > self.epoch:
            self._reset(batch.epoch, None, 0)
            self.journal_is_stale = False
        self._connection = -1
        self._possible_resends = _IN_FLIGHT

    def snapshot(self) -> ProducerSnapshot:
        floor, shift, decisions = self._floor, self._shift, list[JournaledBatch]()
        for entry in self._entries:
            batch = entry.batch
            if entry.restarts:
                floor, shift, decisions = batch.base, entry.shift, []
            if entry.drops.count:
                digest = batch.digest()
                decisions.append(JournaledBatch(batch.base, batch.count, digest, entry.drops))
        return ProducerSnapshot(self.epoch, floor, shift, decisions)

    def mark_failed(self, batch: BatchMetadata) -> None:
        """The gateway failed this batch, so the later ones fail too until it comes again."""
        self._connection = -1
        self._failures.add(batch)

    def follows_failure(self, batch: BatchMetadata) -> bool:
        """Whether it comes behind a batch that the gateway failed, on the same connection."""
        failures = () if batch.is_oldest else self._failures_before(batch)
        return any(failed.connection == batch.connection for failed in failures)

    def stored_failures(self, last: LastSequence | None) -> list[BatchMetadata]:
        """The failed batches that the broker has, through another gateway, or has moved past.

        If there are any, read the journal again before `admit`: that gateway has their drops.
        """
        if last is None:
            return []
        return [
            f for f in self._failures.batches if f.epoch < last.epoch or self.is_stored(f, last)
        ]

    def hold_back(self, batch: BatchMetadata, last: LastSequence | None) -> Code:
        """Fail the batch if it would overtake one that the gateway failed, and give the error."""
        if not self._follows_missing_failure(self._overlap(batch)[0], batch, last):
            return Code.NONE
        # The client may have settled the failed batch elsewhere. Its retry will show that, whereas
        # a sequence error for its oldest batch would make it bump its epoch or give up.
        in_doubt = last is None or any(map(self._was_dropped, self._failures.batches))
        self.mark_failed(batch)
        return TRY_AGAIN if in_doubt and not batch.is_oldest else Code.OUT_OF_ORDER_SEQUENCE_NUMBER

    def follows_unacknowledged(self, batch: BatchMetadata) -> bool:
        """Whether it comes behind a batch that may be stored, which the client doesn't know."""
        earlier = (entry for entry in self._entries if batch.follows(entry.batch))
        return not batch.is_oldest and any(entry.unacknowledged for entry in earlier)

    def admit_next(self, batch: BatchMetadata) -> BatchEntry | None:
        """The usual case of `admit`: no drops, next in order, and no failure. Otherwise None."""
        entries = self._entries
        if (
            self._failures.batches
            or self.journal_is_stale
            or not (entries and self.continues(batch))
        ):
            return None
        last = entries[-1]
        if (last.batch.base + last.batch.count) % SEQUENCES != batch.base:
            return None
        shift = (last.shift + last.drops.count) % SEQUENCES
        entry = BatchEntry(batch, NO_DROPS, shift, (batch.connection,))
        self._forget_before(len(entries))
        entries.append(entry)
        self._expected = (batch.base + batch.count) % SEQUENCES
        self._possible_resends -= 1
        return entry

    def needs_last_sequence(self, batch: BatchMetadata, drop: DropRequest) -> bool:
        """Whether `admit` needs to know what the broker has stored."""
        start, stop = self._overlap(batch)
        known = self._known_predecessor(start, batch)
        if self.follows_failure(batch) or (known is None and self._failures_before(batch)):
            return True
        in_doubt = known is None or (known.unacknowledged and not known.stored)
        if in_doubt and (batch.base or start) and self._is_wholly_dropped(start, batch, drop):
            return True
        if self._retried(start, batch, drop) or not self._changes_drops(start, stop, batch, drop):
            return False
        return self._possible_resends > 0 or start < len(self._entries)

    def may_restart(self, batch: BatchMetadata, drop: DropRequest) -> bool:
        """Whether a transaction's batch restarts the numbering if the broker lacks its producer.

        A broker forgets a producer that expires, or whose topic is made again, and then takes any
        sequence number from it. But if a transaction's marker comes before any record, it demands
        0. That happens when the batch is wholly dropped.

        Call this before asking the broker: an earlier batch could be stored while it answers.
        """
        start, _ = self._overlap(batch)
        previous = self._entries[start - 1] if start else None
        settled = previous is None or previous.stored or not previous.connections
        wholly_dropped = drop.drops.count == batch.count
        return wholly_dropped and settled and self._first_sequence(start, batch) != 0

    def is_stored(self, batch: BatchMetadata, last: LastSequence) -> bool:
        """Whether the broker has stored this batch, or a later one."""
        return self._stored_from(self._overlap(batch)[0], batch, last)

    def differs(self, batch: BatchMetadata) -> bool:
        """Whether other records are known to have been sent under the same sequence numbers."""
        known = self._same_range(self._overlap(batch)[0], batch)
        return known is not None and known.batch.digest() not in (b"", batch.digest())

    def admit(
        self,
        batch: BatchMetadata,
        drop: DropRequest,
        last: LastSequence | None = None,
        *,
        may_restart: bool = False,
    ) -> SequenceDecision:
        """Decide on a batch. `last` is None where it wasn't needed, or the broker won't say."""
        start, stop = self._overlap(batch)
        if error := self._refusal(start, batch, last):
            return SequenceDecision(error=error)
        if stored := self.stored_failures(last):
            self._failures.forget(stored.__contains__)
        if error := self.hold_back(batch, last):
            return SequenceDecision(error=error)
        wholly_dropped = self._is_wholly_dropped(start, batch, drop)
        self._failures.forget_replaced_by(batch, forwarded=not wholly_dropped)
        predecessor, gap = self._known_predecessor(start, batch), self._has_gap(start, batch, last)
        if gap and predecessor is None and wholly_dropped:
            self.mark_failed(batch)
            return SequenceDecision(error=Code.OUT_OF_ORDER_SEQUENCE_NUMBER)
        self._connection, self._expected = batch.connection, (batch.base + batch.count) % SEQUENCES
        self._possible_resends -= 1
        if entry := self._retried(start, batch, drop):
            decision = SequenceDecision(entry=entry, is_retry=True)
        elif not self._changes_drops(start, stop, batch, drop):
            decision = SequenceDecision(entry=self._keep_entry(start, stop, batch))
        elif self._stored_from(start, batch, last):
            decision = self._rejudged(start, stop, batch, drop, last)
        else:
            self._possible_resends *= last is None
            restarts = may_restart and last is not None and last.epoch < 0
            decision = self._new_decision(start, batch, drop, restarts)
        decision.predecessor = predecessor
        decision.broker_has_predecessor = bool(
            last and predecessor and predecessor.unacknowledged and not gap
        )
        if decision.entry is not None:
            if batch.connection not in (known := decision.entry.connections):
                decision.entry.connections = (*known[1 - _MOST_CONNECTIONS :], batch.connection)
            self._forget_before(start)
            if decision.retracts or not self._unconfirmed_is_ahead_of(decision.entry):
                decision.retracts |= self.journal_is_stale
                self.journal_is_stale, self.unconfirmed = False, None
            if decision.retracts and decision.snapshot is None:
                decision.snapshot = self.snapshot()
        return decision

    def withdraw(self, batch: BatchMetadata, decision: SequenceDecision) -> None:
        """The effects of a decision failed, so its batch was not forwarded."""
        self.mark_failed(batch)
        self.journal_is_stale |= decision.retracts or decision.saved
        entry = decision.entry
        if entry is not None:  # One that was never admitted has changed nothing in the journal.
            self.unconfirmed = None
        if entry is not None and entry.batch is batch and not entry.discarded:
            if entry.drops.count and entry in self._entries:
                self._discard(self._entries.index(entry))
            # Its effects weren't done, so when it comes again it mustn't count as a retry. Nor is
            # it a known predecessor of the next batch.
            entry.batch, entry.connections = batch.without_data(), ()

    def complete(self, entry: BatchEntry, stored: bool) -> None:
        """The batch was answered, or its connection is gone."""
        entry.unacknowledged = not stored
        if stored:
            entry.stored = True
            if self._failures.batches and not entry.discarded:
                self._failures.forget(entry.covers)
        else:
            self._connection = -1
            entry.batch.digest()
        # Only a batch that may come again needs a digest, and the bytes are never kept.
        entry.batch.data = None

    def _unconfirmed_is_ahead_of(self, entry: BatchEntry) -> bool:
        """Whether the write that timed out differs from the entries only by later batches.

        It isn't retracted until they come again: it may have landed, and the client may already
        be with a gateway that acts on it.
        """
        written = self.unconfirmed
        if written is None or written.epoch != self.epoch:
            return False
        known = self.snapshot()
        ahead = [
            each.drops.count
            for each in written.decisions
            if distance(each.base, entry.end) >= 0 and each not in known.decisions
        ]
        agrees = known.agrees_with(written)
        return bool(ahead) and agrees and distance(written.dropped, known.dropped) == sum(ahead)

    def _refusal(self, start: int, batch: BatchMetadata, last: LastSequence | None) -> Code:
        if batch.epoch < self.epoch or (last is not None and batch.epoch < last.epoch):
            return Code.INVALID_PRODUCER_EPOCH
        too_old = self._floor is not None and distance(batch.base, self._floor) < 0
        too_old |= any(entry.restarts and entry.batch.follows(batch) for entry in self._entries)
        if too_old or (len(self._entries) >= _MOST_ENTRIES and start <= _ENTRIES_BEHIND):
            return Code.OUT_OF_ORDER_SEQUENCE_NUMBER
        return Code.NONE

    def _failures_before(self, batch: BatchMetadata) -> list[BatchMetadata]:
        if not self._failures.batches:
            return []
        known = self._known_predecessor(self._overlap(batch)[0], batch)
        return self._failures.before(batch, has_predecessor=known is not None)

    def _was_dropped(self, failed: BatchMetadata) -> bool:
        """Whether its sequence numbers were wholly dropped, which the broker will never show."""
        if failed.epoch != self.epoch:
            return failed.epoch < self.epoch and bool(self._entries)
        if self._floor is not None and distance(failed.base, self._floor) < 0:
            return True
        start, stop = self._overlap(failed)
        return any(not e.kept and not e.batch.follows(failed) for e in self._entries[start:stop])

    def _follows_missing_failure(
        self, start: int, batch: BatchMetadata, last: LastSequence | None
    ) -> bool:
        """A broker takes any batch from a producer that it doesn't know, so it is no backstop."""
        if not self._failures_before(batch):
            return False
        # On another connection, the failed batch may have gone through another gateway since.
        missing = self._has_gap(start, batch, last, unanswered=True)
        return self.follows_failure(batch) or (
            missing and not self._known_predecessor(start, batch)
        )

    def _overlap(self, batch: BatchMetadata) -> tuple[int, int]:
        """The slice of the entries that share a sequence number with the batch."""
        entries = self._entries
        start = len(entries)
        while start and distance(entries[start - 1].end, batch.base) > 0:
            start -= 1
        stop = start
        while stop < len(entries) and distance(entries[stop].batch.base, batch.base) < batch.count:
            stop += 1
        return start, stop

    def _same_range(self, start: int, batch: BatchMetadata) -> BatchEntry | None:
        if start < len(self._entries):
            entry = self._entries[start]
            if (entry.batch.base, entry.batch.count) == (batch.base, batch.count):
                return entry
        return None

    def _retried(self, start: int, batch: BatchMetadata, drop: DropRequest) -> BatchEntry | None:
        """The entry of a batch that comes again, whose first verdict stands."""
        entry = self._same_range(start, batch)
        if entry is None or entry.batch.digest() != batch.digest():
            return None
        return entry if _satisfies(entry.drops, drop) else None

    def _changes_drops(
        self, start: int, stop: int, batch: BatchMetadata, drop: DropRequest
    ) -> bool:
        """Whether the request drops other records from this range than the entries do."""
        if entry := self._same_range(start, batch):
            return entry.drops != drop.drops
        return drop.drops.count > 0 or any(e.drops.count for e in self._entries[start:stop])

    def _known_predecessor(self, start: int, batch: BatchMetadata) -> BatchEntry | None:
        """The entry just before the batch, if it is stored or is answered before this one."""
        if start and (entry := self._entries[start - 1]).end == batch.base:
            is_ahead = batch.connection in entry.connections and not batch.is_oldest
            return entry if entry.stored or is_ahead else None
        return None

    def _is_wholly_dropped(self, start: int, batch: BatchMetadata, drop: DropRequest) -> bool:
        """If so, the gateway responds for it, and no broker checks that the last one is stored."""
        earlier = self._retried(start, batch, drop)
        return (earlier.drops if earlier else drop.drops).count == batch.count

    def _shift_at(self, index: int) -> int:
        if not index:
            return self._shift
        entry = self._entries[index - 1]
        return (entry.shift + entry.drops.count) % SEQUENCES

    def _first_sequence(self, start: int, batch: BatchMetadata) -> int:
        """The first sequence number at the broker that a new decision on the batch would touch."""
        for entry in self._entries[start : start + 1]:
            if entry.drops.count and distance(entry.batch.base, batch.base) <= 0:
                return entry.sequence
        return (batch.base - self._shift_at(start)) % SEQUENCES

    def _stored_from(self, start: int, batch: BatchMetadata, last: LastSequence | None) -> bool:
        if last is None:
            return any(entry.stored for entry in self._entries[start:])
        holds_epoch = last.epoch == batch.epoch and last.sequence >= 0
        return holds_epoch and distance(last.sequence, self._first_sequence(start, batch)) >= 0

    def _has_gap(
        self,
        start: int,
        batch: BatchMetadata,
        last: LastSequence | None,
        *,
        unanswered: bool = False,
    ) -> bool:
        """Whether the broker still lacks an earlier batch."""
        if last is None:
            return False
        first = self._first_sequence(start, batch)
        if last.epoch == batch.epoch:
            return distance(first, last.sequence) > 1
        # A broker that has forgotten a producer takes any sequence number from it.
        earlier = self._entries[:start]
        unanswered |= any(e.kept and e.connections and not e.stored for e in earlier)
        return first != 0 and (last.epoch >= 0 or unanswered)

    def _keep_entry(self, start: int, stop: int, batch: BatchMetadata) -> BatchEntry:
        """The entry for a batch that changes no shift."""
        known = self._same_range(start, batch)
        if known is not None and known.drops.count:
            return known
        entry = BatchEntry(batch, NO_DROPS, self._shift_at(start))
        if known is not None:
            entry.stored, entry.unacknowledged = known.stored, known.unacknowledged
        self._entries[start:stop] = [entry]
        return entry

    def _rejudged(
        self,
        start: int,
        stop: int,
        batch: BatchMetadata,
        drop: DropRequest,
        last: LastSequence | None,
    ) -> SequenceDecision:
        """The rules now judge a stored batch differently, but what is stored can't change."""
        known = self._same_range(start, batch)
        if known is None and any(entry.drops.count for entry in self._entries[start:stop]):
            return SequenceDecision(error=Code.OUT_OF_ORDER_SEQUENCE_NUMBER)
        drops = known.drops if known else NO_DROPS
        if last is not None and _satisfies(drops, drop):
            # Its bytes are left out of the entry, since they were never judged valid.
            return SequenceDecision(
                entry=self._keep_entry(start, stop, batch.without_data()), is_retry=True
            )
        if last is not None or (known is not None and known.stored):
            return SequenceDecision(is_retry=True)
        return SequenceDecision(error=Code.OUT_OF_ORDER_SEQUENCE_NUMBER)

    def _new_decision(
        self, start: int, batch: BatchMetadata, drop: DropRequest, restarts: bool
    ) -> SequenceDecision:
        if drop.drops.rejected and not drop.skips_rejected:
            self.mark_failed(batch)
            return SequenceDecision()
        retracts = any(entry.drops.count for entry in self._entries[start:])
        self._discard(start)
        shift = batch.base if restarts else self._shift_at(start)
        entry = BatchEntry(batch, drop.drops, shift, restarts=restarts)
        self._entries.append(entry)
        return SequenceDecision(entry=entry, snapshot=self.snapshot(), retracts=retracts)

    def _discard(self, start: int) -> None:
        for entry in self._entries[start:]:
            entry.discarded = True
        del self._entries[start:]

    def _forget_before(self, index: int) -> None:
        if (count := index - _ENTRIES_BEHIND) > 0:
            last = self._entries[count - 1]
            self._floor = (last.batch.base + last.batch.count) % SEQUENCES
            self._shift = (last.shift + last.drops.count) % SEQUENCES
            del self._entries[:count]

    def _reset(self, epoch: int, floor: int | None, shift: int) -> None:
        self._discard(0)
        self.epoch, self._floor, self._shift = epoch, floor, shift


def _satisfies(drops: Drops, drop: DropRequest) -> bool:
    """Whether an earlier verdict may stand in place of the drop request."""
    return not drop.mandatory or drop.drops.indexes() <= drops.indexes()
