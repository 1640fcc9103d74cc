"""The Kafka error codes that the gateway gives or acts on."""

import enum


class Code(enum.IntEnum):
    NONE = 0
    OFFSET_OUT_OF_RANGE = 1
    CORRUPT_MESSAGE = 2
    UNKNOWN_TOPIC_OR_PARTITION = 3
    LEADER_NOT_AVAILABLE = 5
    NOT_LEADER_OR_FOLLOWER = 6
    MESSAGE_TOO_LARGE = 10
    INVALID_TOPIC_EXCEPTION = 17
    RECORD_LIST_TOO_LARGE = 18
    NOT_ENOUGH_REPLICAS = 19
    TOPIC_AUTHORIZATION_FAILED = 29
    CLUSTER_AUTHORIZATION_FAILED = 31
    INVALID_TIMESTAMP = 32
    UNSUPPORTED_VERSION = 35
    TOPIC_ALREADY_EXISTS = 36
    POLICY_VIOLATION = 44
    OUT_OF_ORDER_SEQUENCE_NUMBER = 45
    DUPLICATE_SEQUENCE_NUMBER = 46
    INVALID_PRODUCER_EPOCH = 47
    INVALID_RECORD = 87


STORED = (Code.NONE, Code.DUPLICATE_SEQUENCE_NUMBER)

TRY_AGAIN = Code.NOT_ENOUGH_REPLICAS
"""The one error that every client retries without other consequences."""

FOR_GOOD = frozenset(
    {
        Code.OFFSET_OUT_OF_RANGE,
        Code.MESSAGE_TOO_LARGE,
        Code.INVALID_TOPIC_EXCEPTION,
        Code.RECORD_LIST_TOO_LARGE,
        Code.TOPIC_AUTHORIZATION_FAILED,
        Code.CLUSTER_AUTHORIZATION_FAILED,
        Code.INVALID_TIMESTAMP,
        Code.POLICY_VIOLATION,
        Code.INVALID_RECORD,
    }
)
"""Answers to the gateway's own requests that asking again wouldn't change."""
