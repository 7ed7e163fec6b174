"""The sandbox's own network. It leads nowhere, except through the listening sockets that HALO serves."""

import contextlib
import fcntl
import ipaddress
import socket
import struct
from pathlib import Path

from halo_cli.sandbox.messages import Server
from halo_plugin.isolation.ports import is_address

_SET_INTERFACE_FLAGS, _INTERFACE_UP = 0x8914, 1
_FREE_BIND = 15
# From <linux/rtnetlink.h>.
_NEW_ROUTE, _REQUEST_TO_CREATE = 24, 0x405
_LOCAL_TABLE, _BY_HAND, _HOST_SCOPE, _LOCAL_ROUTE, _OUTPUT_INTERFACE = 255, 3, 254, 2, 4
# Allowed host names get made-up addresses from a range that is reserved for tests of networks.
_FIRST_MADE_UP_ADDRESS = ipaddress.ip_address("198.18.0.1")


class Network:
    def __init__(self, servers: list[Server]) -> None:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _INTERFACE_UP))
        for family in (socket.AF_INET, socket.AF_INET6):
            _treat_every_address_as_local(family)
        names = sorted({host for host, _ in servers if host != "localhost" and not is_address(host)})
        self._addresses = {name: str(_FIRST_MADE_UP_ADDRESS + index) for index, name in enumerate(names)}
        self.listeners: list[tuple[Server, socket.socket]] = []
        for server in servers:
            address = self._addresses.get(server.host, server.host)
            if address != "localhost":
                self.listeners.append((server, _listen(address, server.port)))
                continue
            self.listeners.append((server, _listen("127.0.0.1", server.port)))
            with contextlib.suppress(OSError):  # The machine may have no IPv6.
                self.listeners.append((server, _listen("::1", server.port)))

    def hosts_file(self) -> str:
        """Return the text of /etc/hosts, where each allowed name leads to its listening socket."""
        lines = [f"{address} {name}" for name, address in self._addresses.items()]
        with contextlib.suppress(OSError):
            for line in Path("/etc/hosts").read_text(errors="replace").splitlines():
                lines.append(" ".join(word for word in line.split() if word.lower() not in self._addresses))
        lines.append(f"127.0.0.1 localhost {socket.gethostname()}")
        return "\n".join(lines) + "\n"


def _listen(address: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    listener.setsockopt(socket.IPPROTO_IP, _FREE_BIND, 1)
    listener.bind((address, port))
    listener.listen(socket.SOMAXCONN)
    return listener


def _treat_every_address_as_local(family: int) -> None:
    """Do as `ip route add local default dev lo`. A connection to any address is then refused at once."""
    route = struct.pack("8BI", family, 0, 0, 0, _LOCAL_TABLE, _BY_HAND, _HOST_SCOPE, _LOCAL_ROUTE, 0)
    route += struct.pack("HHI", 8, _OUTPUT_INTERFACE, socket.if_nametoindex("lo"))
    header = struct.pack("IHHII", 16 + len(route), _NEW_ROUTE, _REQUEST_TO_CREATE, 1, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(header + route)
        kernel.recv(4096)
