"""All handling of particular clients: what each needs to carry on after a rejected batch.

docs/clients.md has the results, and tests/kafka the evidence.
"""

import enum
from contextlib import suppress
from dataclasses import replace

from dqgate.protocol.batches import BatchHeader, read_header
from dqgate.protocol.errors import TRY_AGAIN, Code
from dqgate.protocol.produce import PartitionResponse, ProduceRequest
from dqgate.protocol.wire import Malformed


def translates_offsets(client_id: bytes) -> bool:
    """Whether it is MirrorMaker 2, whose producer Kafka Connect names after the connector.

    A client counts a batch's offsets up from the first, so they are too high after a dropped
    record. MirrorMaker moves consumer groups to those offsets, and they would skip records. So its
    offsets are lowered until none is too high, and a group may read some records again instead.
    """
    return b"MirrorSourceConnector" in client_id


class ClientLibrary(enum.Enum):
    OTHER = enum.auto()
    JAVA = enum.auto()
    LIBRDKAFKA = enum.auto()
    KAFKA_PYTHON = enum.auto()
    AIOKAFKA = enum.auto()
    KAFKAJS = enum.auto()

    def __init__(self, _: int) -> None:
        is_kafkajs = self.name == "KAFKAJS"
        self.rewinds_whole_request = is_kafkajs
        """If so, storing part of a failed request would lose those partitions' next batch."""
        self.reuses_sequences = is_kafkajs
        """Whether it may give a stored batch's sequence numbers to other records.

        kafkajs does if it misses one leader's response while another leader rejects a batch.
        The broker would take the new batch for a retry, and acknowledge it unstored.
        """
        self.renumbers_in_flight = self.name == "JAVA"
        """Whether a rejection makes it resend even earlier batches under a new epoch.

        The broker would store one of those again if only its response had failed.
        """

    @classmethod
    def identify(cls, software: str | None, version: int) -> "ClientLibrary":
        """From a connection's first ApiVersions request, which has a name from v3."""
        if software is None:
            return {0: cls.AIOKAFKA, 2: cls.KAFKAJS}.get(version, cls.OTHER)
        if "rdkafka" in software or software.startswith("confluent-kafka"):
            return cls.LIBRDKAFKA
        return {"apache-kafka-java": cls.JAVA, "kafka-python": cls.KAFKA_PYTHON}.get(
            software, cls.OTHER
        )

    @classmethod
    def infer(cls, request: ProduceRequest) -> "ClientLibrary":
        """For a connection that produces without having sent ApiVersions.

        kafkajs asks only its first broker, and its highest Produce is v7, and it writes a leader
        epoch of 0 where most clients write -1.
        """
        with suppress(Malformed):
            epochs = {read_header(batch).leader_epoch for batch in request.batches.values()}
            if request.header.version == 7 and epochs == {0}:
                return cls.KAFKAJS
        return cls.OTHER

    def skips_rejected(self, transactional: bool) -> bool:
        """Whether it goes on after a rejected batch as if that had been stored.

        Such a batch must count as dropped. For a client that rewinds instead, that would store
        batches which it has reported as failed.
        """
        # These two keep their epoch and their numbering through the abort that follows.
        after_abort = transactional and self in (
            ClientLibrary.LIBRDKAFKA,
            ClientLibrary.KAFKA_PYTHON,
        )
        return after_abort or self is ClientLibrary.AIOKAFKA

    def adapt_out_of_order(self, response: PartitionResponse) -> PartitionResponse:
        """The response for a batch that only has to wait for an earlier one."""
        if self is ClientLibrary.LIBRDKAFKA:
            # Any OUT_OF_ORDER_SEQUENCE_NUMBER makes it bump its epoch, which aborts a transaction.
            return replace(response, error=TRY_AGAIN)
        return response

    def adapt_rejection(
        self, rejection: PartitionResponse, batch: BatchHeader
    ) -> PartitionResponse:
        """A rejection in the form that this client reports well, and survives."""
        if (
            self is ClientLibrary.KAFKA_PYTHON
            and batch.producer_id >= 0
            and not batch.transactional
        ):
            # It bumps its epoch after this error, and any other is fatal to it. In a transaction
            # it is the other way round: after a bump it can neither commit nor abort.
            return PartitionResponse(Code.OUT_OF_ORDER_SEQUENCE_NUMBER, rejection.message)
        if self in (ClientLibrary.JAVA, ClientLibrary.LIBRDKAFKA, ClientLibrary.KAFKA_PYTHON):
            # Given record errors, these report another error than the one that we sent.
            return replace(rejection, record_errors=())
        return rejection
