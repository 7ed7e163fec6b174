"""Runs whose pairs have known results. A letter is a pair: the Original wins, the Cut arm, a Tie, the
outputs are the Same, the judge Fails, or the trial crashes (X)."""

import tempfile
from pathlib import Path

from halo_cli.base.files import Journal
from halo_cli.base.records import Arm, ArmAudit, Audit, Evidence, Item, Leak, Outcome
from halo_cli.case.model import JudgeSettings
from halo_cli.judge.judged import judge_pairs
from halo_cli.judge.pairs import Judgement
from halo_cli.judge.stage import make_pairs, with_judge_tested
from halo_cli.judge.verdicts import was_not_cut
from halo_cli.results.summary import make_summary

RESULTS = {"O": "original", "C": "cut", "T": "tie", "S": "tie", "F": "failed"}


class LetterJudge:
    kind = "pairwise"

    def __init__(self, against_empty="O"):
        self.against_empty = against_empty
        self.seen = []

    def judge(self, pairs, done):
        for index, pair in enumerate(pairs):
            self.seen.append(pair)
            letter = pair.cut[0] if pair.cut else self.against_empty[index % len(self.against_empty)]
            failure = "judge_failed" if letter == "F" else None
            done(index, Judgement(result=RESULTS[letter], failure=failure, models=("referee",)))


def outcome(arm, item, sample, output, **more):
    more = {"status": "ok", "models": ["model-1"], **more}
    return Outcome(arm=arm, item=item, sample=sample, session_id="s", trace_id="t", output=output, **more)


def outcomes_of(arms):
    """`arms` gives each arm's letters, as one word for each item."""
    first = next(iter(arms.values()))
    same = ["S" * len(word) for word in first]
    found = []
    for arm, words in {"original": same, "control": same, **arms}.items():
        for item, word in enumerate(words):
            for sample, letter in enumerate(word, 1):
                text = f"{letter} private reply {item} {sample}"
                crash = {"status": "crashed", "error": "private traceback"} if letter == "X" else {}
                found.append(outcome(arm, str(item), sample, None if crash else text, **crash))
    return {each.trial: each for each in found}


def cut_at(site, through=None, telling=20, **more):
    leaks = (Leak(site=site, through=through, trials=20, telling_trials=telling),) if through else ()
    fields = {"trials": 20, "trials_cut": 20, "crossings_cut": 20, "prompts_changed": 20, **more}
    return ArmAudit(sites=(site,), leaks=leaks, **fields)


def summary_of(letters, *, audits=None, outcomes=None, judge=None, arms=None, without_calls=0, **more):
    words = next(iter(letters.values()))
    items = [Item(str(number), {"question": f"private question {number}"}) for number in range(len(words))]
    items = more.pop("items", items)
    samples = len(words[0])
    arms = arms or [Arm(name=name, cuts=tuple(name.split("+"))) for name in letters if name != "control"]
    outcomes = outcomes or outcomes_of(letters)
    audits = {arm.name: cut_at(arm.name) for arm in arms} | (audits or {})
    labels = more.pop("labels", {"notes": ("M->A",)})
    audit = Audit(arms=audits, trials_without_calls=without_calls, site_labels=labels)
    evidence = Evidence(items, arms, samples, outcomes, audit)
    judge = judge or LetterJudge()
    judged = judge_pairs(
        judge,
        make_pairs(JudgeSettings(rubric="Better.", context=["question"]), evidence),
        not_cut=frozenset(name for name in audits if was_not_cut(audits[name])),
        journal=Journal(more.pop("journal", None) or _fresh_path()),
        progress=lambda done, total: None,
    )
    judged = with_judge_tested(judged, judge, evidence)
    fixed = {"case_name": "demo", "name": "first", "band": 0.2, "usage": {}, "warnings": [], "notes": []}
    return make_summary(evidence, judged, **fixed | more)


def _fresh_path():
    return Path(tempfile.mkdtemp(dir=".")) / "verdicts.jsonl"
