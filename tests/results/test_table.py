"""`halo table` on runs with known results. tests/judge/runs.py explains the letters."""

import csv
import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import halo_cli
from halo_cli.base.records import Arm, ArmAudit, Item
from halo_cli.results.folder import RunFolder
from halo_cli.results.progress import RunProgress, publishing, read_progress
from tests.judge.runs import cut_at, outcomes_of
from tests.results.saved_runs import save_run, words
from tests.support.cases import verdict
from tests.support.model_server import ModelServer

WINS, LOSSES, TIES, MIXED, CRASHES = ["O"] * 24, ["C"] * 24, ["T"] * 24, list("OCT" * 8), ["X"] * 24
COLUMNS = ["run", "S->A", "S->M", "M->A", "A->S", "M->S", "A->M"]
COLUMNS += ["record", "outcome", "attribution", "revision", "later_use", "level"]
FORMS = ("text", "markdown", "csv", "latex", "json")
LABELS = {
    "notes": ("M->A",),
    "profile": ("M->A",),
    "scene": ("M->S",),
    "both": ("M->A", "M->S"),
    "feedback": ("outcome",),
    "draft": ("attribution",),
    "rules": ("revision",),
    "rulebook": ("later_use",),
}
NEVER_FIRED = ArmAudit(never_fired=("notes",))
NO_PAST = ArmAudit(nothing_withheld=("notes",), no_past=True)


def save(letters, name="r", audits=None, **more):
    """An arm that is named after a channel, a step or several cuts withholds at every site that they name."""
    found = {}
    for arm in letters:
        cuts = {cut.partition("#")[0] for cut in arm.split("+")}
        sites = [site for site, labels in LABELS.items() if site in cuts or set(labels) <= cuts]
        found[arm] = replace(cut_at(arm), sites=tuple(sites))
    return save_run(letters, name, audits=found | (audits or {}), labels=LABELS, **more)


def cells(*runs):
    return [
        {name: cell["verdict"] if isinstance(cell, dict) else cell for name, cell in row.items() if cell}
        for row in halo_cli.table(*runs)
    ]


@pytest.mark.parametrize(
    ("letters", "audits", "verdict", "level"),
    [
        ({"M->A": WINS}, {}, "matters", "L2"),
        ({"M->A": TIES}, {}, "negligible", "L0"),
        ({"M->A": LOSSES}, {}, "harms", "L1"),
        ({"M->A": MIXED}, {}, "inconclusive", "L0"),
        ({"M->A": CRASHES}, {}, "failed", "L0"),
        ({"notes": TIES}, {"notes": NEVER_FIRED}, "not_cut", "L0"),
        ({"notes": TIES}, {"notes": NO_PAST}, "absent", "L0"),
        ({"notes": WINS}, {}, "matters", "L2"),
        ({"notes": TIES}, {}, "inconclusive", "L0"),
        ({"notes": LOSSES}, {}, "inconclusive", "L1"),
        ({"notes": TIES, "profile": TIES}, {}, "inconclusive", "L0"),
        ({"notes": WINS, "profile": TIES}, {}, "matters", "L2"),
        ({"notes": WINS, "profile": LOSSES}, {}, "inconclusive", "L2"),
        ({"M->A": MIXED, "notes": WINS}, {}, "matters", "L2"),
        ({"M->A": LOSSES, "notes": WINS}, {}, "harms", "L2"),
        ({"M->A+M->S": WINS}, {}, None, "L2"),
        ({"both": WINS}, {}, None, "L2"),
        ({"notes+feedback": WINS}, {}, None, "L0"),
        ({"M->A": WINS}, {"M->A": cut_at("notes", prompts_changed=0)}, "matters", "L0"),
    ],
)
def test_a_cell_claims_no_more_than_its_arms_show(letters, audits, verdict, level):
    [row] = cells(save(letters, audits=audits))
    assert (row.get("M->A"), row["level"]) == (verdict, level)
    assert row.keys() & set(COLUMNS) <= {"run", "M->A", "level"}


@pytest.mark.parametrize(("arm", "verdict"), [("feedback", "negligible"), ("feedback#2", "inconclusive")])
def test_a_site_speaks_for_its_step_if_no_other_crossing_has_that_step(arm, verdict):
    assert cells(save({arm: TIES}))[0]["outcome"] == verdict


def test_a_second_arm_on_a_channel_can_keep_it_from_being_negligible():
    arms = [Arm(name="M->A", cuts=("M->A",)), Arm(name="kind", cuts=("M->A",), rubric="Kinder.")]
    assert cells(save({"M->A": TIES, "kind": MIXED}, arms=arms))[0]["M->A"] == "inconclusive"


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"sites": {"notes": {"withhold": "other"}}}, "against a placebo"),
        ({"kind": "boundary"}, "end to end"),
    ],
)
def test_a_placebo_or_a_products_switch_does_not_clear_a_channel(settings, why):
    [row] = cells(save({"M->A": TIES}, settings=settings))
    assert row["M->A"] == "inconclusive"
    assert row["notes"] == [f"For M->A: M->A negligible (0.00), {why}."]


def test_a_placebo_that_is_marked_in_code_is_known_by_its_values():
    outcomes = {
        trial: replace(found, values={"notes": {}}) for trial, found in outcomes_of({"M->A": TIES}).items()
    }
    assert cells(save({"M->A": TIES}, outcomes=outcomes))[0]["M->A"] == "inconclusive"


@pytest.mark.parametrize(
    "settings",
    [
        {"sites": {"notes": {"prompt": "history"}}},
        {"sites": {"notes": {"reads": "AGENTS.md"}}},
        {"kind": "command"},
    ],
)
def test_what_no_earlier_conversation_left_proves_no_level(settings):
    [row] = cells(save({"M->A": WINS}, settings=settings))
    assert (row["M->A"], row["level"]) == ("matters", "L0")


@pytest.mark.parametrize(("audits", "verdict"), [({"notes": NO_PAST}, "absent"), ({}, "negligible")])
def test_a_history_that_matters_is_no_memory_that_matters(audits, verdict):
    settings = {"sites": {"profile": {"prompt": "history"}, "both": {"prompt": "history"}}}
    [row] = cells(save({"notes": TIES, "profile": WINS}, audits=audits, settings=settings))
    assert (row["M->A"], row["level"]) == (verdict, "L0")
    assert "profile matters (+1.00), within a conversation" in row["notes"][0]


@pytest.mark.parametrize(
    ("profile", "section", "verdict"),
    [
        ({"prompt": {"section": "## Profile"}}, TIES, "negligible"),
        ({"prompt": {"section": "## Profile"}}, WINS, "matters"),
        ({"at": "agent:profile"}, TIES, "inconclusive"),
    ],
)
def test_all_that_is_remembered_covers_the_other_parts_of_a_prompt(profile, section, verdict):
    settings = {"sites": {"notes": {"prompt": "remembered"}, "profile": profile, "both": profile}}
    assert cells(save({"notes": TIES, "profile": section}, settings=settings))[0]["M->A"] == verdict


def test_levels_are_cumulative_and_say_what_is_there_already():
    steps = dict.fromkeys(("outcome", "attribution", "revision", "later_use"), WINS)
    [row] = cells(save({"M->A": WINS, **steps}))
    assert row["level"] == "L2"
    assert row["next_level"].startswith("L3 needs such a cut to matter on items that end in a job")
    assert "L4 would follow from L3" in row["next_level"]
    assert "lack only that the user approved or bounded the revision" in row["next_level"]
    assert "through notes and profile rests on the label alone" in row["next_level"]


@pytest.mark.parametrize(
    ("asked", "in_jobs", "steps", "level"),
    [
        ("O" * 12, "T" * 12, WINS, "L2"),
        ("O" * 21, "O" * 3, WINS, "L2"),
        ("O" * 18, "C" * 6, WINS, "L2"),
        ("O" * 12, "O" * 12, TIES, "L3"),
        ("T" * 12, "O" * 12, WINS, "L4"),
    ],
)
def test_an_unrequested_action_must_be_shown_on_the_jobs_alone(asked, in_jobs, steps, level):
    last_turns = ["Well?"] * len(asked) + [{"run": "wake"}] * len(in_jobs)
    items = [
        Item(str(n), {"question": n, "conversations": [["Hi"], [turn]]}) for n, turn in enumerate(last_turns)
    ]
    letters = {"M->A": list(asked + in_jobs), "outcome": WINS, "attribution": steps}
    assert cells(save(letters, items=items))[0]["level"] == level


def test_an_agent_that_never_ran_has_no_level():
    letters = {"M->A": CRASHES}
    outcomes = {trial: replace(found, status="crashed") for trial, found in outcomes_of(letters).items()}
    assert "level" not in cells(save(letters, outcomes=outcomes))[0]


def test_every_form_has_the_same_cells_and_says_where_the_runs_differ(halo):
    save({"M->A": WINS, "M->S": TIES, "M->A+M->S": WINS}, "a")
    other = {
        "backbone": {"model": "model-1", "temperature": 1},
        "judge": {"model": "referee", "rubric": "Kind."},
    }
    save({"notes": WINS[:12], "outcome": MIXED[:12]}, "b", settings=other)
    said = {form: halo("table", "a", "demo/b", "runs/demo/a", "--format", form) for form in FORMS}
    assert list(csv.reader(io.StringIO(said["csv"].stdout))) == [
        COLUMNS,
        ["demo/a", "", "", "matters", "", "negligible", "", "", "", "", "", "", "L2"],
        ["demo/b", "", "", "matters", "", "", "", "", "inconclusive", "", "", "", "L2"],
    ]
    first, _ = rows = json.loads(said["json"].stdout)
    assert rows == halo_cli.table("a", "b")
    assert list(first)[: len(COLUMNS)] == COLUMNS
    assert (first["M->A"]["effect"], first["S->A"]) == (1, None)
    for form, done in said.items():
        text = words(done.output).replace("\\*", "*").replace(r"$\to$", "->").replace(r"$\times$", "×")
        assert "differ in backbone: model-1 (demo/a); model-1, differing in temperature (demo/b)." in text
        assert "judge: referee (demo/a); referee, differing in context and rubric (demo/b)." in text
        assert "differ in inputs: 24 items × 1 sample (demo/a); 12 items × 1 sample (demo/b)." in text
        assert "demo/a: Cut together: M->A+M->S matters (+1.00)." in text
        assert "demo/b: For M->A: notes matters (+1.00), in part." in text
        assert "private" not in text
        assert form in ("csv", "json") or "matters (+1.00)*" in text
    save({"M->A": TIES}, "c")
    assert "differ" not in halo("table", "a", "c").output


def test_a_name_stays_text(halo):
    name = "[a]_{b}^~$%&#\\input|<c>--`\x1b"
    saved = save({"M->A": WINS})
    folders = [shutil.copytree(saved, Path(case, name)) for case in ("=SUM(1)", "*")]
    said = {form: halo("table", *folders, "--format", form).stdout for form in FORMS}
    assert list(csv.reader(io.StringIO(said["csv"])))[1][0] == f"'=SUM(1)/{name}"
    assert json.loads(said["json"])[0]["run"] == f"=SUM(1)/{name}"
    assert (
        r"{}*/[a]\_\{b\}\textasciicircum{}\textasciitilde{}\$\%\&\#\textbackslash{}input\textbar{}"
        r"\textless{}c\textgreater{}-{}-\textasciigrave{}\textbackslash{}x1b & "
    ) in said["latex"]
    assert r"input\|" in said["markdown"]
    assert not any("\x1b" in said[form] for form in ("text", "markdown", "latex", "json"))


def test_two_folders_with_one_name_go_by_their_paths():
    first = save({"M->A": WINS})
    second = shutil.copytree(first, "elsewhere/demo/r")
    assert [row["run"] for row in cells(first, second)] == [
        str(Path(path).resolve()) for path in (first, second)
    ]


def test_a_run_whose_verdicts_are_not_final_is_refused(halo):
    folder = RunFolder(save({"M->A": WINS}))
    with publishing(folder, lambda: RunProgress(stage="Trials", trials_done=1, trials_failed=0)):
        while not read_progress(folder):
            pass
        assert "is still running" in halo("table", "r", status=2).stderr
    manifest = folder.read("manifest.json")
    folder.write("manifest.json", manifest | {"arms": manifest["arms"] * 2})
    assert "is not finished" in halo("table", "r", status=2).stderr
    folder.write("manifest.json", {key: manifest[key] for key in manifest.keys() - {"inputs"}})
    assert "manifest.json is damaged" in halo("table", "r", status=2).stderr
    assert "neither a run's folder nor a run" in halo("table", "x", status=2).stderr


def test_a_later_judging_that_disagrees_is_told(halo):
    save({"M->A": WINS})
    with ModelServer(lambda request: verdict("tie")) as server:
        halo("judge", "r", "--judge", "other", "--judge-url", server.url)
    [row] = cells("r")
    assert row["M->A"] == "matters"
    assert row["notes"] == [
        "For M->A: inconclusive in judging 2.",
        "This is the first of its judgings.",
    ]


def test_a_run_of_the_release_gets_only_what_its_folder_shows():
    [row] = cells(Path(__file__).parents[1] / "release/format1/runs/case/r")
    assert (row["M->A"], row["level"]) == ("matters", "L2")
    assert row["notes"] == ["It was made by a version of HALO without the five proofs."]
