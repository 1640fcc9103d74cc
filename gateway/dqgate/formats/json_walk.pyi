from collections.abc import Callable, Sequence
from typing import Any

from dqgate.formats.census import Counts, Outline
from dqgate.formats.projection import Projection, Value, Walked

class Tape: ...

class Plan:
    def __init__(
        self,
        projection: Projection,
        decode: Callable[[bytes], Value],
        nesting_limit: int,
        prunes: bool,
    ) -> None: ...
    def read_payloads(self, payloads: Sequence[Any], skip: int) -> Walked: ...

class Tally:
    def __init__(
        self, outline: Outline, decode: Callable[[bytes], Value], nesting_limit: int
    ) -> None: ...
    def count_payloads(self, payloads: Sequence[Any], skip: int, counts: Counts) -> list[int]: ...
