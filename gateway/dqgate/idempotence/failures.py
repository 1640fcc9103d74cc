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
            self.batches = [*self.batches[1 - _MOST :], batch.without_data()]

    def forget(self, is_settled: Callable[[BatchMetadata], bool]) -> None:
        self.batches = [failed for failed in self.batches if not is_settled(failed)]

    def forget_replaced_by(self, batch: BatchMetadata, *, forwarded: bool) -> None:
        """A batch is admitted, which ends its connection's failures up to its last record.

        Later ones stand, and an older epoch's until the broker is sent a batch of the new one, or
        a new batch could overtake them. So do another connection's, since this may be the one that
        the client has left.
        """

        def is_replaced(failed: BatchMetadata) -> bool:
            if failed.epoch != batch.epoch:
                return forwarded and failed.epoch < batch.epoch
            same_connection = failed.connection == batch.connection
            return same_connection and distance(failed.base, batch.base) < batch.count

        self.forget(is_replaced)

    def before(self, batch: BatchMetadata, *, has_predecessor: bool) -> list[BatchMetadata]:
        """Those that the batch could overtake.

        After a rejection, Java bumps its epoch and renumbers the batches in flight from 0. It may
        send a new batch before those, so an older epoch's failures count if there is a gap.
        """
        gap = batch.base != 0 and not has_predecessor
        return [f for f in self.batches if batch.follows(f) or (gap and f.epoch < batch.epoch)]
