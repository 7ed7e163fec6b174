"""Model replies on disk, one file each, so that a rerun is free and no run waits on another."""

import contextlib
import json
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.files import digest, replace_file
from halo_plugin.spans.private import ignored_folder, private_folder

FORMAT = 1


class ReplyCache:
    """The first reply stored under a key stays. Nothing is written until there is a reply."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._key_locks_guard = threading.Lock()
        self._key_locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._check_format()

    def lock(self, key: str) -> threading.Lock:
        """Return one key's lock, so that threads with the same request wait for the first one's reply."""
        with self._key_locks_guard:
            return self._key_locks.setdefault(key, threading.Lock())

    def get(self, key: str, origins: tuple[str, ...] = ()) -> dict[str, Any] | None:
        """Return the entry, or None if it is absent or damaged. `origins` are the sessions being replayed."""
        with self._stop_if_cannot("read"):
            entry = _read(self._path(key, origins))
        is_valid = isinstance(entry, dict) and isinstance(entry.get("body"), dict)
        return entry if is_valid else None

    def put(self, key: str, entry: dict[str, Any], origins: tuple[str, ...] = ()) -> dict[str, Any]:
        """Store `entry`, and return what the key now holds: another run may have come first."""
        path = self._path(key, origins)
        with self._stop_if_cannot("write to"):
            if not path.parent.is_dir():
                self._create_folders(origins)
                private_folder(path.parent)
            handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".tmp")
            try:
                with open(handle, "wb") as file:
                    file.write(json.dumps(entry).encode())
                try:
                    os.link(temporary, path)
                except OSError:  # The key is taken, or this file system has no hard links.
                    if earlier := self.get(key, origins):
                        return earlier
                    os.replace(temporary, path)
            finally:
                Path(temporary).unlink(missing_ok=True)
        return entry

    def forget(self, origin: str) -> int:
        """Remove the replies of every replay of the session `origin`, and say how many there were."""
        removed = 0
        for origins_file in list(self.folder.glob("replays/*/origins.json")):
            if digest(origin) in (_read(origins_file) or ()):
                # Remove origins.json last, so that a second attempt finds what a killed one left.
                for subfolder in [path for path in origins_file.parent.iterdir() if path.is_dir()]:
                    removed += len(list(subfolder.glob("*.json")))
                    shutil.rmtree(subfolder)
                shutil.rmtree(origins_file.parent)
        return removed

    def _folder_for(self, origins: tuple[str, ...]) -> Path:
        return self.folder / (f"replays/{digest(sorted(origins))}" if origins else "replies")

    def _path(self, key: str, origins: tuple[str, ...]) -> Path:
        return self._folder_for(origins) / key[:2] / f"{key}.json"

    def _create_folders(self, origins: tuple[str, ...]) -> None:
        if not (self.folder / "format.json").exists():
            replace_file(ignored_folder(self.folder) / "format.json", json.dumps({"format": FORMAT}))
        if origins:
            origins_file = private_folder(self._folder_for(origins)) / "origins.json"
            replace_file(origins_file, json.dumps([digest(origin) for origin in origins]))

    def _check_format(self) -> None:
        path = self.folder / "format.json"
        with self._stop_if_cannot("read"):
            if not path.exists():
                return
            stored = _read(path)
        found = stored.get("format") if isinstance(stored, dict) else None
        if not isinstance(found, int):
            raise BadInput(f"{path}: this file is damaged. Delete it; the cached replies are kept.")
        if found > FORMAT:
            raise BadInput(
                f"{self.folder}: this reply cache has format {found}, and this HALO reads format {FORMAT}. "
                "Upgrade HALO, or choose another folder with --runs."
            )

    @contextlib.contextmanager
    def _stop_if_cannot(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Stopped(
                f"Cannot {verb} the reply cache {self.folder}: {error.strerror}. "
                "The replies in it are kept; fix that and run again."
            ) from error


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
