"""Virtual environments for agents with other versions than HALO's. Each is built once, and kept."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import filelock
import platformdirs
import pytest
import uv

_OWN = f"{sys.version_info.major}.{sys.version_info.minor}"


def environment(name, requirements=(), python=_OWN, compile_all=False):
    """The interpreter of an environment with these requirements, and without HALO. Do not change it.

    Python compiles what an agent imports, which is a small part of the packages. A trial cannot keep that
    bytecode, so an environment whose agent runs only in trials needs `compile_all`.
    """
    key = hashlib.sha256(repr((sorted(requirements), python, sys.base_prefix)).encode()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("halo-tests", ensure_exists=True) / f"{name}-{key}"
    interpreter = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    with filelock.FileLock(f"{folder}.lock"):
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            _uv("venv", "--no-project", "--python", _find_python(python), folder)
            if requirements:
                flags = ["--compile-bytecode"] if compile_all else []
                _uv("pip", "install", *flags, "--python", interpreter, *requirements)
            (folder / "complete").touch()
    return interpreter


def node_packages(name, versions):
    """A node_modules folder with these packages. Do not change it."""
    wanted = sorted(f"{package}@{version}" for package, version in versions.items())
    key = hashlib.sha256(repr(wanted).encode()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("halo-tests", ensure_exists=True) / f"{name}-{key}"
    with filelock.FileLock(f"{folder}.lock"):
        if not (folder / "complete").exists():
            folder.mkdir(exist_ok=True)
            command = ["npm", "install", "--no-audit", "--no-fund", "--prefix", folder, *wanted]
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            (folder / "complete").touch()
    return folder / "node_modules"


def _find_python(version):
    if version == _OWN:
        return sys.executable
    # uv sees only the versions that pyenv has switched on.
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    if installed := sorted(pyenv.glob(f"versions/{version}.*/bin/python")):
        return installed[-1]
    found = subprocess.run([uv.find_uv_bin(), "python", "find", version], capture_output=True, text=True)
    return found.stdout.strip() or pytest.skip(f"Python {version} is not installed.")


def _uv(*arguments):
    done = subprocess.run([uv.find_uv_bin(), *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
