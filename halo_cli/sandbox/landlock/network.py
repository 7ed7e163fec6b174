"""Answer a trial's calls on sockets. It may reach the gateway, what the case allows, and its own servers.

Landlock's own rules are of no use here: they know a port but not its host, and no port that is chosen later.
"""

import contextlib
import errno
import ipaddress
import os
import socket
import stat
import struct

from halo_cli.sandbox.landlock.files import absolute
from halo_cli.sandbox.landlock.overlay import Overlay
from halo_cli.sandbox.messages import ANY_PORT, Findings, Server
from halo_cli.sandbox.processes import Processes
from halo_cli.sandbox.seccomp import SystemCall
from halo_cli.sandbox.servers import (
    DNS_PORT,
    SYSTEM_SOCKETS,
    name_in_query,
    plain_host,
    without_search_domains,
)
from halo_plugin.isolation.ports import free_port, servers_at, socket_rows

_LONGEST_ADDRESS, _LONGEST_QUERY = 128, 512
_BATCH_ENTRY_BYTES = 64


class Network:
    def __init__(self, allowed: list[Server], overlay: Overlay, processes: Processes) -> None:
        self._allowed, self._overlay, self._processes = allowed, overlay, processes
        # The allowed servers, also by the addresses of their names.
        self._reachable = set(allowed)
        # The free port that each port of a trial's own server has been moved to.
        self._moved_ports: dict[int, int] = {}
        # Sockets are known by their inodes. The port that each was bound to, where 0 is any free one.
        self._bound: dict[int, int] = {}
        # The sockets that were last seen to serve each port.
        self._servers: dict[int, list[int]] = {}
        # The sockets that are connected to a name server.
        self._lookups: set[str] = set()
        self._refused: set[Server] = set()
        self._names: set[str] = set()
        self._sockets: set[str] = set()

    def take(self) -> Findings:
        """Return the servers, host names and Unix sockets that were refused, and start again."""
        hosts = without_search_domains(self._names)
        found = Findings(refused=sorted(self._refused), unknown_hosts=hosts, sockets=sorted(self._sockets))
        self._refused, self._names, self._sockets = set(), set(), set()
        return found

    def check(self, call: SystemCall) -> None:
        """Return if the call may go on. Raises the call's OSError."""
        _, second, third, _, fifth, sixth = call.arguments
        if call.name in ("bind", "connect"):
            self._check_address(call, second, third)
        elif call.name == "sendto":
            self._check_message(call, fifth, sixth, second)
        else:
            for number in range(third & 0xFFFF if call.name == "sendmmsg" else 1):
                header = call.read(second + number * _BATCH_ENTRY_BYTES, 32)
                address, size, parts, count = struct.unpack("QI4xQQ", header)
                data = struct.unpack("Q", call.read(parts, 8))[0] if count else 0
                self._check_message(call, address, size, data)

    def _check_message(self, call: SystemCall, address: int, size: int, data: int) -> None:
        if address and size:
            self._check_address(call, address, size)
        if self._lookups and os.readlink(call.descriptor(call.arguments[0])) in self._lookups:
            name = name_in_query(call.read(data, _LONGEST_QUERY)).lower()
            if not any(f"{name}.".startswith(f"{server.host}.") for server in self._allowed):
                self._names.add(name)
                raise OSError(errno.ECONNREFUSED, name)

    def _check_address(self, call: SystemCall, pointer: int, size: int) -> None:
        address = call.read(pointer, min(size & 0xFFFFFFFF, _LONGEST_ADDRESS))
        [family] = struct.unpack_from("H", address)
        if family == socket.AF_UNIX:
            self._check_unix_socket(call, os.fsdecode(address[2:]))
        elif family in (socket.AF_INET, socket.AF_INET6):
            server = _server_in(family, address)
            link = call.descriptor(call.arguments[0])
            is_tcp = os.getxattr(link, "system.sockprotoname").startswith((b"TCP", b"MPTCP"))
            if call.name == "bind":
                port = self._move_port(server.port) if is_tcp and server.port else server.port
                self._bound[os.stat(link).st_ino] = port
            elif server.port == DNS_PORT and not is_tcp:
                self._lookups.add(os.readlink(link))
                return
            else:
                port = self._port_to_reach(server, is_tcp=is_tcp)
            if port != server.port:
                call.write(pointer + 2, struct.pack("!H", port))
        elif family not in (socket.AF_UNSPEC, socket.AF_NETLINK):
            raise OSError(errno.EAFNOSUPPORT, "no such network in a trial")

    def _move_port(self, port: int) -> int:
        """Move a server to a free port. Then workers can share a port number, even with daily use."""
        if port in self._moved_ports.values():
            return port
        if port not in self._moved_ports or not self._is_own_port(self._moved_ports[port]):
            self._moved_ports[port] = free_port()
        return self._moved_ports[port]

    def _port_to_reach(self, server: Server, *, is_tcp: bool) -> int:
        is_local = server.host == "localhost" or ipaddress.ip_address(server.host).is_loopback
        if is_tcp and self._is_allowed(server):
            moved = self._moved_ports.get(server.port)
            return moved if is_local and moved and self._is_own_port(moved) else server.port
        port = self._moved_ports.get(server.port, server.port)
        if is_local and self._is_own_port(port):
            # An agent that waits for a server of its own is refused at first, and then accepted.
            self._refused.discard(server)
            return port
        if is_tcp:
            self._refused.add(server)
        raise OSError(errno.ECONNREFUSED, str(server))

    def _is_allowed(self, server: Server) -> bool:
        entries = {server, Server(server.host, ANY_PORT)}
        if self._reachable.isdisjoint(entries) and server.host != "localhost":
            for host, port in self._allowed:
                if port in (server.port, ANY_PORT):
                    with contextlib.suppress(OSError):
                        addresses = [str(entry[4][0]) for entry in socket.getaddrinfo(host, None)]
                        self._reachable.update(Server(address, port) for address in addresses)
        return not self._reachable.isdisjoint(entries)

    def _is_own_port(self, port: int) -> bool:
        """Whether the trial has a server at that port, and nothing else on the machine has."""
        own = self._own_sockets()
        # Reading the kernel's tables takes 20 ms, so the first two tests avoid it where they can.
        if {port, 0}.isdisjoint(map(self._bound.get, own)):
            return False
        if not _are_among(self._servers.get(port, []), own):
            self._servers[port] = servers_at(port, "tcp", "tcp6", "udp", "udp6")
        return _are_among(self._servers[port], own)

    def _own_sockets(self) -> set[int]:
        return {status.st_ino for status in self._processes.open_files() if stat.S_ISSOCK(status.st_mode)}

    def _check_unix_socket(self, call: SystemCall, name: str) -> None:
        if name.startswith("\0") or not name:
            # An abstract socket, which has a name but no file.
            name = name.replace("\0", "@")
            inodes = [int(row[6]) for row in socket_rows("unix") if row[7:] == [name] and row[6] != "0"]
            if call.name != "bind" and not _are_among(inodes, self._own_sockets()):
                self._refuse_socket(name)
            return
        path = absolute(call, name.partition("\0")[0])
        resolved, is_redirected = self._overlay.resolve(path, follows_links=True)
        if call.name == "bind":
            self._overlay.prepare_to_bind(path, resolved)
        elif not self._overlay.is_writable(resolved):
            os.stat(resolved)
            self._refuse_socket(resolved)
        elif is_redirected:
            self._overlay.prepare_to_enter(path, resolved)

    def _refuse_socket(self, name: str) -> None:
        if not name.startswith(SYSTEM_SOCKETS):
            self._sockets.add(name)
        raise OSError(errno.ECONNREFUSED, name)


def _server_in(family: int, address: bytes) -> Server:
    """Read a sockaddr_in or sockaddr_in6."""
    [port] = struct.unpack_from("!H", address, 2)
    if family == socket.AF_INET:
        return Server(plain_host(str(ipaddress.IPv4Address(address[4:8]))), port)
    host = ipaddress.IPv6Address(address[8:24])
    return Server(plain_host(str(host.ipv4_mapped or host)), port)


def _are_among(sockets: list[int], own: set[int]) -> bool:
    return bool(sockets) and own.issuperset(sockets)
