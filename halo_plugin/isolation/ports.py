"""Facts about this machine's ports and addresses, which both a trial and its sandbox need."""

import contextlib
import ipaddress
import socket
from pathlib import Path

_LISTENING = "0A"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def servers_at(port: int, *tables: str) -> list[int]:
    """Return the inodes of the sockets that serve a port, in tables such as "tcp" or "udp6". Linux only."""
    inodes = []
    for table in tables:
        for _, address, _, state, *_, inode in (row[:10] for row in socket_rows(table)):
            is_server = table.startswith("udp") or state == _LISTENING
            if is_server and address.endswith(f":{port:04X}"):
                inodes.append(int(inode))
    return inodes


def socket_rows(table: str) -> list[list[str]]:
    """Read one of the kernel's tables of sockets. A machine without IPv6 lacks some."""
    with contextlib.suppress(FileNotFoundError):
        lines = Path("/proc/net", table).read_text(errors="replace").splitlines()
        return [line.split() for line in lines[1:]]
    return []
