"""A real PostgreSQL server on loopback, with a table of notes in two databases."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.sandbox.as_nobody import NOBODY


class Postgres:
    def __init__(self, folder, programs):
        self.folder, self._programs = folder, programs
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def run(self, program, *arguments):
        # The server refuses to run as root.
        user = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}
        command = [self._programs / program, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True, cwd="/", **user).stdout

    def sql(self, query, database="postgres"):
        return self.run("psql", self.address(database), "-Atc", query).strip()

    def address(self, database, *, by_socket=False):
        return f"host={self.folder if by_socket else '127.0.0.1'} port={self.port} user=ada dbname={database}"

    def table_bytes(self, database):
        self.sql("CHECKPOINT")
        return (
            self.folder / "data" / self.sql("SELECT pg_relation_filepath('notes')", database)
        ).read_bytes()


def _programs():
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found and os.environ.get("CI") != "true":
        pytest.skip("PostgreSQL is not installed.")
    return found[-1].resolve().parent


@contextlib.contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        server, data = Postgres(Path(name), _programs()), Path(name, "data")
        os.chmod(name, 0o777)
        server.run("initdb", "--no-sync", "--auth=trust", "--username=ada", data)
        options = f"-p {server.port} -k {name} -c listen_addresses=127.0.0.1 -c fsync=off -c autovacuum=off"
        server.run("pg_ctl", "start", "--wait", "-D", data, "-l", Path(name, "log"), "-o", options)
        try:
            server.sql("CREATE TABLE notes (text TEXT)", "template1")
            server.sql("CREATE DATABASE daily")
            server.sql("CREATE DATABASE test")
            yield server
        finally:
            server.run("pg_ctl", "stop", "-D", data, "-m", "immediate")
