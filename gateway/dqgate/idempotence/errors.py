"""The responses that fail a batch because of its sequence numbers."""

from dqgate.protocol.errors import TRY_AGAIN, Code
from dqgate.protocol.produce import PartitionResponse

OUT_OF_ORDER = PartitionResponse(
    Code.OUT_OF_ORDER_SEQUENCE_NUMBER, "An earlier batch isn't stored."
)
SEQUENCE_REUSED = PartitionResponse(
    Code.OUT_OF_ORDER_SEQUENCE_NUMBER,
    "Other records are stored under these sequence numbers. Start a new producer.",
)
BEHIND_UNACKNOWLEDGED = PartitionResponse(TRY_AGAIN, "An earlier batch isn't acknowledged yet.")
ON_ANOTHER_CONNECTION = PartitionResponse(
    TRY_AGAIN, "This producer is active on another connection too."
)


class BatchFailed(Exception):
    """The batch isn't forwarded, and the producer gets this response for it."""

    def __init__(self, response: PartitionResponse) -> None:
        self.response = response
