"""Pure-Python copies of what the plugin imports, for an agent whose environment lacks them."""

import functools
import importlib.metadata
import os
import re
import shutil
import tempfile
from pathlib import Path

import platformdirs

import halo_plugin
from halo_cli.base.files import digest
from halo_plugin.spans.private import private_folder

PLUGIN_FOLDER = Path(halo_plugin.__file__).parent

_NEEDED = ("opentelemetry-sdk", "wrapt")
_NATIVE = (".so", ".pyd", ".pyc", ".c")


@functools.cache
def spare_packages() -> Path:
    """The folder to append to the agent's import path. It is made once for each set of versions."""
    packages = _with_requirements(_NEEDED)
    versions = digest({name: package.version for name, package in packages.items()})[:12]
    folder = platformdirs.user_cache_path("halo") / "plugin" / versions / "spare-packages"
    if not folder.is_dir():
        with tempfile.TemporaryDirectory(dir=private_folder(folder.parent)) as temporary:
            for package in packages.values():
                _copy(package, Path(temporary, "new"))
            try:
                os.rename(Path(temporary, "new"), folder)
            except OSError:
                if not folder.is_dir():  # Else another process was quicker.
                    raise
    return folder


def _with_requirements(names: tuple[str, ...]) -> dict[str, importlib.metadata.Distribution]:
    packages, pending = {}, list(names)
    while pending:
        name = pending.pop()
        if name not in packages:
            packages[name] = importlib.metadata.distribution(name)
            unconditional = [line for line in packages[name].requires or [] if ";" not in line]
            pending += [re.split(r"[^\w.-]", line)[0] for line in unconditional]
    return packages


def _copy(package: importlib.metadata.Distribution, folder: Path) -> None:
    for file in package.files or []:
        if file.suffix not in _NATIVE and ".." not in file.parts:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(str(file.locate()), folder / file)
