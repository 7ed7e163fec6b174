"""Time each command and the Python API, with default flags, beside a peer or a floor from the same run.

    python -m benchmarks.speed --inspect PATH [--scale 1] [ROW...]

PATH is the `inspect` command of an environment with `inspect-ai` and `openai`. Only the rows that compare
with Inspect AI need it. Each figure is of a whole process and all that it starts. Linux only.
"""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.speed.aims import AIMS
from benchmarks.speed.bench import Bench
from benchmarks.speed.rows import ROWS
from tests.support.cases import recalling
from tests.support.model_server import ModelServer


def print_row(name, benches):
    """Print a line of a Markdown table. Each cell has a figure for each size."""
    function, peer_name = ROWS[name]
    own, peers = zip(*map(function, benches), strict=True)
    pairs = list(zip(own, peers, strict=True))
    cells = [
        name,
        " / ".join(f"{cost.seconds:.1f}" for cost in own),
        " / ".join(f"{cost.cpu:.1f}" for cost in own),
        " / ".join(f"{cost.megabytes:.0f}" for cost in own),
        peer_name,
        " / ".join(f"{cost.seconds / peer.seconds:.2f}" for cost, peer in pairs),
        " / ".join(f"{cost.cpu / peer.cpu:.2f}" for cost, peer in pairs),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--inspect", type=os.path.abspath, default="inspect")
    parser.add_argument("--scale", type=int, action="append", help="default: 1 and 10")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join([*AIMS, *ROWS])}; default: all")
    given = parser.parse_args()
    names = given.rows or [*AIMS, *ROWS]
    if unknown := set(names) - {*AIMS, *ROWS}:
        parser.error(f"there is no row {min(unknown)}")
    with tempfile.TemporaryDirectory() as root, ModelServer() as server:
        for name in ("PYTHONDONTWRITEBYTECODE", "HALO_TRACES", "HALO_RUNS"):
            os.environ.pop(name, None)
        os.environ.update(SCRIPTED_API_KEY="unused", OPENAI_API_KEY="unused", OPENAI_BASE_URL=server.url)
        os.environ.update(DO_NOT_TRACK="1", LANGSMITH_TRACING="false", no_proxy="127.0.0.1")
        os.environ.update(XDG_STATE_HOME=root, XDG_DATA_HOME=root)
        for name in filter(AIMS.get, names):
            for line in AIMS[name](Bench(Path(root), server, given.inspect, given.seed, scale=1)):
                print(line, flush=True)
        server.reply = recalling
        benches = [Bench(Path(root), server, given.inspect, given.seed, n) for n in given.scale or (1, 10)]
        if rows := list(filter(ROWS.get, names)):
            print("| Row | Seconds | CPU | MB | Peer | Time against it | CPU against it |")
            print("|---" * 7 + "|")
        for name in rows:
            print_row(name, benches)


if __name__ == "__main__":
    main()
