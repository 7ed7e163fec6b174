"""trim.patch: the changes to the real files that the trimmed trials saw in their copies. Git writes it."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from halo_cli.base.files import file_digest
from halo_cli.base.wording import listed
from halo_cli.case.model import Case, in_case
from halo_cli.results.trim import Trim
from halo_cli.run.trim.parts import TrimParts, where_to_remove
from halo_cli.subjects.prompts.file_parts import FileEdits

PATCH = "trim.patch"

_DIFF = ("diff", "--no-index", "--no-prefix", "--no-renames", "--binary", "a", "b")
# The user's settings, such as a tool for diffs or a conversion of line ends, must not change the patch.
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}


class _NoPatch(Exception):
    """Its message says why."""


def workdir_of(case: Case) -> Path:
    return in_case(case.folder, case.settings.workdir or ".").resolve()


def write_patch(
    folder: Path, case: Case, parts: TrimParts, trim: Trim, digests: Mapping[str, str]
) -> list[str]:
    """Write the patch, and note in `trim` what it leaves to the user. Return any warnings.

    `digests` are those of the files that the trials had, as the manifest names them.
    """
    workdir, sites = workdir_of(case), case.settings.sites
    dropped = parts.sites_of(trim.dropped)
    files = [name for name in sites if name in dropped and "reads" in sites[name]]
    patched = [site for site in files if _can_patch(_real_edits(parts.files.edits([site])), workdir)]
    warnings: list[str] = []
    try:
        edits = parts.files.edits(patched)
        _check_unchanged(edits, case, digests)
        if edits:
            patch = _make_patch(_real_edits(edits), workdir)
            (folder / PATCH).touch(mode=0o600)
            (folder / PATCH).write_bytes(patch)
            trim.has_patch = True
            warnings += _about_emptied_folders(edits, workdir)
    except (_NoPatch, OSError) as problem:
        warnings.append(f"There is no {PATCH}. {problem}")
        patched = []
    for part in trim.parts:
        if part.reason == "dropped":
            part.by_hand = where_to_remove(sorted(parts.sites_of([part.name]) - set(patched)), sites)
    return warnings


def _real_edits(edits: FileEdits) -> FileEdits:
    """A trial's copy has files in place of links. Here a link is removed itself, and edited at its target."""
    real: FileEdits = {}
    for path, content in edits.items():
        if content is None:
            real |= dict.fromkeys(_entries(path.parent.resolve() / path.name))
        else:
            real.setdefault(path.resolve(), content)
    return real


def _entries(path: Path) -> Iterator[Path]:
    """Yield the files, links and empty folders at a path, without following a link."""
    inside = sorted(path.iterdir()) if path.is_dir() and not path.is_symlink() else []
    for child in inside:
        yield from _entries(child)
    if not inside:
        yield path


def _can_patch(edits: FileEdits, workdir: Path) -> bool:
    """`git apply` reaches only files and links below its folder, and none of a repository's own."""
    return all(
        path.is_relative_to(workdir)
        and ".git" not in path.relative_to(workdir).parts
        and (path.is_symlink() or path.is_file())
        for path in edits
    )


def _check_unchanged(edits: FileEdits, case: Case, digests: Mapping[str, str]) -> None:
    tested = {(case.folder / name).resolve(): found for name, found in digests.items()}
    changed = []
    for path in _real_edits(edits):
        if path.resolve() in tested and tested[path.resolve()] != file_digest(path):
            changed.append(path.name)
    if changed:
        raise _NoPatch(f"Since the trim began, {listed(changed)} changed. Run it again under another --name.")


def _about_emptied_folders(edits: FileEdits, workdir: Path) -> Iterator[str]:
    removed = {path.parent.resolve() / path.name for path, content in edits.items() if content is None}
    for folder in sorted({path.parent for path in removed} - {workdir}):
        if removed.issuperset(folder.iterdir()) and not any(map(folder.is_relative_to, removed)):
            yield (
                f"The trimmed trials had an empty folder {folder.relative_to(workdir)}, which `git apply` "
                "removes. If the agent needs it, make it again."
            )


def _make_patch(edits: FileEdits, workdir: Path) -> bytes:
    # In a repository, git reads a patch's paths from the top, even if it is run in a folder below.
    prefix = os.fsdecode(_git(workdir, "rev-parse", "--show-prefix").stdout.removesuffix(b"\n"))
    with tempfile.TemporaryDirectory() as scratch:
        for path, content in edits.items():
            before, after = (Path(scratch, side, prefix, path.relative_to(workdir)) for side in "ab")
            for copy in (before, after):
                copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, before, follow_symlinks=False)
            if content is not None:
                after.write_bytes(content)
                shutil.copymode(before, after)
        alone = {"GIT_CEILING_DIRECTORIES": os.path.dirname(scratch), "XDG_CONFIG_HOME": scratch}
        patch = _git(Path(scratch), *_DIFF, variables=_NO_SETTINGS | alone).stdout
    checked = _git(workdir, "apply", "--check", given=patch)
    if checked.returncode:
        raise _NoPatch(f"Git would not apply it: {checked.stderr.decode(errors='replace').splitlines()[-1]}")
    return patch


def _git(
    folder: Path, *arguments: str, given: bytes = b"", variables: Mapping[str, str] = {}
) -> subprocess.CompletedProcess[bytes]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    if not shutil.which("git"):
        raise _NoPatch("It takes git. Install that, and run this again with the same --name.")
    command = ["git", *arguments]
    return subprocess.run(
        command, cwd=folder, input=given, capture_output=True, env={**inherited, **variables}
    )
