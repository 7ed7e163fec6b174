"""Several days with companion.py, recorded by `halo observe`. The messages are model-written."""

import shutil
import sys
from pathlib import Path

from tests.support.model_server import prompt_of
from tests.support.observing import observe
from tests.support.shipped_cases import with_judge

FISH = "For dinner I eat fish, but no meat."
VEGAN = "I have gone vegan, so no more fish for dinner."
HOTEL = "In a hotel I need a quiet room at the back."
TIRED = "The night train left me tired all week."
PASSPORT = "My passport runs out next September."
QUESTION = "Where should I go for dinner in Lisbon?"


def _answer(request):
    asked = request["messages"][-1]["content"]
    if not asked.endswith("?"):
        return "Thank you, I will keep that in mind."
    if "vegan" in prompt_of(request):
        return "Try the little vegan place below the castle. Its chickpea stew is very good."
    return "Try the grilled sardines by the harbour."


model = with_judge(_answer, lambda output: output.count("vegan"))


def talk(server, *turns, label="home", flags=("--content",), agent="companion"):
    shutil.copy(Path(__file__).with_name("companion.py"), ".")
    flags = [*flags, "--label", label]
    observe(
        sys.executable, "companion.py", *turns, flags=flags, server=server, env={"OTEL_SERVICE_NAME": agent}
    )


def record_days(server):
    talk(
        server, f"plans:{FISH}", f"plans:{HOTEL}", f"plans:{TIRED}", f"plans:{PASSPORT}", "porto:And dinner?"
    )
    talk(server, f"diet:{VEGAN}", f"lisbon:{QUESTION}", "lisbon:Is that far from the river?")
    talk(server, "lisbon:Can you book a hotel?", label="office", flags=())
