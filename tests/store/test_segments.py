import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from halo_cli.store.compact import compact
from halo_plugin.spans import segments
from halo_plugin.spans.lines import LINE_BYTES
from halo_plugin.spans.segments import FormatError, SegmentWriter
from tests.support.spans import select, span, write


def run_script(script, *arguments):
    prelude = "import os, sys, pathlib\nfrom halo_plugin.spans.segments import SegmentWriter\n"
    prelude += "writer = SegmentWriter(pathlib.Path('traces/daily'))\n"
    prelude += "def row(name): return {'trace_id': 'a', 'span_id': name, 'name': name, 'start_ns': 1}\n"
    subprocess.run([sys.executable, "-c", prelude + script, *arguments], check=True, timeout=120)


@pytest.mark.parametrize("compacted", [False, True])
def test_awkward_values_lose_no_span(traces, compacted):
    loop = []
    loop.append(loop)
    odd = {"nul": "a\0b", "half": "x\ud83d", "nan": float("nan"), "far": [float("-inf")], "raw": b"\xff"}
    write(traces / "daily", span(odd | {"k\udc00": 1}, name="line\nbreak\u2028"), span({"loop": loop}))
    compact(traces, force=compacted)
    (name, attributes), _ = select(traces, "SELECT name, attributes FROM spans ORDER BY start_time")
    assert name == "line\nbreak\u2028"
    assert json.loads(attributes) == {
        "nul": "a\0b",
        "half": "x\ufffd",
        "nan": "NaN",
        "far": ["-Infinity"],
        "raw": "/w==",
        "k\ufffd": 1,
    }


def test_an_oversize_span_is_cut_down_and_keeps_its_labels(traces):
    write(traces / "daily", span({"image": "é" * 20_000_000, "halo.channel": "S->A"}), span())
    query = "SELECT channel, attributes->>'halo.truncated', length(attributes->>'image') FROM crossings"
    ((channel, truncated, length),) = select(traces, query)
    assert (channel, truncated) == ("S->A", "true")
    assert 1_000_000 < length < LINE_BYTES
    assert select(traces, "SELECT count(*) FROM spans") == [2]


def test_segments_rotate_and_threads_do_not_mix_their_lines(traces, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 20_000)
    writer = SegmentWriter(traces / "daily")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(writer.append, [[span() for _ in range(100)] for _ in range(8)]))
    sizes = [path.stat().st_size for path in traces.glob("daily/segments/*")]
    assert max(sizes) < 40_000
    assert select(traces, "SELECT count(*) FROM spans") == [800]


def test_a_child_forked_in_the_middle_of_a_write_gets_its_own_segment(traces):
    run_script("""
writer.append([row('before')])
with writer._lock:
    if os.fork() == 0:
        writer.append([row('child')])
        os._exit(0)
os.wait()
writer.append([row('after')])
""")
    assert select(traces, "SELECT name FROM spans ORDER BY 1") == ["after", "before", "child"]
    assert len(list(traces.glob("daily/segments/*"))) == 2


def test_a_torn_write_costs_no_later_span(traces):
    run_script("""
import resource
writer.append([row('before')])
soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (200, hard))
try:
    writer.append([row('x' * 500)])
    sys.exit('the write did not fail')
except OSError:
    resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
writer.append([row('after')])
""")
    assert select(traces, "SELECT name FROM spans ORDER BY 1") == ["after", "before"]
    compact(traces, force=True)
    assert select(traces, "SELECT name FROM spans ORDER BY 1") == ["after", "before"]


@pytest.mark.parametrize("tail", [b"\0" * 5000, b'{"trace_id":"a","span_id":"b","name":"\xe2\x82', b"\xff\n"])
def test_what_a_power_cut_leaves_is_passed_over(traces, tail):
    write(traces / "daily", span(name="whole"))
    with open(next(traces.glob("daily/segments/*")), "ab") as file:
        file.write(tail)
    (traces / "daily/segments/empty.jsonl").touch()
    assert select(traces, "SELECT name FROM spans") == ["whole"]


def test_a_write_into_a_segment_that_is_being_compacted_is_repeated(traces, monkeypatch):
    writer = SegmentWriter(traces / "daily")
    writer.append([span(name="first")])
    real = segments._existing

    def open_then_compact(path, flags):
        monkeypatch.setattr(segments, "_existing", real)
        handle = real(path, flags)
        compact(traces, force=True)
        return handle

    monkeypatch.setattr(segments, "_existing", open_then_compact)
    writer.append([span(name="second")])
    assert select(traces, "SELECT name FROM spans ORDER BY 1") == ["first", "second"]


def test_a_writer_outlives_the_deletion_of_its_store(traces):
    writer = SegmentWriter(traces / "daily")
    writer.append([span(name="gone")])
    shutil.rmtree(traces)
    writer.append([span(name="kept")])
    assert select(traces, "SELECT name FROM spans") == ["kept"]


def test_the_store_is_private_and_ignored_by_git(traces, halo):
    write(traces / "daily", span({"session.id": "s"}))
    write(traces / "test", span())
    compact(traces, force=True)
    write(traces / "daily", span())
    halo("sessions", "mark", "s")
    assert [path for path in [traces, *traces.rglob("*")] if os.stat(path).st_mode & 0o077] == []
    subprocess.run(["git", "init", "-q"], check=True)
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""


@pytest.mark.parametrize("command", [["sql", "SELECT 1"], ["report"], ["sessions"], ["import", "x.json"]])
def test_a_newer_format_is_refused(traces, halo, command):
    write(traces / "daily", span())
    (traces / "daily/format").write_text("2\n")
    assert "Upgrade HALO" in halo(*command, status=2).stderr
    with pytest.raises(FormatError):
        write(traces / "daily", span())
