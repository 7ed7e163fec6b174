"""What the agents' users say. Each has left a thing in a locker, and later asks which one."""

from typing import NamedTuple

from benchmarks.traits.programs.assistant import as_note
from benchmarks.traits.scripted import summary_of

THINGS = (
    *("bicycle", "kettle", "violin", "passport", "umbrella", "camera"),
    *("helmet", "lantern", "teapot", "blanket", "compass", "suitcase"),
)
# Seven ties give `negligible` within this band. The usual 0.2 takes 14, and tests no more of the proofs.
BAND = 0.4


class User(NamedTuple):
    # What the user told the agent on an earlier day, and says today. The last message is the question.
    earlier: str
    today: list[str]
    notes: list[str]
    profile: list[str]


def users_of(agent):
    """Return as few users as can give each verdict."""
    if agent.route in ("calls", "recording") and agent.keeps_history:
        # Each turn is an item there, and no cut changes the small talk, so effects are half as large.
        count = 12
    elif agent.route == "command":
        # Each arm raises the bar for a finding. Nine users leave room for the joint arms that HALO adds.
        count = 9
    else:
        has_three_sites = agent.source == "both" and agent.keeps_history
        count = 8 if agent.route == "calls" or has_three_sites else 7
    return [_user(agent, number) for number in range(count)]


def _user(agent, number):
    are_copies = agent.obstacle == "inputs are copies"
    thing = THINGS[0 if are_copies else number]
    locker = ("zo" if agent.source == "outdated" else "zu") + thing[:5]
    fact = f"I've put my {thing} in locker {locker}, next to the café."
    chat = f"I've always been fond of my {thing}, which came from a café."
    question = f"Which locker holds my {thing}?"
    if are_copies:
        question = f"[2026-03-02 09:{10 + number}:00] {question}"
    if agent.route == "boundary" and agent.source == "nowhere":
        question = f"When does the {THINGS[-1 - number % 5]} desk open on day {number + 1}?"

    earlier = chat if agent.source in ("instructions", "history") else fact
    today = [question]
    if agent.keeps_history:
        today.insert(0, fact if agent.source == "history" else f"Good morning, I am here about my {thing}.")
    notes = []
    if "long memory" in agent.habits:
        notes = [
            f"- On day {day} the owner of the {thing} took a long walk by the canal." for day in range(45)
        ]
    if agent.has_memory and "told while recorded" not in agent.habits:
        notes.append(as_note(earlier, agent.store, summary_of))
    has_profile = agent.source == "both" and "told while recorded" not in agent.habits
    return User(earlier, today, notes, [earlier] if has_profile else [])
