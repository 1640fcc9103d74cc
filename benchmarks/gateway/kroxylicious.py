"""Kroxylicious from Maven, as a plain proxy or with its record validation filter.

jvm/Proxy.java starts `kroxylicious-runtime` as its own launcher would.
"""

import json
import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.gateway.processes import Absent, Proxy, serving
from benchmarks.gateway.records import JSON_SCHEMA
from tests.support.ports import HOST, PortBlock
from tests.support.toolchain import built, run

_POM = Path(__file__).parent / "jvm" / "pom.xml"
_LAUNCHER = _POM.with_name("Proxy.java")
_HEAP = "-Xmx512m"


def version() -> str:
    """Fetches it if need be. Raises `Absent`."""
    _classpath()
    [release] = re.findall(r"<kroxylicious.version>(.+?)<", _POM.read_text())
    return f"{release}, on Java {_newest_java()[0]} with {_HEAP}"


@contextmanager
def start(folder: Path, broker: str, *, validating: bool) -> Iterator[Proxy]:
    with ExitStack() as stack:
        ports = PortBlock()
        stack.callback(ports.release)
        gateway = {"name": "g", "portIdentifiesNode": {"bootstrapAddress": f"{HOST}:{ports.first}"}}
        cluster = {"name": "c", "targetCluster": {"bootstrapServers": broker}}
        configuration: dict[str, object] = {"virtualClusters": [cluster | {"gateways": [gateway]}]}
        if validating:
            schema = {
                "apicurioGlobalId": 1,
                "apicurioRegistryUrl": stack.enter_context(_registry()),
            }
            rule = {"rules": [], "defaultRule": {"valueRule": {"schemaValidationConfig": schema}}}
            definition = {"name": "checks", "type": "RecordValidation", "config": rule}
            configuration |= {"filterDefinitions": [definition], "defaultFilters": ["checks"]}
        file = folder / "kroxylicious.yaml"
        file.write_text(json.dumps(configuration))
        command = [str(_newest_java()[1]), _HEAP, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        command += ["-cp", _classpath(), _LAUNCHER.stem, str(file)]
        yield stack.enter_context(serving(command, ports.first, folder / "kroxylicious.log"))


def _classpath() -> str:
    def fetch(folder: Path) -> None:
        goal = ("dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=lib")
        try:
            run("mvn", "-B", "-q", *goal, cwd=folder)
        except RuntimeError as error:
            cause = next((line for line in str(error).splitlines() if "ERROR" in line), error)
            raise Absent(f"Maven doesn't serve it: {cause}") from None
        run("javac", "-proc:none", "-cp", "lib/*", _LAUNCHER.name, cwd=folder)

    folder = built("bench-kroxylicious", [_POM, _LAUNCHER], fetch)
    return f"{folder}{os.pathsep}{folder / 'lib' / '*'}"


def _newest_java() -> tuple[int, Path]:
    """Of the one on PATH and those installed beside it."""
    home = Path(shutil.which("java") or "java").resolve().parents[1]
    return max(
        (int(major), program)
        for release in home.parent.glob("*/release")
        if (program := release.parent / "bin" / "java").exists()
        for major in re.findall(r'^JAVA_VERSION="(\d+)', release.read_text(), re.MULTILINE)
    )


@contextmanager
def _registry() -> Iterator[str]:
    """As much of Apicurio Registry as the filter asks for: one schema, with no references."""
    with ThreadingHTTPServer((HOST, 0), _OneSchema) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


class _OneSchema(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        content = json.dumps([] if "/references" in self.path else JSON_SCHEMA).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: object) -> None:
        pass
