"""Writes to a dead-letter topic, and sizes one that a gateway creates to fit its source topics."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic

import cramjam
import structlog

from dqgate.cluster.client import Cluster, NewTopic, Refused, TopicConfigs
from dqgate.cluster.writer import HUGE_BYTES, TOO_LARGE, TopicWriter
from dqgate.plugin import Record
from dqgate.protocol.errors import Code
from dqgate.protocol.records import content_size

_LIMIT = "max.message.bytes"
_HEADER_BYTES = 64 * 1024
_LARGEST_SOURCE_BYTES = 2_000_000_000
"""The limit is a 32-bit number, and must have room for the headers."""
_SUFFIX, _SUFFIX_MODULUS = 6969, 10_000
"""A limit that a gateway chose ends in these digits. Any other is the operator's, and is kept."""
_PROPAGATION_S = 2.0
"""How long a leader may go on refusing records after the controller has raised the limit."""
_PAUSE_S = 0.1
_PIECE_BYTES = 4 << 20

log = structlog.get_logger()


class DeadLetterWriter:
    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster = cluster
        self._topic = topic
        self._writer = TopicWriter(cluster, topic, NewTopic(configs=self._configs))
        self._latest_source = ""
        self._raised_by = 0.0

    async def write(self, letters: Sequence[Record], source: str, partition: int) -> None:
        """Write the letters of one partition of `source`. See `TopicWriter.write`."""
        if len(letters) == 1 and content_size(letters[0]) > HUGE_BYTES:
            await self._check_size(letters[0], source)
        self._latest_source = source
        while True:
            try:
                return await self._writer.write(letters, partition)
            except Refused as error:
                if error.code in TOO_LARGE:
                    await self._raise_limit(source)
                if error.code not in TOO_LARGE or monotonic() > self._raised_by:
                    raise
            await asyncio.sleep(_PAUSE_S)

    async def _check_size(self, letter: Record, source: str) -> None:
        """Refuse a letter that is far too large for both topics, before it is copied to be sent."""
        own = await self._limits(self._topic)
        if not own and await self._cluster.exists(self._topic):
            return
        limit = max([*own, *await self._limits(source)], default=0)
        if limit and await asyncio.to_thread(_exceeds, letter, 2 * _with_headers(limit)):
            cause = f"even in zstd, a letter is over the {_LIMIT} of {self._topic}"
            raise Refused(cause, Code.MESSAGE_TOO_LARGE)

    async def _configs(self) -> TopicConfigs:
        # The brokers' default counts too, so that the topic is never smaller than that.
        if limits := await self._limits(self._latest_source):
            # A cluster may cap the limit at just what the source has.
            return [{_LIMIT: str(_with_headers(max(limits)))}, {_LIMIT: str(limits[0])}, {}]
        return [{}]

    async def _raise_limit(self, source: str) -> None:
        """The topic may have been created for a smaller source, or the source may have grown."""
        own = await self._limits(self._topic)
        if not own or own[0] % _SUFFIX_MODULUS != _SUFFIX:
            return
        if (limits := await self._limits(source)) and (needed := _with_headers(limits[0])) > own[0]:
            with suppress(Refused):
                await self._cluster.set_config(self._topic, _LIMIT, str(needed))
                self._raised_by = monotonic() + _PROPAGATION_S
                log.info(f"raised {_LIMIT}", topic=self._topic, bytes=needed, source=source)

    async def _limits(self, topic: str) -> list[int]:
        return [int(value) for value in await self._cluster.config(topic, _LIMIT)]


def _exceeds(letter: Record, limit: int) -> bool:
    """Whether its content takes more than that in zstd, which is found a piece at a time."""
    compressor = cramjam.zstd.Compressor()
    for blob in filter(None, [letter.key, letter.value, *(each for _, each in letter.headers)]):
        for start in range(0, len(blob), _PIECE_BYTES):
            compressor.compress(blob[start : start + _PIECE_BYTES])
            if len(blob) > _PIECE_BYTES and (limit := limit - len(compressor.flush())) < 0:
                return True
    return len(compressor.finish()) > limit


def _with_headers(limit: int) -> int:
    least = min(limit, _LARGEST_SOURCE_BYTES) + _HEADER_BYTES
    return least + (_SUFFIX - least) % _SUFFIX_MODULUS
