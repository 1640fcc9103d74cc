"""The programs that tests need besides Python, and a cache for what they download and build."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / ".cache"


def missing(*programs: str) -> list[str]:
    return [program for program in programs if shutil.which(program) is None]


def require(*programs: str) -> None:
    """Skip the test unless every program is on PATH. Under CI=true, fail it instead."""
    if absent := missing(*programs):
        unavailable(f"needs {', '.join(absent)} on PATH")


def unavailable(reason: str) -> NoReturn:
    """Skip the test for want of a tool. Under CI=true, fail it instead."""
    import pytest  # scripts/kafka imports this module with the standard library alone.

    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def built(name: str, sources: Iterable[Path], build: Callable[[Path], object]) -> Path:
    """A cached folder holding copies of `sources`, in which `build` has run once."""
    files = sorted(sources)
    digest = hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()
    folder = CACHE / f"{name}-{digest[:12]}"
    CACHE.mkdir(exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            for file in files:
                shutil.copy(file, folder)
            build(folder)
            (folder / ".complete").touch()
    return folder


def run(*command: str | Path, cwd: Path) -> None:
    """Run a build step, showing its output only if it fails."""
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if result.returncode:
        line = " ".join(map(str, command))
        raise RuntimeError(f"`{line}` failed in {cwd}:\n{result.stdout}{result.stderr}")
