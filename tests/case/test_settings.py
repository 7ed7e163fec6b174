import json
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import pytest

from halo_cli.backbone.endpoint import Endpoint
from halo_cli.base.errors import BadInput
from halo_cli.case.load import load_case, load_sites
from halo_cli.case.model import ArmSettings, JudgeSettings, Overrides, Settings, Source

REFERENCE = Path(__file__).parents[2] / "docs" / "case-reference.md"


def test_the_folder_and_its_file_are_the_same_case(load, monkeypatch):
    case = load()
    assert (case.name, case.folder) == ("mine", Path("mine").resolve())
    assert load_case(Path("mine/case.yaml"), Overrides()) == case
    monkeypatch.chdir("mine")
    assert load_case(Path(), Overrides()) == case


def test_where_gives_the_line_or_the_nearest_above(load):
    case = load("judge:\n  rubric: Be fair.\n  context:\n    - question\n")
    assert case.where("judge", "context", 0) == "mine/case.yaml:7"
    assert case.where("judge", "model") == "mine/case.yaml:4"


def test_values_mean_what_was_typed(load):
    settings = load(
        "env: {V: 1.10, ON: true, NO: no, ZIP: 007}\nsource: {commit: 0123e45}\nbackbone: {model: 4.10}\n"
        "clock: 2026-03-01\nformat: '1'\nallow: localhost:5432\nstate:\nbuiltin: off\n"
    ).settings
    assert settings.env == {"V": "1.10", "ON": "true", "NO": "no", "ZIP": "007"}
    assert (settings.source.commit, settings.backbone.model) == ("0123e45", "4.10")
    assert (settings.clock, settings.builtin) == (datetime(2026, 3, 1), False)
    assert (settings.allow, settings.state) == (["localhost:5432"], [])


def test_aliases_and_merges(load):
    settings = load("backbone: &b {model: big, max_tokens: 9}\njudge: {<<: *b, model: small}\n").settings
    assert (settings.judge.model, settings.judge.max_tokens) == ("small", 9)


def test_source_is_relative_to_the_case_and_the_flag_to_the_working_folder(load):
    assert load("source: {commit: abc}\n").settings.source.path == Path("mine/upstream").resolve()
    source = load("source: {commit: abc}\n", source=Path("other")).settings.source
    assert (source.path, source.commit) == (Path("other").resolve(), "abc")


def test_flags_replace_counts(load):
    case = load("seed: 5\n", items=1, samples=2, seed=0)
    assert ([item.id for item in case.items], case.settings.samples, case.settings.seed) == (["a"], 2, 0)
    assert "the case has 2" in load(items=3).warnings[0]


@pytest.mark.parametrize(
    ("more", "line", "message"),
    [
        ("sampels: 3", 4, 'unknown key "sampels". Did you mean "samples"?'),
        ("judge:\n  rubrik: x", 5, 'judge: unknown key "rubrik". Did you mean "rubric"?'),
        ("backbone:\n  modle: x", 5, 'Did you mean "model"?'),
        ("backbone:\n  model: x\n  price: {input: 1, ouput: 2}", 6, 'Did you mean "output"?'),
        ("arms:\n- M->A\n- {cut: notes, feild: x}", 6, 'Did you mean "field"?'),
        ("samples: many", 4, 'samples must be a whole number, but is "many".'),
        ("samples: true", 4, "true is not a number"),
        ("samples: 0", 4, "greater than or equal to 1, but is 0"),
        ("isolation: spwan", 4, 'Did you mean "spawn"?'),
        ("clock: 01/02/2026", 4, "such as 2026-03-01T09:00:00"),
        ("clock: 2026", 4, "not a date"),
        ("env: [A=1]", 4, "env must be a mapping"),
        ("seed: 1\nseed: 2", 5, '"seed" is already on line 4'),
        ("judge:\n\trubric: x", 5, "spaces, not tabs"),
        ("judge:\n  rubric: Note: this", 5, "put quotes around"),
        ("judge:\n  rubric: 'open\n", 7, "starts on line 5"),
        ("seed: !!python/object:os.system x", 4, "tag"),
        ("---\nseed: 1", 5, "a second YAML document"),
        ('source: "a\\0"', 4, "single quotes"),
        ("format: 2\nnovel: 1", 4, "has format 2, and this version of HALO reads format 1"),
        ("judge:\n  context: [questoin]", 5, 'has no field "questoin". Did you mean "question"?'),
        ("judge:\n  reference: answer\n  model: local:m", 5, 'inputs.jsonl has no field "answer"'),
        ("judge:\n  reference: answer\nbackbone: local:m", 5, "or remove `reference`"),
        ("state:\n- input.jsonl", 5, 'Did you mean "inputs.jsonl"?'),
        ("allow: [http://localhost:1]", 4, "host:port, not a URL"),
        ("allow: localhost:0", 4, "0 is not a port"),
        ("allow:\n- a:1\n- '[::1]:543210'", 6, "543210 is not a port"),
        ("backbone: {model: m, url: localhost:8000}", 4, "not a URL such as"),
        ("backbone: {model: m, url: 'http://localhost/v1/chat/completions'}", 4, "give the base URL"),
        ("backbone: {model: local:m, url: 'http://localhost'}", 4, "has no URL"),
    ],
)
def test_a_mistake_is_reported_once_at_its_line(refusal, more, line, message):
    [said] = refusal(more + "\n").splitlines()
    assert said.startswith(f"mine/case.yaml:{line}: ")
    assert message in said


def test_all_mistakes_come_at_once(refusal):
    case = """\
entry: agent.py:run
inputs: inputs.jsonl
sampels: 3
sites:
  notes:
    channel: M->A
    at: agent:recall
    withhold: {replace: item.stand_in}
  control: {channel: M->A, at: agent:recall}
  other:
    at: agent:recall
    chanel: M->A
arms: [note]
"""
    said = refusal(files={"case.yaml": case, "inputs.jsonl": '{"id": 1}\n{"id": "1"}\n'})
    places = {line.split(": ")[0] for line in said.splitlines()}
    assert places == {f"mine/case.yaml:{line}" for line in (1, 3, 8, 9, 12, 13)} | {"mine/inputs.jsonl:2"}


def test_missing_files_name_what_is_there(refusal):
    said = refusal(inputs="input.jsonl")
    assert said.startswith("mine/case.yaml:2: ")
    assert 'Did you mean "inputs.jsonl"?' in said
    with pytest.raises(BadInput, match='Did you mean "mine"'):
        load_case(Path("mien"), Overrides())
    with pytest.raises(BadInput, match=r'has no "case\.yaml"'):
        load_case(Path(), Overrides())


def test_a_field_that_one_item_lacks_names_that_item(refusal):
    said = refusal("judge: {context: question}", files={"inputs.jsonl": '{"question": 1}\n\n{"qestion": 2}'})
    assert said.startswith('mine/inputs.jsonl:3: item "2" has no field "question"')


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_case_as_people_save_it(load, encoding):
    clean = load("judge:\n  rubric: |\n    Café\n    first\n")
    text = Path("mine/case.yaml").read_text("utf-8")
    text = f"```yaml\n{text}```\n".replace("\n", "\r\n").replace("  rubric: ", "\xa0\xa0rubric:\xa0")
    assert load(files={"case.yaml": text.encode(encoding)}).settings == clean.settings


def test_no_value_under_any_key_gives_a_traceback(load):
    values = [
        "",
        "[]",
        "{}",
        "[[1]]",
        "{a: {b: 1}}",
        "-1",
        ".nan",
        "true",
        "''",
        "[null]",
        "{1: 2}",
        "x" * 300,
    ]
    places = [f"{key}: " for key in Settings.model_fields] + [
        "judge:\n  url: ",
        "arms:\n- cut: ",
        "state:\n- ",
    ]
    start = {"entry": "agent:run", "inputs": "inputs.jsonl", "arms": "M->A"}
    loaded = 0
    for place in places:
        others = "".join(f"{key}: {value}\n" for key, value in start.items() if not place.startswith(key))
        for value in values:
            with suppress(BadInput):
                case = load(files={"case.yaml": others + place + value})
                loaded += bool(json.dumps(case.settings.model_dump(mode="json"), allow_nan=False))
    assert 0 < loaded < len(places) * len(values) / 2


def test_sites_come_from_a_case_or_a_file_of_their_own(load):
    assert load().settings.sites == load_sites(Path("mine/case.yaml"))
    Path("sites.yaml").write_text("sites:\n  notes:\n    at: a:b\n    channel: M->X\n")
    with pytest.raises(BadInput, match=r'^sites\.yaml:4: site "notes"'):
        load_sites(Path("sites.yaml"))
    Path("sites.yaml").write_text("notes: {at: a:b}\n")
    with pytest.raises(BadInput, match='no "sites:"'):
        load_sites(Path("sites.yaml"))


def test_the_reference_has_every_key_and_its_example_loads(load):
    text = REFERENCE.read_text("utf-8")
    models = (Settings, Endpoint, JudgeSettings, ArmSettings, Source)
    assert [key for model in models for key in model.model_fields if f"`{key}`" not in text] == []
    case = load(files={"case.yaml": re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1]})
    assert [arm.name for arm in case.arms] == ["M->A"]


def test_the_command_exits_2_without_a_traceback(refusal, halo):
    said = refusal("sampels: 3\narms: [note]\n")
    done = halo("run", "mine", status=2)
    assert (done.stdout, done.stderr.strip()) == ("", said)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("kind: Command", 'no case has the kind "Command". Did you mean "command"? It has: python, command,'),
        ("kind: cals", 'no case has the kind "cals". Did you mean "calls"?'),
        ("kind: [calls]", "no case has the kind a list."),
        ("Kind: command", 'unknown key "Kind". Did you mean "kind"?'),
        ("type: boundary", 'unknown key "type". Did you mean "kind"?'),
    ],
)
def test_a_mistake_in_the_kind_is_the_only_one_reported(refusal, line, message):
    [said] = refusal(f"{line}\nresume: [echo]\n").splitlines()
    assert said.startswith(f"mine/case.yaml:4: {message}")


def test_stating_the_default_kind_changes_nothing(load):
    stated = load("kind: python\n")
    assert (stated.kind, stated.settings.model_dump()) == ("python", load().settings.model_dump())
