"""Workers that are forked from a template are watched and confined like one that imports for itself."""

import os
import socket

import pytest

from tests.support.cases import outcomes_of, write_case

AGENT = """
import os, subprocess, sys, time
IMPORT = os.urandom(4).hex()
CONNECT = "import socket, sys; socket.socket(socket.AF_UNIX).connect_ex(sys.argv[1])"

def recall(item): return item["code"]

def run(item):
    print(IMPORT)
    return str(eval(recall(item)))
"""


@pytest.mark.slow
def test_forked_workers_keep_every_guard(user, server):
    real, path = user.home / "notes.txt", os.path.abspath("memory.sock")
    real.write_text("real")
    codes = {
        "unmount": "os.system('umount -l /tmp 2> /dev/null') != 0",
        "write": f"os.system('echo trial >> {real}')",
        "socket": f"subprocess.call([sys.executable, '-S', '-c', CONNECT, '{path}'])",
        "kill_worker": "os.kill(os.getppid(), 15) or time.sleep(60)",
        "afterwards": "1 + 1",
    }
    rows = [{"id": name, "code": code, "question": "q"} for name, code in codes.items()]
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("memory.sock")
        listener.listen()
        user.halo("run", write_case(server, AGENT, items=rows), "--name", "r", "--workers", 2, status=1)
    originals = {outcome["item"]: outcome for outcome in outcomes_of() if outcome["arm"] == "original"}
    assert len({outcome["printed"].split()[0] for outcome in originals.values()}) == 1
    assert originals["unmount"]["output"] == "True"
    assert (originals["write"]["status"], real.read_text()) == ("blocked", "real")
    assert path in str(originals["socket"]["warnings"])
    assert originals["kill_worker"]["status"] == "crashed"
    assert originals["afterwards"]["output"] == "2"
