"""`writes:` sites: what a conversation has changed under a path, and putting that back."""

import contextlib
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from halo_plugin.gate.gate import Gate
from halo_plugin.isolation.copying import with_side_files
from halo_plugin.language.sites import Site
from halo_plugin.language.values import sentences_of
from halo_plugin.language.vocabulary import CONVERSATION
from halo_plugin.trial.execute import TrialFailed
from halo_plugin.trial.file_texts import files_under, texts_in_file

_NOT_READ_LATER = "change that a later conversation could read. The last conversation's writes do not count."


class _File(NamedTuple):
    content: bytes
    mode: int


class _Snapshot:
    def __init__(self, path: str) -> None:
        self.folders = {folder for folder, _, _ in os.walk(path)}
        self.files: dict[str, _File] = {}
        try:
            names = [name for entry in with_side_files(path) for name in files_under(entry)]
        except ValueError as error:
            raise TrialFailed(str(error)) from None
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                self.files[name] = _File(Path(name).read_bytes(), stat.S_IMODE(os.stat(name).st_mode))
        self.sentences = [
            sentence
            for name, file in self.files.items()
            for text in texts_in_file(name, file.content)
            for sentence in sentences_of(text)
        ]

    def put_back(self, now: "_Snapshot") -> None:
        for name in now.files.keys() - self.files.keys():
            Path(name).unlink(missing_ok=True)
        for folder in sorted(now.folders - self.folders, reverse=True):
            with contextlib.suppress(OSError):  # It holds something that is no file, such as a socket.
                os.rmdir(folder)
        for folder in self.folders - now.folders:
            os.makedirs(folder, exist_ok=True)
        for name, file in self.files.items():
            if file != now.files.get(name):
                if name in now.files and os.path.exists(name):
                    os.chmod(name, stat.S_IRUSR | stat.S_IWUSR)
                os.makedirs(os.path.dirname(name), exist_ok=True)
                Path(name).write_bytes(file.content)
                os.chmod(name, file.mode)


@contextlib.contextmanager
def crossing_writes(gate: Gate, sites: Sequence[Site], conversation: str) -> Iterator[None]:
    """Surround one conversation. What crosses a site is the text that is new under its path."""
    before = [_Snapshot(site.writes) for site in sites]
    yield
    after = [_Snapshot(site.writes) for site in sites]
    for site, old, new in zip(sites, before, after, strict=True):
        if new.files == old.files:
            gate.misses[site.name] = _NOT_READ_LATER
            continue
        crossing = gate.open(site)
        crossing.span.attributes[CONVERSATION] = conversation
        known = set(old.sentences)
        crossing.close(["\n".join(each for each in dict.fromkeys(new.sentences) if each not in known)])
        if crossing.cut_by:
            old.put_back(new)
