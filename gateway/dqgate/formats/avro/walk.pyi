from collections.abc import Sequence

from dqgate.formats.avro.schema import AvroType
from dqgate.formats.projection import Projection, Walked

class Plan:
    def __init__(
        self, root: AvroType, projection: Projection | None, nesting_limit: int, max_bytes: int
    ) -> None: ...
    def read_payloads(self, payloads: Sequence[bytes], skip: int) -> Walked: ...
