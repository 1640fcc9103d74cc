"""The names of the topic ids that a Produce request has from v13. Rules go by name."""

from collections import deque
from contextlib import suppress

from dqgate.idempotence.decisions import BatchMetadata
from dqgate.idempotence.producers import Producers
from dqgate.plugin import Unavailable
from dqgate.produce import outcomes
from dqgate.produce.session import ClientSession
from dqgate.protocol.batches import BatchHeader, read_header
from dqgate.protocol.errors import TRY_AGAIN, Code
from dqgate.protocol.produce import PartitionResponse, ProduceRequest, Topic
from dqgate.protocol.wire import Malformed

_MOST_NAMES = 20_000
_MOST_FAILURES = 5000
_UNKNOWN = PartitionResponse(Code.UNKNOWN_TOPIC_ID)
_REFUSALS: dict[int, PartitionResponse] = {
    code: PartitionResponse(code) for code in (Code.TOPIC_AUTHORIZATION_FAILED, TRY_AGAIN)
}


class TopicNames:
    """Kafka never renames a topic and never reuses an id, so a name can't become stale."""

    def __init__(self, producers: Producers) -> None:
        self.known: dict[Topic, str] = {}
        self._producers = producers
        self._failures: deque[tuple[Topic, int, int, BatchMetadata]] = deque(maxlen=_MOST_FAILURES)
        """The idempotent batches that failed for want of a name, by id, partition and producer."""

    async def resolve(
        self, request: ProduceRequest, session: ClientSession
    ) -> dict[Topic, str | PartitionResponse]:
        """For each id of the request, its name or else the response for its batches.

        The broker is asked under the client's login, since the gateway's own may not see the topic.
        """
        ids = {topic for topic, _ in request.batches if isinstance(topic, bytes)}
        names: dict[Topic, str | PartitionResponse] = {
            topic_id: self.known[topic_id] for topic_id in ids if topic_id in self.known
        }
        unknown = [topic_id for topic_id in ids if topic_id not in names]
        failure = _UNKNOWN
        try:
            answers = await session.topic_names(unknown)
        except Unavailable as error:
            answers, failure = {}, outcomes.failure("judge", "(an id)", error)
        for topic_id in unknown:
            # Another connection may have learned the name meanwhile.
            answer = self.known.get(topic_id) or answers.get(topic_id, Code.UNKNOWN_TOPIC_ID)
            if isinstance(answer, str):
                if len(self.known) >= _MOST_NAMES:
                    self.known.clear()
                names[topic_id] = self.known[topic_id] = answer
            else:
                names[topic_id] = _REFUSALS.get(answer, failure)
        if any(topic_id in self.known for topic_id in unknown):
            self._mark_named_failures()
        for (topic, index), data in request.batches.items():
            if names.get(topic) is failure:
                with suppress(Malformed):
                    self._note_failure(topic, index, read_header(data), session.id)
        return names

    def _note_failure(self, topic: Topic, index: int, header: BatchHeader, connection: int) -> None:
        if header.producer_id >= 0:
            epoch, base, count = header.epoch, header.base_sequence, header.record_count
            batch = BatchMetadata(connection, epoch, base, count, None)
            self._failures.append((topic, index, header.producer_id, batch))

    def _mark_named_failures(self) -> None:
        """Make later batches wait for those that failed before their topic's name was known."""
        for _ in range(len(self._failures)):
            topic_id, index, producer_id, batch = failure = self._failures.popleft()
            if name := self.known.get(topic_id):
                self._producers.register((name, index, producer_id)).state.mark_failed(batch)
            else:
                self._failures.append(failure)
