"""Learn which connections the sandbox's network refused, since native code and programs do not tell."""

import contextlib
import ctypes
import socket
import struct
from collections.abc import Iterator

from halo_cli.sandbox.messages import Findings, Server
from halo_cli.sandbox.servers import DNS_PORT, name_in_query, without_search_domains

_ACCEPTED, _RESET = 0x12, 0x14  # TCP's flags SYN and ACK, and RST and ACK.
_ATTACH_FILTER = 26
# A query follows the headers of IPv4 and UDP.
_QUERY_OFFSET = 20 + 8


class Refusals:
    """Reads the packets that answer attempts to connect, within the sandbox's own network only."""

    def __init__(self) -> None:
        self._answers = [(_answers_to_connections(socket.AF_INET, 20), 20)]
        with contextlib.suppress(OSError):  # The machine may have no IPv6.
            self._answers.append((_answers_to_connections(socket.AF_INET6, 0), 0))
        self._datagrams = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP)
        self._refused: set[Server] = set()
        self._accepted: set[Server] = set()
        self._names: set[str] = set()

    def collect(self) -> None:
        """Read the packets that have arrived. Call it often, since the kernel holds only a few hundred."""
        for answers, tcp_offset in self._answers:
            for packet, sender in _waiting_packets(answers):
                port, sequence, flags = struct.unpack_from("!H2xI5xB", packet, tcp_offset)
                server = Server("localhost" if sender in ("127.0.0.1", "::1") else sender, port)
                if flags == _ACCEPTED:
                    self._accepted.add(server)
                elif sequence == 0:  # Any other reset ends a connection that was made.
                    self._refused.add(server)
        for packet, _ in _waiting_packets(self._datagrams):
            if struct.unpack_from("!H", packet, 22)[0] == DNS_PORT:
                self._names.add(name_in_query(packet[_QUERY_OFFSET:]))

    def take(self) -> Findings:
        """Return the servers that never answered and the names that were looked up, and start again."""
        self.collect()
        # An agent that waits for a server of its own is refused at first, and then accepted.
        refused = sorted(self._refused - self._accepted)
        names = without_search_domains(self._names)
        self._refused, self._accepted, self._names = set(), set(), set()
        return Findings(refused=refused, unknown_hosts=names)


def _answers_to_connections(family: int, tcp_offset: int) -> socket.socket:
    """Open a socket that gets a copy of each TCP packet that accepts or resets a connection."""
    load_byte, jump_if_equal, keep_bytes = 0x30, 0x15, 0x06
    steps = [
        (load_byte, 0, 0, tcp_offset + 13),
        (jump_if_equal, 1, 0, _ACCEPTED),
        (jump_if_equal, 0, 1, _RESET),
        (keep_bytes, 0, 0, 64),
        (keep_bytes, 0, 0, 0),
    ]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    packets = socket.socket(family, socket.SOCK_RAW, socket.IPPROTO_TCP)
    where = struct.pack("HP", len(steps), ctypes.addressof(program))
    packets.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, where)
    return packets


def _waiting_packets(packets: socket.socket) -> Iterator[tuple[bytes, str]]:
    with contextlib.suppress(BlockingIOError):
        while True:
            packet, sender = packets.recvfrom(512, socket.MSG_DONTWAIT)
            yield packet, sender[0]
