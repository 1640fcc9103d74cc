"""All handling of particular clients: what each needs to carry on after a rejected batch.

docs/clients.md has the results, and tests/kafka the evidence.
"""

import enum
from dataclasses import replace

from dqgate.protocol.errors import Code
from dqgate.protocol.produce import Answer


class Client(enum.Enum):
    OTHER = enum.auto()
    JAVA = enum.auto()
    LIBRDKAFKA = enum.auto()
    KAFKA_PYTHON = enum.auto()
    AIOKAFKA = enum.auto()
    KAFKAJS = enum.auto()

    @classmethod
    def identify(cls, software: str | None, version: int) -> "Client":
        """From a connection's first ApiVersions request, which has a name from v3."""
        if software is None:
            return {0: cls.AIOKAFKA, 2: cls.KAFKAJS}.get(version, cls.OTHER)
        if "rdkafka" in software or software.startswith("confluent-kafka"):
            return cls.LIBRDKAFKA
        return {"apache-kafka-java": cls.JAVA, "kafka-python": cls.KAFKA_PYTHON}.get(
            software, cls.OTHER
        )

    def skips_rejected(self, transactional: bool) -> bool:
        """Whether it goes on after a rejected batch as if that had been stored.

        Such a batch must count as dropped. For a client that rewinds instead, that would store
        batches which it has reported as failed.
        """
        return self is Client.AIOKAFKA or (self is Client.LIBRDKAFKA and transactional)

    @property
    def rewinds_whole_request(self) -> bool:
        """If so, storing part of a failed request would lose those partitions' next batch."""
        return self is Client.KAFKAJS

    def phrase(self, rejection: Answer, idempotent: bool) -> Answer:
        """A rejection in the form that this client reports well, and survives."""
        if self in (Client.JAVA, Client.LIBRDKAFKA):
            # Given record errors, these report another error than the one that we sent.
            return replace(rejection, record_errors=())
        if self is Client.KAFKA_PYTHON and idempotent:
            # Any other error is fatal to it. The record errors keep it from retrying this one.
            errors = rejection.record_errors or [(0, rejection.message or "")]
            return Answer(Code.OUT_OF_ORDER_SEQUENCE_NUMBER, rejection.message, errors)
        return rejection
