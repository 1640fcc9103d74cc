"""The two ways to run a Kafka node from its folder: on this machine's Java, or in a container."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from tests.support import java
from tests.support.toolchain import missing

PROPERTIES = "server.properties"


class JavaNode:
    def __init__(self, folder: Path, format_options: Sequence[str], full_jit: bool) -> None:
        launcher = Path(__file__).parent / "jvm" / "Broker.java"
        command = java.command(launcher, heap="1g" if full_jit else "512m", full_jit=full_jit)
        self._log = folder / "server.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [*command, str(folder / PROPERTIES), *format_options],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches only the owner, which stops us in order.
            )
        self.pid = self._process.pid

    def running(self) -> bool:
        return self._process.poll() is None

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def stop(self, *, kill: bool) -> None:
        if kill:
            self._process.kill()
        else:
            self._process.terminate()
        self._process.wait(120)
        self._process.communicate()


class ContainerNode:
    """The official image, on the host's network so that the same properties apply."""

    pid = None

    def __init__(self, folder: Path, format_options: Sequence[str], full_jit: bool) -> None:
        from testcontainers.core.container import DockerContainer

        properties = str(folder / PROPERTIES)
        storage = ["/opt/kafka/bin/kafka-storage.sh", "format", "--ignore-formatted", "--config"]
        server = ["exec", "/opt/kafka/bin/kafka-server-start.sh", properties]
        script = f"{shlex.join([*storage, properties, *format_options])} && {shlex.join(server)}"
        self._container = (
            DockerContainer(f"apache/kafka:{java.KAFKA_VERSION}")
            .with_kwargs(network_mode="host", user=os.getuid())
            .with_volume_mapping(str(folder), str(folder), "rw")
            .with_env("LOG_DIR", str(folder / "logs"))
            .with_env("KAFKA_HEAP_OPTS", "-Xmx1g" if full_jit else "-Xmx512m")
            .with_command(["bash", "-c", script])
            .start()
        )

    def running(self) -> bool:
        container = self._container.get_wrapped_container()
        container.reload()
        return container.status in ("created", "running")

    def log(self) -> str:
        return b"".join(self._container.get_logs()).decode(errors="replace")

    def stop(self, *, kill: bool) -> None:
        if not kill:
            self._container.get_wrapped_container().stop(timeout=120)
        self._container.stop()


class NoRuntime(Exception):
    """This machine can run Kafka in neither way."""


def node_type() -> type[JavaNode] | type[ContainerNode]:
    shortfall = java.shortfall()
    if shortfall is None:
        return JavaNode
    if missing("docker") or subprocess.run(["docker", "info"], capture_output=True).returncode:
        raise NoRuntime(f"Kafka needs JDK 17+ and Maven ({shortfall}), or a running Docker engine")
    if find_spec("testcontainers") is None:
        raise NoRuntime("Kafka in Docker needs testcontainers: run this with .venv/bin/python")
    return ContainerNode
