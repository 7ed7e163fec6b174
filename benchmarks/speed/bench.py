"""What the rows of one size share: inputs drawn from a seed, a scripted model, and earlier results."""

import json
import random
import sys
import tempfile
from functools import cached_property
from pathlib import Path

from benchmarks.speed import agents
from benchmarks.speed.costs import measure
from tests.support.cases import ONE_PATH, write_case

HALO = Path(sys.executable).with_name("halo")
_WORDS = "apple bridge candle desert engine forest garden harbour island jacket kettle ladder".split()  # noqa: SIM905
_SMALL_STORE = 100_000
_WRITE_STORE = """
import pathlib, sys
from benchmarks.report import turns
from halo_cli.store.compact import compact
from halo_plugin.spans.segments import SegmentWriter
traces = pathlib.Path(sys.argv[1])
SegmentWriter(traces / "daily").append(turns(int(sys.argv[2]) // 10, {"halo.session.kind": "daily"}))
compact(traces, force=True)
"""


class Bench:
    """`scale` is 1 for the small input, and 10 for the tenfold one."""

    def __init__(self, root, server, inspect, seed, scale):
        self.server, self.scale = server, scale
        self._root, self._inspect, self._seed = root, inspect, seed
        self._inspect_costs = {}
        # The model calls of the latest command.
        self.calls = 0

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self._root))

    def items(self, count=8):
        draw = random.Random(self._seed)
        return [
            {
                "id": f"i{number}",
                "question": f"What opens the {draw.choice(_WORDS)} locker {number}?",
                "fact": f"The code of locker {number} is kiwi{draw.randrange(10**6)}x.",
                "chat": " ".join(draw.choices(_WORDS, k=30)),
            }
            for number in range(count * self.scale)
        ]

    def case(self, agent=ONE_PATH, items=None, **settings):
        """Write a case to `case` in a new folder, and return that folder."""
        folder = self.folder()
        write_case(self.server, agent, items=items or self.items(), folder=folder / "case", **settings)
        return folder

    def measure(self, *words, folder):
        self.server.requests.clear()
        cost = measure(*words, folder=folder)
        self.calls = len(self.server.requests)
        return cost

    def halo(self, folder, *words):
        return self.measure(HALO, *words, folder=folder)

    def python(self, folder, code, *arguments):
        return self.measure(sys.executable, "-c", code, *arguments, folder=folder)

    def inspect_help(self):
        return self.measure(self._inspect, "--help", folder=self._root)

    def inspect(self, calls):
        """Have Inspect AI make so many calls, with its defaults."""
        key = (calls, self.server.reply)
        if key not in self._inspect_costs:
            folder = self.folder()
            (folder / "task.py").write_text(agents.INSPECT_TASK)
            task = ["eval", "task.py", "-T", f"samples={calls}", "--display", "none"]
            model = ["--model", "openai-api/scripted/any", "--model-base-url", self.server.url]
            self._inspect_costs[key] = self.measure(self._inspect, *task, *model, folder=folder)
            assert self.calls == calls, self._inspect_costs[key].output
        return self._inspect_costs[key]

    def bare_calls(self, calls):
        """Send so many requests to the model, one after another."""
        body = json.dumps({"model": "any", "messages": [{"role": "user", "content": "Hello."}]})
        url = f"{self.server.url}/chat/completions"
        return self.python(self._root, agents.BARE_REQUESTS, url, body, calls)

    def scan(self, files):
        return self.python(self._root, agents.SCAN, files)

    @cached_property
    def first_run(self):
        """The folder, cost and calls of a run named `first`."""
        folder = self.case()
        return folder, self.halo(folder, "run", "case", "--name", "first"), self.calls

    @cached_property
    def second_run(self):
        """The cost of that run again, with every reply in the cache."""
        return self.halo(self.first_run[0], "run", "case", "--name", "second")

    @cached_property
    def recording(self):
        """A folder whose store has a recorded turn for each item, and the cost of recording them."""
        folder = self.folder()
        (folder / "agent.py").write_text(agents.IN_DAILY_USE)
        (folder / "items.json").write_text(json.dumps(self.items(6)))
        cost = self.halo(folder, "observe", "--content", "--label", "home", "--", sys.executable, "agent.py")
        return folder, cost

    @cached_property
    def store(self):
        """A folder with a compacted store of 100,000 daily spans, or of a million."""
        folder = self.folder()
        self.python(Path.cwd(), _WRITE_STORE, folder / "traces", _SMALL_STORE * self.scale)
        return folder
