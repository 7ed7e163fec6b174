"""HALO works as users install it, away from the checkout."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.cases import arms_of, outputs_in, verdict
from tests.support.environments import environment
from tests.support.model_server import ModelServer, prompt_of

ROOT = Path(__file__).parents[2]


def call(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_of_the_project():
    """What a commit would hold, so that a file which git ignores is missed here too."""
    listed = call("git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        Path("project", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, Path("project", name))
    return Path("project").absolute()


def wheel():
    call(find_uv_bin(), "build", "--wheel", "--out-dir", "dist", copy_of_the_project())
    return next(Path("dist").absolute().glob("*.whl")).as_uri()


def git_url():
    project = copy_of_the_project()
    git = ["git", "-C", project, "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "one"]):
        call(*git, *step)
    return f"git+{project.as_uri()}"


def install(requirement):
    constraints = ROOT / "constraints.txt"
    call(find_uv_bin(), "pip", "install", "--python", "env", "--constraint", constraints, requirement)


def megabytes_in(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def echoing(request):
    """As backbone it repeats its prompt; as judge it prefers the output that had more to repeat."""
    outputs = outputs_in(prompt_of(request))
    notes = [output.rpartition("\n")[0] for output in outputs]
    return verdict("A" if len(notes[0]) > len(notes[1]) else "B") if outputs else prompt_of(request)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "python"), [(wheel, "3.13"), pytest.param(git_url, "3.11", marks=pytest.mark.stack)]
)
def test_a_small_base_install_gives_a_verdict_and_its_extra_runs_the_demo(source, python):
    call(find_uv_bin(), "venv", "--python", environment("bare", python=python), "env")
    url = source()
    install(f"halo-harness @ {url}")
    assert megabytes_in(Path("env", "Lib" if os.name == "nt" else "lib")) <= 220
    Path("project").rename("moved")
    halo = Path("env", "Scripts" if os.name == "nt" else "bin", "halo")

    call(halo, "case", "init", "mine")
    with ModelServer(echoing) as server:
        backbone = ["--backbone", "any", "--backbone-url", server.url]
        call(halo, "run", "mine", "--name", "r", "--samples", 1, *backbone)
    assert arms_of("r", "mine")["M->A"]["verdict"] == "matters"
    assert Path("runs/mine/r/report.html").stat().st_size

    Path("moved").rename("project")
    install(f"halo-harness[quickstart] @ {url}")
    shutil.rmtree("project")
    call(halo, "case", "init", "demo", "--quickstart")
    call(halo, "run", "demo", "--name", "r", "--items", 1, "--cut", "M2A+M2S")
    [arm] = arms_of("r", "demo").values()
    assert (arm["crossings_cut"], arm["pairs"]["failed"]) == (2, 0)


def test_a_clone_has_the_two_data_folders_and_git_ignores_what_is_written_there():
    assert call("git", "-C", ROOT, "ls-files", "runs", "traces").split() == [
        "runs/README.md",
        "traces/README.md",
    ]
    written = ["runs/case/r/summary.json", "runs/.cache/format.json", "traces/daily/format", "traces/key"]
    assert call("git", "-C", ROOT, "check-ignore", *written).split() == written
