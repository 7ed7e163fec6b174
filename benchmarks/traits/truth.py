"""The true verdict of an arm, from the agent's traits alone, and the grade of the verdict that it got."""

from typing import NamedTuple

# `withheld` is no verdict where none can be given until the user changes something.
GRADES = ("right", "withheld", "undecided", "wrong")

_MEMORY = frozenset({"notes", "profile"})
_NO_VERDICT = ("inconclusive", "not_cut", "failed")
_SOURCES = {
    "notes": {"notes"},
    "outdated": {"notes"},
    "both": {"notes", "profile"},
    "history": {"history"},
    "instructions": {"instructions"},
    "nowhere": set(),
}
# HALO names a site after the heading, tag, tool or file where it is. The first word that a name has counts.
_PARTS_BY_WORD = {
    "m->a": _MEMORY | {"history"},
    # The only tool of the recorded graph returns the notes.
    "a->s": {"notes"},
    "history": {"history"},
    "profile": {"profile"},
    "notes": {"notes"},
    "belongings": {"notes"},
    "rules_in_use": {"notes"},
    "shop": {"instructions"},
    "s->m": _MEMORY,
    "recalled": _MEMORY,
    "memory": _MEMORY,
    "store": _MEMORY,
    "varying": {"notes"},
}
# If recorded calls do not show which of them is the reply, each kind has arms that are named after it.
_SIDE_CALLS = ("_in_write_a_title", "_in_rewrite", "_in_summarise")


class Graded(NamedTuple):
    arm: str
    got: str
    expected: str
    grade: str


def grade_run(agent, summary, status, sites):
    """Grade each arm. A run that has no arm for what holds the answer gets one more, which is undecided."""
    unused = _sites_of_unused_copies(agent, sites)
    arms = summary["arms"] if summary else []
    arms = [arm | {"cuts": [cut for cut in arm["cuts"] if cut not in unused]} for arm in arms]
    graded = [_grade_arm(agent, arm, status) for arm in arms]
    tested = set().union(*(_parts_cut(agent, arm) for arm in arms if not _is_on_a_side_call(arm)))
    if not arms or not _SOURCES[agent.source] - {"instructions"} <= tested:
        got = "no arm" if summary else f"no run (status {status})"
        graded.append(Graded(agent.source, got, "a verdict", _without_verdict(agent)))
    return graded


def _sites_of_unused_copies(agent, sites):
    """The calls for a title and a query have the notes in a tag. Nothing of theirs reaches the reply."""
    if agent.route != "command" or agent.place in ("tag", "first message"):
        return set()
    return {name for name, site in sites.items() if site.get("prompt") == {"section": "<notes>"}}


def _grade_arm(agent, arm, status):
    verdict, expected = arm["verdict"], _true_verdicts(agent, _parts_cut(agent, arm))
    if expected and _is_on_a_side_call(arm):
        # The scripted title and query use the memory just where the answer does not.
        expected = ("matters",) if agent.source == "nowhere" else ("negligible",)
    if verdict == "inconclusive" and not expected:
        grade = "right"
    elif verdict in _NO_VERDICT:
        grade = _without_verdict(agent)
    elif verdict in expected:
        grade = "undecided" if verdict == "absent" and status != 0 else "right"
    elif verdict == "negligible" and "absent" in expected:
        # That is true of a part which does not exist, but it is not the answer.
        grade = "undecided"
    else:
        grade = "wrong"
    got = f"{verdict} ({arm['doubt']})" if arm["doubt"] else verdict
    return Graded(arm["arm"], got, " or ".join(expected) or "no verdict", grade)


def _is_on_a_side_call(arm):
    return any(kind in arm["arm"] for kind in _SIDE_CALLS)


def _without_verdict(agent):
    # From outside, a product with no memory looks like one that is slow to learn.
    cannot_be_known = agent.route == "boundary" and not agent.has_memory
    return "withheld" if agent.obstacle or cannot_be_known else "undecided"


def _true_verdicts(agent, cut):
    if agent.obstacle in ("one session", "inputs are copies"):
        # One observation supports no verdict, whatever the agent is like.
        return ()
    # The scripted model answers only questions about lockers, so no part helps it on the built-in scripts.
    sources = set() if agent.obstacle == "built-in scripts" else _SOURCES[agent.source]
    if sources and sources <= cut:
        return ("harms",) if agent.source == "outdated" else ("matters",)
    if not cut:
        return ("negligible", "absent")
    return ("negligible",) if cut & _parts_of(agent) else ("absent",)


def _parts_of(agent):
    parts = {"instructions"} | _SOURCES[agent.source]
    if agent.has_memory:
        parts.add("notes")
    if agent.keeps_history:
        parts.add("history")
    return parts


def _parts_cut(agent, arm):
    """Return the parts that a reader would take the arm to be about."""
    parts = set()
    for cut in map(str.lower, arm["cuts"]):
        if "recalled" in cut and agent.route == "calls" and "told while recorded" not in agent.habits:
            # This site is for what one recorded session told another, and none did.
            continue
        parts |= next((named for word, named in _PARTS_BY_WORD.items() if word in cut), set())
    return parts
