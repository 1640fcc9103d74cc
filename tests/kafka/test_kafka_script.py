"""scripts/kafka, run as a user does: with the standard library alone."""

import os
import subprocess
import sys

import pytest

from tests.support import java
from tests.support.raw import RawClient
from tests.support.toolchain import ROOT, unavailable

COMMAND = [sys.executable, "-S", ROOT / "scripts" / "kafka"]


def test_it_serves_until_stopped_and_leaves_nothing_behind(tmp_path):
    if shortfall := java.shortfall():
        unavailable(shortfall)
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(COMMAND, env=environment, stdout=subprocess.PIPE, text=True) as script:
        try:
            name, bootstrap = script.stdout.readline().strip().split("=")
            with RawClient(bootstrap) as client:
                [broker] = client.metadata([]).brokers
            assert (name, bootstrap) == ("bootstrap", f"{broker.host}:{broker.port}")
            assert list(tmp_path.glob("dqgate-kafka-*"))
        finally:
            script.terminate()

    assert script.returncode == 0
    assert not list(tmp_path.glob("dqgate-kafka-*"))
    with pytest.raises(ConnectionRefusedError):
        RawClient(bootstrap)


def test_it_says_what_is_missing(tmp_path):
    result = subprocess.run(COMMAND, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr == (
        "error: Kafka needs JDK 17+ and Maven (java, javac, mvn not found on PATH), "
        "or a running Docker engine\n"
    )
