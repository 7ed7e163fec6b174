"""Runs that share a disk with each other, or fill it."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cases import arms_of, write_case

PRIVATE_MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]


@pytest.mark.slow
def test_two_runs_at_once_share_the_cache_and_the_store(halo, server):
    case = write_case(server)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: halo.process("run", case, "--name", name, "--workers", 2), ["one", "two"]))
    assert arms_of("one") == arms_of("two")
    assert arms_of("one")["M->A"]["crossings_cut"] == 8
    paid = len(server.requests)
    halo("run", case)
    assert len(server.requests) == paid


@pytest.mark.parametrize("kilobytes", [48, 200])
@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_spoils_nothing(server, kilobytes):
    if not shutil.which("unshare") or subprocess.run([*PRIVATE_MOUNTS, "true"]).returncode:
        pytest.skip("a small disk of its own needs Linux user namespaces")
    write_case(server)
    script = f"""
    mkdir disk && mount -t tmpfs -o size={kilobytes}k none disk
    run() {{ "$0" -m halo_cli run case --name r --runs disk/runs --traces disk/traces; echo "exit $?"; }}
    run
    mount -o remount,size=50m disk
    run
    cp -r disk/runs runs
    """
    done = subprocess.run(
        [*PRIVATE_MOUNTS, "sh", "-c", script, sys.executable], capture_output=True, text=True
    )
    assert [line for line in done.stdout.splitlines() if line.startswith("exit")] == ["exit 1", "exit 0"]
    assert "disk is full" in done.stderr or "No space left on device" in done.stderr
    assert "Traceback" not in done.stderr
    assert arms_of()["M->A"]["pairs"] == {"original": 8, "cut": 0, "tie": 0, "failed": 0}
