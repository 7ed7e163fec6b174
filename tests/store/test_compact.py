import os
import random
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

import halo_cli
from halo_cli.store import compact as compaction
from halo_cli.store.compact import compact, locked
from halo_cli.store.layout import SpanFolder
from halo_cli.store.query import connect
from tests.support.spans import select, span, write

WRITER = """
import itertools, os, pathlib, sys, time
from halo_plugin.spans.segments import SegmentWriter
writer = SegmentWriter(pathlib.Path('traces/daily'), durable=True)
with open(sys.argv[1], 'a', buffering=1) as acknowledged:
    while True:
        ids = [os.urandom(8).hex() for _ in range(5)]
        writer.append({'trace_id': 'a' * 32, 'span_id': each, 'start_ns': time.time_ns()} for each in ids)
        acknowledged.write(' '.join(ids) + '\\n')
        time.sleep(0.02)
"""
COMPACTOR = """
import pathlib
from halo_cli.store import compact
compact._FULL_PART_SPANS = 500
while True:
    compact.compact(pathlib.Path('traces'), force=True)
    print(flush=True)
"""


def acknowledged():
    lines = (line for path in Path().glob("acks-*") for line in path.read_text().splitlines(keepends=True))
    return {each for line in lines if line.endswith("\n") for each in line.split()}


@pytest.mark.slow
def test_four_writers_a_reader_and_repeated_kills_lose_no_acknowledged_span(traces):
    draw = random.Random(1)

    def start(script, *arguments):
        return subprocess.Popen([sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE)

    def read():
        before = acknowledged()
        found = [each for (each,) in halo_cli.sql("SELECT span_id FROM spans").fetchall()]
        assert len(found) == len(set(found))
        assert before <= set(found)
        return len(before)

    def keep_reading():
        while reading:
            read()

    processes = [start(WRITER, f"acks-{n}") for n in range(4)]
    reading = True
    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(keep_reading)
        try:
            for turn in range(10):
                processes.append(start(COMPACTOR))
                assert processes[4].stdout.readline()
                time.sleep(draw.uniform(0, 0.3))
                for victim in (processes.pop(), processes.pop(0)):
                    assert victim.poll() is None
                    victim.kill()
                    victim.communicate()
                processes.append(start(WRITER, f"acks-{turn + 4}"))
        finally:
            reading = False
            for process in processes:
                process.kill()
                process.communicate()
        reader.result()
    assert SpanFolder(traces / "daily").parts()
    assert read() > 0
    compact(traces, force=True)
    assert read() > 0


@pytest.mark.parametrize("step", ["rename", "replace", "unlink"])
@pytest.mark.slow
def test_a_kill_at_each_step_leaves_every_span_once(traces, step):
    write(traces / "daily", span())
    compact(traces, force=True)
    write(traces / "daily", span())
    write(traces / "daily", span())
    script = f"""
import os, pathlib
from halo_cli.store.compact import compact
real = pathlib.Path.{step}
def die(path, *arguments, **options):
    if {step!r} != 'replace':
        real(path, *arguments, **options)
    if {step!r} == 'replace' or path.suffix == '.jsonl':
        os._exit(9)
pathlib.Path.{step} = die
compact(pathlib.Path('traces'), force=True)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert select(traces, "SELECT count(*) FROM spans") == [3]
    compact(traces, force=True)
    assert duckdb.sql("SELECT count(*) FROM 'traces/daily/parts/*.parquet'").fetchall() == [(3,)]
    assert not [*traces.rglob("*.jsonl"), *traces.rglob(".draft")]


def test_a_resent_span_counts_once_wherever_its_copies_are(traces):
    row = span()
    write(traces / "daily", row, row)
    for _ in range(2):
        write(traces / "daily", row)
        assert select(traces, "SELECT count(*) FROM spans") == [1]
        compact(traces, force=True)
    write(traces / "daily", row | {"trace_id": "f" * 32})
    assert select(traces, "SELECT count(*) FROM spans") == [2]


def test_small_compactions_fill_one_part_before_the_next(traces, monkeypatch):
    monkeypatch.setattr(compaction, "_FULL_PART_SPANS", 3)
    for _ in range(4):
        write(traces / "daily", span())
        compact(traces, force=True)
    counts = duckdb.sql("SELECT count(*) FROM 'traces/daily/parts/*.parquet' GROUP BY filename ORDER BY 1")
    assert counts.fetchall() == [(1,), (3,)]


def test_a_reader_keeps_its_view_while_parts_are_replaced(traces):
    write(traces / "daily", span(name="old"))
    compact(traces, force=True)
    with connect(traces) as db:
        write(traces / "daily", span(name="new"))
        compact(traces, force=True)
        assert db.execute("SELECT name FROM spans").fetchall() == [("old",)]


def test_a_query_compacts_when_enough_has_gathered_but_waits_for_no_lock(traces):
    folder = SpanFolder(traces / "daily")
    write(folder.path, span())
    assert (select(traces, "SELECT count(*) FROM spans"), folder.parts()) == ([1], [])
    for _ in range(99):
        write(folder.path, span())
    with locked(folder, wait=True):
        assert (select(traces, "SELECT count(*) FROM spans"), folder.parts()) == ([100], [])
    assert select(traces, "SELECT count(*) FROM spans") == [100]
    assert (len(folder.parts()), folder.segments()) == (1, [])


def test_compaction_goes_on_beside_a_long_running_process(traces, monkeypatch):
    monkeypatch.setattr(compaction, "_PAUSE_SECONDS", 0.05)
    with compaction.compacting(traces):
        write(traces / "daily", *(span({"text": "x" * 1_000_000}) for _ in range(5)))
        while not SpanFolder(traces / "daily").parts():
            time.sleep(0.05)
    assert select(traces, "SELECT count(*) FROM spans") == [5]


def test_a_store_with_no_room_for_a_part_can_still_be_read(traces, halo):
    for _ in range(60):
        write(traces / "daily", span())

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    count = ("sql", "SELECT count(*) AS n FROM spans", "--format", "csv")
    assert (
        halo(*count, preexec_fn=no_room, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}).stdout
        == "n\n60\n"
    )
    assert not SpanFolder(traces / "daily").parts()
    assert halo(*count).stdout == "n\n60\n"
    assert SpanFolder(traces / "daily").parts()


@pytest.mark.parametrize(
    "command", [["report"], ["sql", "FROM spans"], ["sessions", "forget", "--older-than", "1d"]]
)
def test_a_damaged_part_is_named(traces, halo, command):
    write(traces / "daily", span())
    compact(traces, force=True)
    os.truncate(traces / "daily/parts/00000001.parquet", 100)
    assert "00000001.parquet: this file is damaged" in halo(*command, status=2).stderr
