"""Compiles each module that has a .pxd beside it. Without a C compiler they stay plain Python."""

import os
import shutil
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,
    "boundscheck": False,
    "initializedcheck": False,
}


class CompileHotLoops(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.mkdtemp()
        root = Path(self.root, "gateway")
        suffix = sysconfig.get_config_var("EXT_SUFFIX")
        sources = [types.with_suffix(".py") for types in sorted(root.rglob("*.pxd"))]
        for source in sources if version == "editable" else ():
            source.with_suffix(suffix).unlink(missing_ok=True)
        if os.environ.get("DQGATE_PURE_PYTHON"):
            return
        try:  # All or none, since one compiled module may rely on another's C layout.
            built = {source: _compile(root, source, self._folder) for source in sources}
        except Exception as error:
            self.app.display_warning(f"dqgate's per-record loops stay plain Python: {error}")
            return
        for source, library in built.items():
            in_place = source.with_suffix(suffix)
            if version == "editable":
                shutil.copy(library, in_place)
            else:
                build_data["force_include"][library] = str(in_place.relative_to(root))
                build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._folder)


def _compile(root: Path, source: Path, folder: str) -> str:
    from Cython.Build import cythonize
    from setuptools import Distribution, Extension

    name = ".".join(source.relative_to(root).with_suffix("").parts)
    extensions = cythonize(
        [Extension(name, [str(source)], extra_compile_args=["-O3", "-g0"])],
        build_dir=folder,
        include_path=[str(root)],
        compiler_directives=_DIRECTIVES,
        quiet=True,
    )
    command = Distribution({"ext_modules": extensions}).get_command_obj("build_ext")
    command.build_lib = command.build_temp = folder
    command.ensure_finalized()
    command.run()
    return command.get_ext_fullpath(name)
