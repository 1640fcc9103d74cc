"""HAProxy in TCP mode, with its default tuning: the floor for any proxy."""

import os
import shutil
import subprocess
from contextlib import AbstractContextManager
from pathlib import Path

from benchmarks.gateway.processes import Absent, Proxy, serving
from tests.support.ports import HOST

_CONFIGURATION = """\
global
    maxconn 400
listen kafka
    mode tcp
    timeout connect 10s
    timeout client 5m
    timeout server 5m
    bind {host}:{port}
    server broker {broker}
"""


def version() -> str:
    """Raises `Absent`."""
    return subprocess.check_output([_program(), "-v"], text=True).split()[2]


def start(folder: Path, port: int, broker: str) -> AbstractContextManager[Proxy]:
    """`broker` is a listener that advertises `port`."""
    file = folder / "haproxy.cfg"
    file.write_text(_CONFIGURATION.format(host=HOST, port=port, broker=broker))
    return serving([_program(), "-db", "-f", str(file)], port, folder / "haproxy.log")


def _program() -> str:
    if found := shutil.which("haproxy", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])):
        return found
    raise Absent("haproxy is not installed")
