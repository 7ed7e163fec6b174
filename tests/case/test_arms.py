from pathlib import Path

import pytest

from halo_cli.base.records import Arm
from halo_cli.case.code import case_files

BARE = "entry: agent:run\ninputs: inputs.jsonl\n"
AGENT = """\
import halo_plugin as hp
from halo_plugin import cross as through, site

@site("revision")
async def rewrite(): ...

def run(item):
    hp.cross("m2s", 1, site="profile")
    numpy.cross("A->M", 1)
    return through("S->A", item)
"""


def names(case):
    return [arm.name for arm in case.arms]


def test_by_default_each_channel_and_step_is_cut_alone(load):
    case = load(files={"agent.py": AGENT})
    assert case.in_code_sites == {"rewrite": "revision", "profile": "M->S", "run": "S->A"}
    assert names(case) == ["S->A", "M->A", "M->S", "outcome", "revision"]


def test_arms_take_their_ascii_names(load):
    case = load("arms: [m2s + M→A, 'notes#2', span:AB12, langgraph.store, profile]", {"agent.py": AGENT})
    assert names(case) == ["M->S+M->A", "notes#2", "span:ab12", "langgraph.store", "profile"]
    assert case.arms[0].cuts == ("M->S", "M->A")


def test_cut_replaces_the_arms_and_is_judged_as_they_are(load):
    arms = "arms: [outcome, {cut: M->A + M->S, name: both, field: plan, rubric: Better plan.}]"
    judged = {"field": "plan", "rubric": "Better plan."}
    assert load(arms, cuts=("m-s+m-a", "notes")).arms == (
        Arm(name="M->S+M->A", cuts=("M->S", "M->A"), **judged),
        Arm(name="notes", cuts=("notes",)),
    )
    assert load(arms, cuts=("both",)).arms == (Arm(name="both", cuts=("M->A", "M->S"), **judged),)


def test_one_cut_may_be_judged_on_two_fields(load):
    assert names(load("arms: [M->A, {cut: M->A, name: plan, field: plan}]")) == ["M->A", "plan"]


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ("note", 'Did you mean "notes"?'),
        ("outcom", 'Did you mean "outcome"?'),
        ("M->X", "Did you mean"),
        ("M->A, M->S", "one by one"),
        ("m2s + m2a", 'repeats the arm "M->A+M->S"'),
        ("control", "part of every run"),
        ("{cut: notes, name: original}", "Choose another"),
        ("{cut: notes, name: M->A+M->S}", "two arms are named"),
    ],
)
def test_a_wrong_arm(refusal, arm, message):
    said = refusal(f"arms:\n- M->A + M->S\n- {arm}\n")
    assert said.startswith("mine/case.yaml:6: ")
    assert message in said


@pytest.mark.parametrize(("cut", "message"), [("M-", "redirect"), ("note", '"notes"'), ("", "empty")])
def test_a_wrong_cut_names_the_flag(refusal, cut, message):
    said = refusal(cuts=(cut,))
    assert said.startswith("--cut: ")
    assert message in said


def test_with_nothing_to_cut_it_says_what_to_add(load, refusal):
    assert "Declare a site under `sites:`" in refusal(files={"case.yaml": BARE})
    assert names(load(files={"case.yaml": BARE}, cuts=("M2A",))) == ["M->A"]


def test_a_name_computed_at_run_time_is_trusted(load):
    agent = "import halo_plugin\ndef run(item): halo_plugin.cross('A->M', 1, site=NAME)"
    assert names(load("arms: [computed]", {"agent.py": agent})) == ["computed"]
    assert "A->M" in names(load(files={"agent.py": agent}))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("'outcom', 1", 'agent.py:3: "outcom" is not a channel or a step. Did you mean "outcome"?'),
        ("'M->A', 1, site='control'", 'agent.py:3: site "control"'),
        ("'M->A', 1, withhold={'remove': 'item.x'}", 'agent.py:3: site "run": mine/inputs.jsonl has no'),
        ("'M->A', 1, site='notes'", 'case.yaml:3: site "notes" is also marked in the code'),
    ],
)
def test_a_wrong_site_in_code(refusal, call, message):
    assert message in refusal(
        files={"agent.py": f"import halo_plugin\ndef run():\n halo_plugin.cross({call})"}
    )


def test_only_the_cases_own_files_count(load):
    foreign = (".venv/a.py", "upstream/a.py", "env/a.py", "lib/.hidden/a.py")
    case = load(files=dict.fromkeys(foreign, AGENT) | {"env/pyvenv.cfg": "", "lib/b.py": "def (", "a.py": ""})
    assert case.in_code_sites == {}
    assert case_files(Path("mine")) == [Path("mine/a.py"), Path("mine/lib/b.py")]


def test_one_function_may_mark_two_channels(load):
    agent = "from halo_plugin import cross\ndef run(item): return cross('S->A', 1), cross('A->M', 2)"
    assert load(files={"agent.py": agent}).in_code_labels == {"S->A", "A->M"}
