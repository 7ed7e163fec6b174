"""The memory files of deepagents, such as AGENTS.md. Its turns and model calls are LangGraph's."""

import os
from collections.abc import Callable
from typing import Any

from halo_plugin.gate.driver import UNANSWERED
from halo_plugin.language import span_names as names
from halo_plugin.tracking.frameworks import Read, Write
from halo_plugin.tracking.intercepted import watch, watch_function
from halo_plugin.tracking.observer import Observer

# The paths that some agent of this process uses as its memory.
_memory_paths: set[str] = set()


def _memory_files(backend: Any, contents: dict[str, str]) -> dict[str, str]:
    """The files' text is an argument. It passes through here, so that it can be watched like any read."""
    return contents


def _file_on_disk(backend: Any, path: str) -> str:
    """Two users' backends give their own files the same path."""
    backend = getattr(backend, "default", backend)  # A CompositeBackend hands most paths on to this.
    if getattr(backend, "virtual_mode", False):
        path = path.lstrip("/")
    return os.path.normpath(os.path.join(getattr(backend, "cwd", ""), path))


class MemoryFiles(Read):
    """It is recorded, since the agent goes on to change the files."""

    family = "deepagents.memory"

    def enter(self) -> None:
        super().enter()
        self.record(self.spans[0], names.REQUEST, {})

    def entries(self, result: Any) -> list[Any]:
        self.record(self.spans[0], names.RESULT, result)
        return list(result.values())

    def texts(self, entry: Any) -> list[str]:
        """An edit adds lines, so a read links to its writes line by line."""
        return [line.strip() for line in entry.splitlines() if line.strip()]

    def owners(self, result: Any) -> list[str]:
        return [_file_on_disk(self.call.get("backend"), path) for path in result]

    def with_entries(self, result: Any, entries: list[Any]) -> Any:
        return dict(zip(result, entries, strict=False))


class WriteFile(Write):
    """A cut leaves out the lines that it withholds, and the call is still made."""

    family = "deepagents.write"
    argument = "content"
    nothing = UNANSWERED

    def owner(self) -> str:
        return _file_on_disk(self.call.instance, self.call.get("file_path"))

    def has_failed(self, result: Any) -> bool:
        return bool(getattr(result, "error", None))

    def saved(self, given: Any) -> Any:
        is_memory = self.call.get("file_path") in _memory_paths
        return [line.strip() for line in given.splitlines() if line not in self._kept()] if is_memory else []

    def with_saved(self, given: Any, saved: Any) -> Any:
        return "\n".join([*self._kept(), *filter(str.strip, saved)])

    def _kept(self) -> list[str]:
        """An edit repeats the lines that it looks for. Those are not new."""
        old_lines = (self.call.get("old_string") or "").splitlines()
        return [line for line in old_lines if line in self.call.get(self.argument)]


class EditFile(WriteFile):
    argument = "new_string"


def _format_memory(real: Callable[..., Any], middleware: Any, args: Any, kwargs: Any) -> Any:
    """Private API: this puts the files' text into the system prompt, before each model call."""
    _memory_paths.update(getattr(middleware, "sources", ()))
    backend = getattr(middleware, "_backend", None)
    contents = [_memory_files(backend, files) for files in args[:1]]
    return real(*contents, *args[1:], **kwargs)


def install(observer: Observer) -> None:
    def watch_memory(middleware: type) -> None:
        watch_function(observer, MemoryFiles, _memory_files)
        observer.patches.wrap(middleware, "_format_agent_memory", _format_memory)

    observer.patches.when_imported("deepagents.middleware.memory:MemoryMiddleware", watch_memory)
    watch(observer, WriteFile, "deepagents.backends.filesystem:FilesystemBackend", "write")
    watch(observer, EditFile, "deepagents.backends.filesystem:FilesystemBackend", "edit")
