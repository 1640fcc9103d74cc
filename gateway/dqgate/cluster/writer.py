"""Durable writes to one of the gateway's own topics."""

import asyncio
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import structlog
from aiokafka.protocol.produce import ProduceRequest

from dqgate.cluster.client import Cluster, NewTopic, Refused
from dqgate.plugin import Record, Unavailable
from dqgate.protocol.batches import BatchHeader, build
from dqgate.protocol.codecs import Codec
from dqgate.protocol.errors import Code
from dqgate.protocol.records import content_size

_GROUP_BYTES = 512 * 1024
HUGE_BYTES = 16 << 20
"""Sending a record takes five copies of it, so one that is larger is compressed at once."""
_RECORD_OVERHEAD = 20
_ALL_REPLICAS = -1
TOO_LARGE = (Code.MESSAGE_TOO_LARGE, Code.RECORD_LIST_TOO_LARGE)
_CODECS = (Codec.NONE, Codec.GZIP, Codec.ZSTD)
"""A record may have fitted its source topic only because it was compressed."""

log = structlog.get_logger()


@dataclass(slots=True)
class _Write:
    records: Sequence[Record]
    size: int
    outcome: asyncio.Future[Unavailable | None]

    def resolve(self, error: Unavailable | None) -> None:
        if not self.outcome.done():
            self.outcome.set_result(error)


class TopicWriter:
    """One request per partition is in flight. Writes that arrive meanwhile share the next one."""

    def __init__(self, cluster: Cluster, topic: str, new: NewTopic) -> None:
        self._cluster = cluster
        self._topic = topic
        self._new = new
        self._queues: dict[int, deque[_Write]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def write(self, records: Sequence[Record], partition_hint: int = 0) -> None:
        """Return once every in-sync replica has the records. A retry may duplicate them.

        They go to partition `partition_hint`, modulo the topic's partitions. Raises `Unavailable`.
        """
        partition = partition_hint and partition_hint % await self._cluster.partition_count(
            self._topic, self._new
        )
        for group, size in groups(records):
            write = _Write(group, size, asyncio.get_running_loop().create_future())
            if partition not in self._queues:
                self._queues[partition] = deque()
                task = asyncio.create_task(self._drain(partition))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
            self._queues[partition].append(write)
            if error := await write.outcome:
                raise error

    async def _drain(self, partition: int) -> None:
        queue = self._queues[partition]
        writes: list[_Write] = []
        failure = Unavailable(f"writing to {self._topic} was interrupted")
        try:
            while queue:
                writes = [queue.popleft()]
                size = writes[0].size
                while queue and (size := size + queue[0].size) <= _GROUP_BYTES:
                    writes.append(queue.popleft())
                await self._commit(partition, writes)
        except Unavailable as error:
            failure = error  # The queued writes fail too: they waited through the same outage.
        except Exception as error:
            log.error("a write failed", topic=self._topic, exc_info=error)
        finally:
            del self._queues[partition]
            for write in (*writes, *queue):
                write.resolve(failure)

    async def _commit(self, partition: int, writes: Sequence[_Write]) -> None:
        codecs = _CODECS[1:] if writes[0].size > HUGE_BYTES else _CODECS
        send = self._send if len(writes) > 1 else partial(self._send_to_fit, codecs=codecs)
        try:
            await send(partition, [record for write in writes for record in write.records])
        except Refused as error:
            if len(writes) == 1:
                writes[0].resolve(error)
                return
            for write in writes:  # One producer's record must not fail another's.
                await self._commit(partition, [write])
        for write in writes:
            write.resolve(None)

    async def _send_to_fit(
        self, partition: int, records: Sequence[Record], codecs: Sequence[int] = _CODECS
    ) -> None:
        try:
            await self._send(partition, records, codecs[0])
            return
        except Refused as error:
            if error.code not in TOO_LARGE or len(codecs) == 1:
                raise
        # The next attempt is outside the handler, whose traceback holds the refused batch.
        if half := len(records) // 2:
            await self._send_to_fit(partition, records[:half])
            await self._send_to_fit(partition, records[half:])
        else:
            await self._send_to_fit(partition, records, codecs[1:])

    async def _send(self, partition: int, records: Sequence[Record], codec: int = 0) -> None:
        make = partial(build, records, BatchHeader(attributes=codec))
        # Only a large record is ever compressed here, and that would hold up the loop.
        topics = [(self._topic, [(partition, await asyncio.to_thread(make) if codec else make())])]
        request = ProduceRequest(None, _ALL_REPLICAS, int(self._cluster.timeout_s * 1000), topics)
        await self._cluster.send_to_leader(self._topic, partition, request, self._new)


def groups(records: Sequence[Record]) -> Iterator[tuple[Sequence[Record], int]]:
    """The records, cut into the parts that are each sent as one batch, with their sizes."""
    start = total = 0
    for index, record in enumerate(records):
        size = _RECORD_OVERHEAD + content_size(record)
        if total and total + size > _GROUP_BYTES:
            yield records[start:index], total
            start, total = index, 0
        total += size
    if total:
        yield records[start:], total
