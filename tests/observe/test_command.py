"""`halo observe` on an interpreter that has nothing installed: processes, signals and faults."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.environments import environment
from tests.support.observing import (
    all_bytes,
    bare_python,
    clean_environment,
    observe,
    observe_command,
    recorded,
    script,
    wait_for,
)

CROSSES = """
import halo_plugin, sys
print(halo_plugin.cross("M->A", "private words", site="notes"), sys.argv[1:])
"""
SITES = """
sites:
  notes: {channel: M->A, at: "agent:reply", value: args.notes}
  keep: {channel: S->M, at: "agent:Store.keep", value: args.text}
"""
AGENT = """
import sys, typing

@typing.overload
def reply(notes: str): ...
def reply(notes):
    return notes

class Store:
    def keep(self, text): pass

Store().keep("She keeps bees.")
print(reply(["She keeps bees."]), sys.gettrace())
"""


def test_it_needs_no_install_and_keeps_no_text():
    done = observe(bare_python(), script(CROSSES), "--label", "-x", flags=["--label", "morning"])
    assert (done.stdout, done.stderr) == ("private words ['--label', '-x']\n", "")
    [span] = recorded()
    assert (span["agent"], span["halo.session.label"], span["halo.value.size"]) == ("agent", "morning", 13)
    assert b"private" not in all_bytes()
    assert all(path.stat().st_mode & 0o077 == 0 for path in Path("traces").rglob("*"))


def test_a_test_has_generated_ids_and_keeps_its_text():
    agent = """
        import halo_plugin
        for name in ("main", "main", "other"):
            with halo_plugin.session(name):
                halo_plugin.cross("M->A", "words", site="notes")
    """
    for _ in range(2):
        observe(bare_python(), script(agent), flags=["--test"])
    spans = recorded("test")
    ids = spans.column("session.id")
    assert recorded() == []
    assert (ids[0] == ids[1], len(set(ids)), "main" in ids) == (True, 4, False)
    assert spans.column("halo.occurrence") == [1, 2, 1] * 2
    assert set(spans.column("halo.value")) == {"words"}


@pytest.mark.parametrize(
    "start",
    [
        ["agent.py"],
        ["-m", "agent"],
        ["-c", "import agent"],
        ["-c", "import runpy; runpy.run_path('agent.py')"],
    ],
)
@pytest.mark.slow
def test_declared_sites_attach_however_the_file_is_run(start):
    script(AGENT)
    done = observe(bare_python(), *start, flags=["--sites", script(SITES, "sites.yaml")])
    assert (done.stdout, done.stderr) == ("['She keeps bees.'] None\n", "")
    spans = recorded()
    assert spans.labels() == [("keep", "S->M"), ("notes", "M->A")]
    assert spans.linked_from(spans[1]) == spans[:1]


def test_a_mistaken_site_is_a_warning_and_the_rest_work():
    sites = """
        sites:
          notes: {channel: M->A, at: "agent:reply", value: args.notes}
          parameter: {channel: M->A, at: "agent:reply", value: args.note}
          function: {channel: M->A, at: "agent:replay"}
          module: {channel: M->A, at: "agnet:reply"}
          path: {channel: M->A, at: "agent:reply", value: return.text}
    """
    done = observe(bare_python(), script(AGENT), flags=["--sites", script(sites, "sites.yaml")])
    assert done.stdout == "['She keeps bees.'] None\n"
    assert len(done.stderr.splitlines()) == 4
    for words in ('no parameter "note"', 'has no "replay"', "never loaded agnet:reply", "at return.text"):
        assert words in done.stderr
    assert recorded().labels() == [("notes", "M->A")]


def test_declared_steps_show_a_chain_across_processes(halo):
    agent = """
        import pathlib, sys
        RULE = pathlib.Path("rule.txt")
        def act(prompt): return "Dear Bob, it is done."
        def feedback(): return "Too formal for him."
        def revise(rule): RULE.write_text(rule)
        act("You write letters.\\n" + (RULE.read_text() if RULE.exists() else "Be plain."))
        if sys.argv[1:]:
            feedback()
            revise("Sign off with Cheers.")
    """
    sites = """
        sites:
          draft: {step: record, at: "agent:act"}
          feedback: {step: outcome, at: "agent:feedback"}
          rule: {step: revision, at: "agent:revise"}
          prompt: {step: later_use, at: "agent:act", value: args.prompt}
    """
    flags = ["--sites", script(sites, "sites.yaml")]
    observe(bare_python(), script(agent), "learn", flags=flags)
    observe(bare_python(), "agent.py", flags=flags)
    spans = recorded()
    links = [(span["name"], *spans.linked_from(span).column("name")) for span in spans if span["links"]]
    assert links == [("feedback", "draft"), ("rule", "feedback"), ("prompt", "rule")]
    assert spans.named("prompt")[0]["links"] == []
    [report] = json.loads(halo("report", "--format", "json").stdout)["agents"]
    assert [span["guessed"] for span in report["chain"]["spans"]] == [False, True, True, False]


@pytest.mark.slow
def test_every_kind_of_child_is_followed():
    agent = """
        import multiprocessing, os, subprocess, sys
        from concurrent.futures import ProcessPoolExecutor
        import halo_plugin

        def work(name):
            halo_plugin.cross("M->A", "words", site=name)

        if __name__ == "__main__" and sys.argv[1:]:
            work(sys.argv[1])
        elif __name__ == "__main__":
            work("parent")
            for method in ("fork", "spawn", "forkserver"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    pool.map(work, [method])
            with ProcessPoolExecutor(1) as pool:
                pool.submit(work, "executor").result()
            subprocess.run(f"cd .. && {sys.executable} {os.path.abspath(__file__)} shell", shell=True)
            work("last")
            os.execv(sys.executable, [sys.executable, __file__, "exec"])
    """
    assert observe(bare_python(), script(agent)).stderr == ""
    spans = recorded()
    assert spans.column("name") == [
        "parent",
        "fork",
        "spawn",
        "forkserver",
        "executor",
        "shell",
        "last",
        "exec",
    ]
    assert len(set(spans.column("span_id"))) == 8
    assert len(set(spans.column("session.id"))) == 1
    assert set(spans.column("agent")) == {"agent"}


def test_the_agents_own_sitecustomize_and_path_stay():
    script("import builtins; builtins.greeting = 'mine'", "own/sitecustomize.py")
    agent = script(CROSSES + "import sitecustomize; print(greeting, sitecustomize.__file__, sys.path[1])")
    done = observe(bare_python(), agent, env={"PYTHONPATH": "own"})
    own = Path("own").absolute()
    assert done.stdout.splitlines()[1] == f"mine {own / 'sitecustomize.py'} {own}"
    assert len(recorded()) == 1


@pytest.mark.parametrize("start", ["{} app/agent.py", "cd app && {} -m agent"])
def test_the_agents_modules_win_over_those_that_halo_loaded(start):
    folder = Path("app")
    script("MINE = 'mine'", folder / "calendar.py")
    script("MINE = 'too'", folder / "email" / "__init__.py")
    script(CROSSES + "import calendar, email; print(calendar.MINE, email.MINE)", folder / "agent.py")
    assert observe("sh", "-c", start.format(bare_python())).stdout.endswith("mine too\n")
    assert len(recorded()) == 1


def test_an_old_python_runs_unobserved_with_one_warning():
    done = observe(environment("bare", python="3.8"), "-c", "print('fine')")
    assert done.stdout == "fine\n"
    [warning] = done.stderr.splitlines()
    assert "runs unobserved" in warning
    assert "3.10" in warning


def test_the_exit_status_and_standard_input_are_the_commands():
    done = observe("sh", "-c", "cat; yes | head -1; exit 7", input="typed\n", status=7)
    assert (done.stdout, done.stderr) == ("typed\ny\n", "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_reaches_the_command_and_spans_are_on_disk_before_it(number):
    agent = script(
        CROSSES + "import signal, time; signal.signal(2, signal.default_int_handler); time.sleep(120)"
    )
    words = observe_command(bare_python(), "-u", agent)
    with subprocess.Popen(words, env=clean_environment(), stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(recorded)
            process.send_signal(number)
            assert process.wait(60) == -number
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--", "no-such-command"], "there is no such command"),
        (["agent.py"], "halo observe -- python agent.py"),
        (["--", "python", "-I", "agent.py"], "Leave that option out"),
        (["--sites", "none.yaml", "--", "true"], "none.yaml"),
        (["--sites", "bad.yaml", "--", "true"], 'bad.yaml:2: site "a"'),
        ([], "COMMAND"),
    ],
)
def test_bad_input(halo, words, message):
    script("sites:\n  a: {channel: M->X, at: 'a:b'}", "bad.yaml")
    done = halo("observe", *words, status=2)
    assert message in done.stderr
    assert "Traceback" not in done.stderr


FILLS = """
import halo_plugin, resource, signal, sys, warnings
warnings.simplefilter("error")
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
halo_plugin.cross("M->A", "words", site="before")
flush = sys.modules["halo_plugin.observing.start"]._running._delivery.flush
flush()
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
for _ in range(3):
    print(halo_plugin.cross("M->A", "words", site="lost"))
    flush()
if sys.argv[1:]:
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    halo_plugin.cross("M->A", "words", site="after")
"""


def test_a_full_disk_is_one_warning_and_a_count_in_the_store():
    done = observe(bare_python(), script(FILLS), "recovers")
    assert done.stdout == "words\n" * 3
    [warning] = done.stderr.splitlines()
    assert "are being dropped" in warning
    assert [(span["name"], span.get("halo.dropped")) for span in recorded()] == [
        ("before", None),
        ("after", 3),
    ]


def test_a_disk_that_stays_full_gets_its_count_at_the_end():
    assert observe(bare_python(), script(FILLS)).stderr.splitlines()[1].endswith("traces: 3.")


def test_a_store_that_cannot_be_made_does_not_stop_the_agent():
    done = observe(bare_python(), script(CROSSES), flags=["--traces", "agent.py/traces"])
    assert done.stdout == "private words []\n"
    assert "are being dropped" in done.stderr


def test_halo_itself_is_not_observed():
    probe = "import halo_cli.commands.main, halo_plugin; halo_plugin.cross('M->A', 'words')"
    observe(sys.executable, "-c", probe)
    assert recorded() == []


@pytest.mark.slow
def test_opentelemetry_instrument_loads_it_beside_the_applications_provider():
    agent = """
        import halo_plugin
        from opentelemetry import trace
        with trace.get_tracer("app").start_as_current_span("own"):
            halo_plugin.cross("M->A", "words", site="notes")
    """
    exporters = {f"OTEL_{kind}_EXPORTER": "none" for kind in ("METRICS", "LOGS", "TRACES")}
    words = [
        os.path.join(os.path.dirname(sys.executable), "opentelemetry-instrument"),
        sys.executable,
        script(agent),
    ]
    subprocess.run(words, env=clean_environment(OTEL_SERVICE_NAME="mine", **exporters), check=True)
    assert [(span["agent"], span["name"]) for span in recorded()] == [("mine", "notes")]
    observe(*words, flags=["--test"], env=exporters)
    assert (len(recorded()), len(recorded("test"))) == (1, 1)
