"""Compiles each .pyx file, and each module that has a .pxd beside it.

Without a C compiler those modules stay plain Python, and libraries do the work of the .pyx files.

Hatch calls the hook when it builds a wheel. Run as a script, this file brings a checkout's compiled
modules up to date. Both honour CC, CFLAGS and LDFLAGS, and keep what they compile in
.cache/compiled, under a hash of everything that it was built from.
"""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import Cython
from Cython.Build.Dependencies import DependencyTree
from Cython.Compiler.Main import Context
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
_DIRECTIVES = ("language_level=3", "annotation_typing=False", "initializedcheck=False")
_CYTHON_FLAGS = ("--include-dir=.", f"--directive={','.join(_DIRECTIVES)}")
# -O3 takes a third longer to compile these loops, and runs them no faster.
_C_FLAGS = ("-O2", "-g0")


class CompileHotLoops(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        project = Path(self.root)
        if version == "editable":
            update_checkout(project, self.app.display_warning)
            return
        for module, library in _libraries(project, self.app.display_warning).items():
            build_data["force_include"][str(library)] = str(module)
            build_data.update(pure_python=False, infer_tag=True)


def update_checkout(project: Path, on_failure: Callable[[str], object]) -> None:
    """Put each compiled module beside its source, and remove every other, since it is stale."""
    root = project / "gateway"
    for stale in root.rglob("*.so"):
        stale.unlink(missing_ok=True)
    for module, library in _libraries(project, on_failure).items():
        shutil.copy(library, root / module)


def _libraries(project: Path, on_failure: Callable[[str], object]) -> dict[Path, Path]:
    """Each module's path in a wheel, and its library in the cache.

    That is all of them or none, since one compiled module may rely on another's C layout.
    """
    if os.environ.get("DQGATE_PURE_PYTHON"):
        return {}
    root = project / "gateway"
    typed = (types.with_suffix(".py") for types in root.rglob("*.pxd"))
    sources = [*filter(Path.exists, typed), *root.rglob("*.pyx")]
    writable = os.access(project, os.W_OK)
    cache = project / ".cache" / "compiled" if writable else Path(tempfile.mkdtemp())
    try:
        compiler = _Compiler(root, cache)
        libraries = {source: compiler.library(source) for source in sources}
        missing = [source for source in sources if not libraries[source].exists()]
        # Starting the largest first keeps every core busy to the end.
        missing.sort(key=lambda source: source.stat().st_size, reverse=True)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(compiler.compile, missing, map(libraries.get, missing)))
    except (OSError, _CompileError) as error:
        on_failure(f"dqgate's per-record loops stay plain Python: {error}")
        return {}
    return {source.relative_to(root).with_suffix(_SUFFIX): libraries[source] for source in sources}


class _CompileError(Exception):
    pass


class _Compiler:
    def __init__(self, root: Path, cache: Path) -> None:
        self._root = root
        self._cache = cache
        self._imports = DependencyTree(Context([str(root)], {}), quiet=True)
        python = sysconfig.get_config_vars()
        cc = shlex.split(os.environ.get("CC") or python["CC"])
        # The user's flags come last, so that they override ours.
        self._cc = [
            *cc,
            *shlex.split(python["LDSHARED"].removeprefix(python["CC"])),
            *shlex.split(f"{python['CFLAGS']} {python['CCSHARED']}"),
            f"-I{sysconfig.get_path('include')}",
            *_C_FLAGS,
            *shlex.split(os.environ.get("CFLAGS", "")),
        ]
        self._link_flags = shlex.split(os.environ.get("LDFLAGS", ""))
        versions = (sys.version, Cython.__version__, self._run(*cc, "--version"))
        self._toolchain = (versions, _CYTHON_FLAGS, self._cc, self._link_flags)

    def library(self, source: Path) -> Path:
        """Where the cache keeps the module, as it and the files that it cimports are now."""
        files = map(Path, self._imports.all_dependencies(str(source)))
        contents = sorted(
            (str(file.relative_to(self._root)), file.read_bytes())
            for file in files
            if file.is_relative_to(self._root)
        )
        digest = hashlib.sha256(repr((self._toolchain, contents)).encode()).hexdigest()
        return self._cache / f"{source.stem}-{digest[:20]}{_SUFFIX}"

    def compile(self, source: Path, library: Path) -> None:
        name = source.relative_to(self._root)
        sys.stderr.write(f"  compiling {name}\n")
        self._cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._cache) as folder:
            c_file, draft = Path(folder, "module.c"), Path(folder, "module.so")
            self._run(sys.executable, "-m", "cython", *_CYTHON_FLAGS, name, "-o", c_file)
            self._run(*self._cc, f"-I{source.parent}", c_file, "-o", draft, *self._link_flags)
            if self.library(source) != library:
                raise _CompileError(f"{name} changed while it was being compiled")
            draft.replace(library)

    def _run(self, *command: str | Path) -> str:
        done = subprocess.run(command, cwd=self._root, capture_output=True, text=True)
        if done.returncode:
            raise _CompileError(f"{command[0]} failed:\n{done.stderr}")
        return done.stdout


if __name__ == "__main__":
    in_ci = os.environ.get("CI", "").lower() == "true"
    update_checkout(Path(__file__).resolve().parent, sys.exit if in_ci else print)
