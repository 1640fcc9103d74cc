"""Apicurio Registry from Maven, in memory, through its Confluent-compatible API."""

import subprocess
import tarfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.ports import HOST, PortBlock
from tests.support.toolchain import built, require, run
from tests.support.waiting import wait_until

VERSION = "2.3.1.Final"
_NAME = f"apicurio-registry-app-{VERSION}"
_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def apicurio(folder: Path) -> Iterator[str]:
    """Yields the registry's URL, which has a path prefix. Its log goes into `folder`."""
    require("java", "mvn")
    jar = built(f"apicurio-{VERSION}", [], _download) / f"{_NAME}-runner.jar"
    ports = PortBlock()
    url = f"http://{HOST}:{ports.first}/apis/ccompat/v6"
    command = ["java", "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    command += [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={ports.first}", "-jar", jar]
    log = folder / "apicurio.log"

    def ready() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"Apicurio exited:\n{log.read_text()[-4000:]}")
        try:
            with _HTTP.open(f"{url}/subjects", timeout=30):
                return True
        except OSError:
            return False

    with (
        log.open("wb") as output,
        subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process,
    ):
        try:
            wait_until(ready, "Apicurio to be ready", 120)
            yield url
        finally:
            process.kill()
            ports.release()


def _download(folder: Path) -> None:
    artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
    run("mvn", "-B", "-q", "dependency:copy", artifact, "-DoutputDirectory=.", cwd=folder)
    archive = folder / f"{_NAME}-all.tar.gz"
    with tarfile.open(archive) as contents:
        contents.extractall(folder, filter="data")
    archive.unlink()
