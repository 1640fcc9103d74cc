"""A throwaway PostgreSQL server, reached only through a socket in its own folder."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.toolchain import unavailable


class SqlError(Exception):
    pass


def _programs() -> Path:
    """Debian keeps the server's programs off the PATH. MERGE came with version 15."""
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb = max(installed, key=lambda path: float(path.parts[-3]), default=shutil.which("initdb"))
    if initdb is None:
        unavailable("needs PostgreSQL 15 or later (Debian: apt-get install postgresql)")
    return Path(initdb).resolve().parent


@contextmanager
def postgres() -> Iterator[Callable[[str], list[str]]]:
    """Gives a function that runs SQL and returns its rows, with `|` between the columns."""
    programs = _programs()
    # The server refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with TemporaryDirectory(prefix="pg") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program: str, *arguments: str, sql: str | None = None) -> list[str]:
            ran = subprocess.run(
                [programs / program, *arguments],
                cwd=folder,
                env={"LC_ALL": "C", "PGCLIENTENCODING": "UTF8", "PGTZ": "UTC"},
                user=user,
                input=sql,
                capture_output=True,
                encoding="utf-8",
            )
            if ran.returncode:
                raise SqlError(ran.stderr)
            return ran.stdout.splitlines()

        run("initdb", "-D", "data", "-U", "test", "-E", "UTF8", "--auth=trust", "--no-sync")
        options = f"-F -c listen_addresses= -k {folder}"
        run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)
        try:
            login = ("-h", folder, "-U", "test", "-d", "postgres")
            yield lambda sql: run("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", *login, sql=sql)
        finally:
            run("pg_ctl", "stop", "-D", "data", "-m", "immediate")
