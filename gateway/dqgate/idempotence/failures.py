"""The batches of one producer and partition that the gateway has failed.

A broker refuses whatever follows a missing batch, but only from a producer that it knows: it takes
a new producer's first batch at any sequence number. So the gateway holds the later batches back
itself, until the failed one comes again or turns out to have gone through another gateway.
"""

from collections.abc import Callable

from dqgate.idempotence.decisions import BatchMetadata, distance

_MOST = 20
"""Four connections' worth, since a client has at most five batches in flight."""


class Failures:
    __slots__ = ("batches",)

    def __init__(self) -> None:
        self.batches: list[BatchMetadata] = []

    def add(self, batch: BatchMetadata) -> None:
        place = batch.connection, batch.epoch, batch.base
        if all((f.connection, f.epoch, f.base) != place for f in self.batches):
            self.batches = [*self.batches[-_MOST:], batch.without_data()]

    def forget(self, is_settled: Callable[[BatchMetadata], bool]) -> None:
        self.batches = [failed for failed in self.batches if not is_settled(failed)]

    def forget_replaced_by(self, batch: BatchMetadata) -> None:
        """A batch is admitted, which ends its connection's failures up to its last record.

        Later ones stand, or a new batch could overtake them if this one is wholly dropped. So do
        another connection's, since this may be the one that the client has left.
        """
        self.forget(
            lambda f: (
                f.epoch < batch.epoch
                or (f.connection == batch.connection and distance(f.base, batch.base) < batch.count)
            )
        )

    def include(self, batch: BatchMetadata) -> bool:
        """Whether a batch with this epoch and base sequence has failed, on any connection."""
        return any((f.epoch, f.base) == (batch.epoch, batch.base) for f in self.batches)

    def precede(self, batch: BatchMetadata) -> bool:
        return any(_is_behind(batch, failed) for failed in self.batches)

    def precede_on_connection(self, batch: BatchMetadata) -> bool:
        return any(f.connection == batch.connection and _is_behind(batch, f) for f in self.batches)


def _is_behind(batch: BatchMetadata, failed: BatchMetadata) -> bool:
    # After a rejection, Java bumps its epoch and renumbers the batches in flight from 0. It may
    # send a new batch before those, so only a first batch is clear of an older epoch's failure.
    return batch.follows(failed) or (batch.epoch > failed.epoch and batch.base != 0)
