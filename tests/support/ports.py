"""Blocks of free loopback ports that stay ours while a server restarts.

They lie below the ephemeral range, so no outgoing connection takes one. A lock file keeps other
test runs away, and the kernel releases it however this process ends.
"""

import fcntl
import os
import random
import socket
import tempfile
from pathlib import Path

HOST = "127.0.0.1"
BLOCK_SIZE = 32
_FIRST_PORTS = range(12_000, 32_000, BLOCK_SIZE)


class PortBlock:
    """`BLOCK_SIZE` consecutive ports, from `first`."""

    def __init__(self) -> None:
        locks = Path(tempfile.gettempdir()) / f"dqgate-test-ports-{os.getuid()}"
        locks.mkdir(exist_ok=True)
        for first in random.SystemRandom().sample(_FIRST_PORTS, len(_FIRST_PORTS)):
            self.first = first
            self._lock = (locks / str(first)).open("w")
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for port in self.ports:
                    socket.create_server((HOST, port)).close()
            except OSError:
                self._lock.close()
            else:
                return
        raise RuntimeError(f"no {BLOCK_SIZE} consecutive ports are free on {HOST}")

    @property
    def ports(self) -> range:
        return range(self.first, self.first + BLOCK_SIZE)

    def release(self) -> None:
        self._lock.close()
