"""Cases for tests/edge/apiary, a Node agent of known wiring, and a scripted model for it."""

import re
from pathlib import Path

from tests.support.cases import write_case
from tests.support.model_server import prompt_of
from tests.support.shipped_cases import with_judge

AGENT = str(Path(__file__).parents[1] / "edge" / "apiary" / "agent.mjs")
LEDGER = "The honey was weighed at kiwi-ledger last autumn."


def _answer(request):
    """It repeats each code that reached it, and makes a rule of feedback. Only a question gets codes."""
    prompt = prompt_of(request)
    if prompt.startswith("Write one rule."):
        return "Always mention kiwi-rule from now on." if "Feedback:" in prompt else "No change."
    asked = [message for message in request["messages"] if message["role"] == "user"][-1]["content"]
    codes = sorted(set(re.findall(r"kiwi-\w+", prompt)))
    return f"I know {' '.join(codes) or 'nothing'}" if asked.endswith("?") else "Noted."


model = with_judge(_answer, lambda output: output.count("kiwi"))


def apiary_case(server, items, home="home", files=None, **settings):
    settings = {
        "kind": "command",
        "entry": None,
        "command": ["node", AGENT, home, "{conversation}", "{message}"],
        "state": [home],
        "reply": {"matches": r"apiary 1\.0\n(.*)"},
        "judge": {"rubric": "Prefer more codes."},
        "sites": {"recalled": {"channel": "M->A", "prompt": "remembered"}},
        **settings,
    }
    return write_case(server, items=items, files={"home/ledger.txt": LEDGER, **(files or {})}, **settings)
