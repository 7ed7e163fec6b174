"""A worker that has imported the agent can become a template, from which other workers are forked.

Each fork moves into a sandbox of its own, which lies inside the template's. There it finds its own files
under the template's paths, so whatever the import has kept stays true. Linux with namespaces only.
"""

import contextlib
import json
import os
import socket
from pathlib import Path

_MESSAGE_BYTES = 4096


def shared_resources() -> set[str]:
    """List the open descriptors and shared memory. Workers that run at once must not inherit any."""
    found = set()
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):
            found.add(f"{descriptor} {os.readlink(f'/proc/self/fd/{descriptor}')}")
    mappings = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    return found | {mapping for mapping in mappings if " rw-s " in mapping}


def fork_workers(commands: int, answers: int) -> None:
    """Fork a worker whenever HALO asks. This returns only in such a worker, with these two redirected."""
    with socket.socket(fileno=os.dup(commands)) as halo:
        halo.setblocking(True)  # The agent may have set a default timeout.
        while True:
            _, descriptors, _, _ = socket.recv_fds(halo, 1, 5)
            if not descriptors:
                os._exit(0)
            if not os.fork():
                break
            for descriptor in descriptors:
                os.close(descriptor)
    its_commands, its_answers, printed, exit_pipe, supervisor = descriptors
    try:
        _enter_sandbox(supervisor)
        # Only a child enters the namespace of processes. Its parent stays outside, and reports its end.
        if worker := os.fork():
            for descriptor in (its_commands, its_answers):
                os.close(descriptor)
            _, status = os.waitpid(worker, 0)
            os.write(exit_pipe, str(os.waitstatus_to_exitcode(status)).encode())
            os._exit(0)
    except BaseException:
        os._exit(127)
    os.setsid()
    os.dup2(its_commands, commands, inheritable=False)
    os.dup2(its_answers, answers, inheritable=False)
    for stream in (1, 2):
        os.dup2(printed, stream)
    for descriptor in (its_commands, its_answers, printed, exit_pipe):
        os.close(descriptor)


def _enter_sandbox(connection: int) -> None:
    """Its supervisor sends the namespaces and a seccomp filter, and gets the filter's listener."""
    # Only Linux can import it.
    from halo_plugin.isolation import kernel

    with socket.socket(fileno=connection) as supervisor:
        supervisor.setblocking(True)
        message, namespaces, _, _ = socket.recv_fds(supervisor, _MESSAGE_BYTES, len(kernel.NAMESPACES))
        seccomp_call, steps = json.loads(message)
        with kernel.entering(namespaces):
            listener = kernel.start_filter(seccomp_call, bytes.fromhex(steps))
        socket.send_fds(supervisor, [b"."], [listener])
        os.close(listener)
