"""Keep a trial away from the user's real files and servers, by Python's audit hooks.

Native code and other programs raise no audit events. Only the sandbox binds those. In it, the guard stays
for its exact messages.
"""

import contextlib
import os
import socket
import sqlite3
import sys
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from halo_plugin.isolation import sandboxed
from halo_plugin.isolation.drivers import may_be_driver
from halo_plugin.isolation.files import WRITING, database_file, is_within, like_built_in
from halo_plugin.isolation.ports import is_address

_DEVICES = ("/dev/null", "/dev/zero", "/dev/tty", "/dev/stdout", "/dev/stderr", os.devnull)
# For each event: where its arguments hold a path that changes, and the folder that the path is relative to.
_CHANGES: dict[str, tuple[tuple[int, int | None], ...]] = {
    "os.chmod": ((0, 2),),
    "os.chown": ((0, 3),),
    "os.link": ((0, 2), (1, 3)),
    "os.mkdir": ((0, 2),),
    "os.remove": ((0, 1),),
    "os.removexattr": ((0, None),),
    "os.rename": ((0, 2), (1, 3)),
    "os.rmdir": ((0, 1),),
    "os.setxattr": ((0, None),),
    "os.symlink": ((1, 2),),
    "os.truncate": ((0, None),),
    "os.utime": ((0, 3),),
}
# These act on a symbolic link itself, and not on its target.
_NOT_FOLLOWING_LINKS = ("os.remove", "os.rename", "os.symlink")
_PROGRAMS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.startfile")
# The standard library asks these about the machine.
_HARMLESS_PROGRAMS = ("uname", "file", "ldconfig", "lsb_release", "sysctl", "getconf", "ver")
_INSTALLED = (os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__)))


@dataclass
class Seen:
    """What the agent did that is allowed, and that HALO needs to know of."""

    databases: list[str] = field(default_factory=list)
    # The agent's own code, prompts and data, wherever they lie. A run does not resume if they change.
    reads: set[str] = field(default_factory=set)
    # What it looked for in the trial's own folder and did not find.
    absent: set[str] = field(default_factory=set)


@dataclass(kw_only=True, eq=False)
class Guard:
    """Calls `stop`, which must end the process, when the agent goes beyond `paths` and `hosts`."""

    # The first is the trial's scratch folder.
    paths: Sequence[str]
    hosts: Sequence[tuple[str, int | None]]
    seen: Seen
    stop: Callable[[str], NoReturn]

    def __post_init__(self) -> None:
        self._paths = [os.path.realpath(path) for path in self.paths]
        self._hosts = {(_host(host), port) for host, port in self.hosts}
        self._listening: weakref.WeakSet[socket.socket] = weakref.WeakSet()

    def install(self) -> None:
        """Guard the rest of the process's life. An audit hook cannot be removed."""
        checks: dict[str, Callable[[str, tuple[Any, ...]], None]] = {
            "open": self._open,
            "sqlite3.connect": self._database,
            "socket.bind": self._bind,
            **dict.fromkeys(("os.listdir", "os.scandir"), lambda event, args: self._note_if_absent(args[0])),
            **dict.fromkeys(("socket.connect", "socket.sendto", "socket.sendmsg"), self._connect),
            **dict.fromkeys(("socket.getaddrinfo", "socket.gethostbyname"), self._look_up),
            **dict.fromkeys(_CHANGES, self._change),
        }

        def hook(event: str, args: tuple[Any, ...]) -> None:
            if event in checks:
                checks[event](event, args)

        sys.addaudithook(hook)
        self._learn_addresses()
        self._watch_stat()

    def stop_unseen_code(self) -> None:
        """Where there is no sandbox, stop the agent before it runs code that raises no audit events."""

        def hook(event: str, args: tuple[Any, ...]) -> None:
            if event in _PROGRAMS:
                # Python puts no name in its event for a command line on Windows.
                program = os.fsdecode(args[1] if event == "os.spawn" else args[0] or args[1])
                # A shell's command line is more than its first word.
                if os.path.basename(program) not in _HARMLESS_PROGRAMS:
                    self._stop_unseen(f"start the program {os.path.basename(program.partition(' ')[0])}")
            elif event == "import" and may_be_driver(args[0], args[1]):
                self._stop_unseen(f"load the native code {args[0]}")
            elif event == "ctypes.dlopen" and f"-packages{os.sep}" in str(args[0]):
                self._stop_unseen(f"load the native code {os.path.basename(args[0])}")

        sys.addaudithook(hook)
        self._stop_attachments()

    def _stop_unseen(self, what: str) -> NoReturn:
        self.stop(
            f"The agent was about to {what}. This system gives no sandbox, so that could change real files "
            'and servers. See "Where there is no sandbox" in docs/isolation.md, or accept the risk with '
            "`sandbox: off`."
        )

    def _stop_attachments(self) -> None:
        """With ATTACH and VACUUM INTO, SQLite opens a file by itself."""
        connect = sqlite3.connect

        def authorise(action: int, name: str | None, *_: Any) -> int:
            # The name is None if it is a bound parameter.
            if action == sqlite3.SQLITE_ATTACH and (name is None or database_file(name)):
                self._stop_unseen("attach a file to a SQLite database")
            return sqlite3.SQLITE_OK

        def watching(*args: Any, **kwargs: Any) -> Any:
            connection = connect(*args, **kwargs)
            connection.set_authorizer(authorise)
            return connection

        sqlite3.connect = sqlite3.dbapi2.connect = like_built_in(watching, connect)

    def permits(self, host: str, port: int) -> bool:
        name = _host(host)
        is_allowed = (name, port) in self._hosts or (name, None) in self._hosts
        return is_allowed or (name == "localhost" and self._is_agents_own_port(port))

    def _open(self, event: str, args: tuple[Any, ...]) -> None:
        if isinstance(args[0], int) or (path := os.fsdecode(args[0])) in _DEVICES:
            return
        if not args[2] & os.O_WRONLY:
            self._note_if_absent(path)
        if args[2] & WRITING:
            self._check_path(self._resolve(path), "write to")
        elif not _is_installed(path):
            self.seen.reads.add(os.path.abspath(path))

    def _change(self, event: str, args: tuple[Any, ...]) -> None:
        for at, folder_at in _CHANGES[event]:
            if isinstance(args[at], int):
                continue
            base = "" if folder_at is None else _folder_of(args[folder_at])
            path = os.path.join(base, os.fsdecode(args[at]))
            if event == "os.mkdir" and os.path.isdir(path):
                continue
            if event in _NOT_FOLLOWING_LINKS:
                folder, name = os.path.split(os.path.abspath(path))
                self._check_path(os.path.join(self._resolve(folder), name), "change")
            else:
                self._check_path(self._resolve(path), "change")

    def _database(self, event: str, args: tuple[Any, ...]) -> None:
        if path := database_file(args[0]):
            self.seen.databases.append(path)
            self._note_if_absent(path)
            self._check_database(os.path.realpath(path))

    def _check_database(self, path: str) -> None:
        self._check_path(path, "open the database")

    def _note_if_absent(self, path: Any) -> None:
        if isinstance(path, str | bytes | os.PathLike):
            with contextlib.suppress(OSError, ValueError):
                path = os.path.abspath(os.fsdecode(path))
                if is_within(path, self._paths[0]) and not os.path.lexists(path):
                    self.seen.absent.add(path)

    def _watch_stat(self) -> None:
        """Note the files that `os.stat` does not find, since it raises no audit event."""
        stat = os.stat

        def watching(path: Any, **options: Any) -> os.stat_result:
            try:
                return stat(path, **options)
            except FileNotFoundError:
                self._note_if_absent(path)
                raise

        os.stat = like_built_in(watching, stat)
        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if stat in supported:
                supported.add(os.stat)

    def _check_path(self, path: str, action: str) -> None:
        if is_within(path, *self._paths):
            return
        if "__pycache__" in path.split(os.sep):
            # Python goes on without a bytecode file, so the user's checkout can stay as it is.
            if not _is_installed(path):
                raise PermissionError(path)
            return
        if self._must_protect(path):
            copy = (
                "" if action == "connect to" else f"To give each trial its own copy, add `state: [{path}]`. "
            )
            self.stop(
                f"The agent tried to {action} {path}, which is outside the trial's scratch folder. "
                f"{copy}To let it use the real one, add `allow: [{path}]`."
            )

    def _resolve(self, path: str) -> str:
        return os.path.realpath(path)

    def _must_protect(self, path: str) -> bool:
        return True

    def _may_connect(self, host: str, port: int) -> bool:
        return self.permits(host, port)

    def _bind(self, event: str, args: tuple[Any, ...]) -> None:
        with contextlib.suppress(TypeError):
            self._listening.add(args[0])

    def _connect(self, event: str, args: tuple[Any, ...]) -> None:
        address = args[1]
        if isinstance(address, tuple):
            if not self._may_connect(address[0], address[1]):
                self._refuse(address[0], address[1])
        elif address is not None:
            self._check_path(os.path.realpath(os.fsdecode(address).replace("\0", "/@")), "connect to")

    def _look_up(self, event: str, args: tuple[Any, ...]) -> None:
        """Refuse a host name before it is looked up, so that the message has the name and not an address."""
        host = _host(args[0] or "localhost")
        known = {"localhost", socket.gethostname().lower(), *(name for name, _ in self._hosts)}
        if host not in known and not is_address(host):
            self._refuse(host, args[1] if len(args) > 1 else None)

    def _is_agents_own_port(self, port: int) -> bool:
        for listening in list(self._listening):
            with contextlib.suppress(OSError, IndexError):
                if listening.getsockname()[1] == port:
                    return True
        return False

    def _refuse(self, host: str, port: Any) -> None:
        target = f"{host}:{port}" if port else host
        self.stop(
            f"The agent tried to connect to {target}. A trial may reach only the model gateway. "
            f"If that server holds nothing of real use, add `allow: [{host}:{port or 'PORT'}]`."
        )

    def _learn_addresses(self) -> None:
        """Allow the addresses that an allowed name resolves to, since a connection names only an address."""
        look_up = socket.getaddrinfo

        def learning(host: Any, *args: Any, **kwargs: Any) -> Any:
            found = look_up(host, *args, **kwargs)
            ports = [port for name, port in self._hosts if host and name == _host(host)]
            self._hosts |= {(_host(str(entry[4][0])), port) for entry in found for port in ports}
            return found

        socket.getaddrinfo = learning


@dataclass(kw_only=True, eq=False)
class GuardInSandbox(Guard):
    """Stops the agent only where that is surely right. The sandbox reports the rest after the trial."""

    began_ns: int
    has_own_network: bool

    def permits(self, host: str, port: int) -> bool:
        is_served = sandboxed.is_served_in_namespace if self.has_own_network else sandboxed.is_served_by_trial
        return super().permits(host, port) or (_host(host) == "localhost" and is_served(port))

    def _check_database(self, path: str) -> None:
        """Opening it may be only to read."""

    def _resolve(self, path: str) -> str:
        """Resolving is slow. If a link leads out of the scratch folder, the sandbox reports the write."""
        absolute = os.path.abspath(path)
        return absolute if is_within(absolute, self._paths[0]) else os.path.realpath(path)

    def _must_protect(self, path: str) -> bool:
        return sandboxed.is_real_data(path, self.began_ns)

    def _may_connect(self, host: str, port: int) -> bool:
        # The agent may be waiting for a server of its own to start.
        return _host(host) == "localhost" or self.permits(host, port)


def _is_installed(path: str) -> bool:
    """Whether `path` belongs to Python, an installed package or the plugin."""
    return f"-packages{os.sep}" in path or is_within(path, *_INSTALLED)


def _folder_of(descriptor: int | None) -> str:
    if descriptor is None or descriptor < 0:
        return ""
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _host(host: str | bytes) -> str:
    name = os.fsdecode(host).lower()
    return "localhost" if name in ("127.0.0.1", "::1", "0.0.0.0", "") else name
