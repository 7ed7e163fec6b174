"""Recorded calls whose system prompt has many sections, and a scripted model that needs some of them.

An item's question says what it needs, as in "needs 3, 5|6": section 3, and one of 5 and 6. The model
answers well if the prompt has those, apart from a share of chance failures.
"""

import json
import random
import re
from pathlib import Path

from tests.support.cases import outputs_in, verdict
from tests.support.model_server import prompt_of

WIRINGS = ("common", "twins", "rare")


def part_name(number):
    return f"part{number}"


def draw_needs(wiring, seed, parts=40, items=48):
    """For each item, a list of sets of parts. It needs one part of each set."""
    draw = random.Random(f"{wiring} {seed}")
    chosen = draw.sample(range(parts), 12)
    if wiring == "rare":
        demands = [({part}, draw.randint(1, 4)) for part in chosen]
    else:
        demands = [({part}, items // 2) for part in chosen[:3]]
    if wiring == "twins":
        demands.append((set(chosen[3:5]), items // 2))
    needs = [[] for _ in range(items)]
    for choice, count in demands:
        for item in draw.sample(needs, count):
            item.append(choice)
    return needs


class SimulatedAgent:
    """Item n passes if it has a part of each set in `needs[n]`, apart from chance."""

    def __init__(self, needs, passing=1.0, lucky=0.0, seed=0):
        self.needs = {
            str(item): [set(map(str, choice)) for choice in sets] for item, sets in enumerate(needs)
        }
        self.passing, self.lucky, self.chance = passing, lucky, random.Random(seed)
        self.rounds = []

    def serves(self, item, parts):
        return all(choice & parts for choice in self.needs[item])

    def __call__(self, probes):
        self.rounds.append(probes)
        return [self.chance.random() < (self.passing if self.serves(*p) else self.lucky) for p in probes]


def write_wired_case(server, needs, parts, folder="case", **settings):
    system = "\n\n".join(f"## Rule {n}\n\nAlways remember the code r{n}x here." for n in range(parts))
    rows = []
    for number, choices in enumerate(needs, 1):
        wanted = ", ".join("|".join(map(str, sorted(choice))) for choice in choices)
        question = f"Task t{number}y needs {wanted or 'nothing'}."
        messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
        rows.append({"id": f"job{number}", "question": question, "request": {"messages": messages}})
    settings = {
        "kind": "calls",
        "inputs": "inputs.jsonl",
        "samples": 1,
        "backbone": {"model": "scripted", "url": server.url},
        "checks": {"right": {"contains": "solved"}},
        "sites": {part_name(n): {"prompt": {"section": f"## Rule {n}"}} for n in range(parts)},
        **settings,
    }
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "case.yaml").write_text(json.dumps({k: v for k, v in settings.items() if v is not None}))
    Path(folder, "inputs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path(folder)


def wired_model(failing=0.0, judge_errs=0.0):
    """As judge it prefers a solved task, but with the chance `judge_errs` it names a side at random."""

    def model(request):
        prompt, chance = prompt_of(request), random.Random(request["seed"])
        if outputs := outputs_in(prompt):
            if chance.random() < judge_errs:
                return verdict(chance.choice("AB"))
            a, b = (("solved" in output, "Task" in output) for output in outputs)
            return verdict("tie" if a == b else "A" if a > b else "B")
        task, wanted = re.search(r"(Task \w+) needs (.*)\.", prompt).groups()
        choices = [choice.split("|") for choice in wanted.split(", ") if choice != "nothing"]
        is_served = all(any(f"code r{n}x" in prompt for n in choice) for choice in choices)
        result = "solved" if is_served and chance.random() >= failing else "missed"
        return f"{task} is {result}, in way {chance.randrange(100, 1000)}."

    return model
