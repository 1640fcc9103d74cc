"""A `dqgate` command, run in this process."""

import json
import logging
from dataclasses import dataclass
from typing import Any

import structlog
from click.testing import CliRunner

from dqgate.cli import main


@dataclass(frozen=True)
class Ran:
    status: int
    out: str
    err: str

    @property
    def lines(self) -> list[Any]:
        """Standard output, as JSON Lines."""
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def rows(self) -> list[str]:
        """Standard output, without the spacing of its tables."""
        return [" ".join(line.split()) for line in self.out.splitlines()]


def dqgate(*arguments: object, **options: Any) -> Ran:
    """`options` are those of click's `invoke`, such as `input` and `env`."""
    logs, handlers = structlog.get_config(), logging.root.handlers[:]
    try:
        result = CliRunner().invoke(
            main, list(map(str, arguments)), catch_exceptions=False, **options
        )
    finally:
        structlog.configure(**logs)
        logging.root.handlers[:] = handlers
    return Ran(result.exit_code, result.stdout, result.stderr)
