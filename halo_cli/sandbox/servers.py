"""Facts about servers, ports and host names on this machine."""

import errno
import os
import re
import socket
import stat
from collections.abc import Set

DNS_PORT = 53
# The C library tries these by itself, and does without them.
SYSTEM_SOCKETS = ("/run/nscd/", "/run/systemd/", "/run/dbus/", "/var/lib/sss/", "/dev/log")
_DNS_HEADER_BYTES = 12
_LOOPBACK = ("127.0.0.1", "::1", "0.0.0.0", "::", "")


def plain_host(host: str) -> str:
    return "localhost" if host in _LOOPBACK else host.lower()


def runs_here(port: int) -> bool:
    """Whether a server on this machine holds that loopback port. It is not connected to."""
    for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        try:
            with socket.socket(family) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((address, port))
        except OSError as error:
            if error.errno in (errno.EADDRINUSE, errno.EACCES):
                return True
    return False


def paths_in(text: str) -> list[str]:
    return re.findall(r"""/+[^/\s;&?'"][^\s;&?'",:)]*""", text)


def is_socket(path: str) -> bool:
    return os.path.exists(path) and stat.S_ISSOCK(os.stat(path).st_mode)


def name_in_query(query: bytes) -> str:
    """Read the host name in a DNS query, where each part follows its length."""
    parts, rest = [], query[_DNS_HEADER_BYTES:]
    while rest and (length := rest[0]):
        parts.append(rest[1 : 1 + length].decode("ascii", "replace"))
        rest = rest[1 + length :]
    return ".".join(parts)


def without_search_domains(names: Set[str]) -> list[str]:
    """Drop what a resolver asks by itself: each name with the search domains, and addresses in reverse."""
    asked = []
    for name in sorted(names):
        if not name.endswith(".arpa") and not any(name.startswith(f"{other}.") for other in names):
            asked.append(name)
    return asked
