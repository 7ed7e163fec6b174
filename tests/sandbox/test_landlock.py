"""Without user namespaces, trials run under Landlock, and real files and servers stay as they are."""

import json
import os
import select
import socket
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from halo_cli.sandbox.servers import name_in_query
from tests.edge.test_from_command import APIARY, counting_notes
from tests.sandbox.test_trials import contents, originals, shell_case, write
from tests.support.cases import CLIENT, arms_of, outcomes_of, write_case
from tests.support.model_server import ModelServer
from tests.support.shipped_cases import fingerprint, with_judge
from tests.support.verdicts import would_matter


def protection():
    return json.loads(Path("runs/case/r/manifest.json").read_text())["protection"]


@pytest.mark.slow
def test_a_node_agent_goes_from_its_command_to_pairs_that_the_original_wins(user, monkeypatch):
    user.refused = "namespaces"
    write(user.home / ".apiary/notes.json", '["My real hive stands by the old pear tree."]')
    before = fingerprint(user.home)
    with ModelServer(with_judge(counting_notes, lambda output: "3 notes" in output)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        said = user.halo("case", "init", "case", "--from-command", "--", *APIARY)
        user.halo("run", "case", "--name", "r", "--items", 2, "--cut", "recalled", "--cut", "S->M")
    assert ".apiary/notes.json" in said
    assert protection() == "landlock"
    assert [would_matter(arms_of()[name]) for name in ("recalled", "S->M")] == [True, True]
    assert "pear tree" in str(server.requests)
    assert fingerprint(user.home) == before


@pytest.mark.slow
def test_a_shell_that_keeps_a_new_folder_beside_itself_is_explored(halo, home, landlock):
    write(Path("llm.py"), "import sys\nfrom llm_client import ask\nprint(ask(sys.stdin.read()))")
    write(Path("llm_client.py"), CLIENT)
    script = f"""mkdir -p data/notes && cd data/notes || exit 1
        (cat all.txt; echo "# Now"; echo "$2") | {sys.executable} -S ../../llm.py
        echo "$2" >> all.txt"""
    write(Path("agent.sh"), script)
    command = ["sh", "agent.sh", "{conversation}", "{message}"]
    said = halo("case", "init", "case", "--from-command", "--", *command).output
    # Its notes bring earlier turns back, but it keeps no history beside them.
    assert "the arms recalled, S->M" in said
    assert not Path("data").exists()


@pytest.mark.slow
def test_duckdb_gets_its_copy_by_any_path_and_changes_no_other_database(halo, home, server, landlock):
    for name in ("notes.duckdb", "other.duckdb"):
        with duckdb.connect(home / name) as db:
            db.execute("CREATE TABLE notes AS SELECT 'real' AS text")
    before = fingerprint(home)
    agent = """
    import os, duckdb
    def recall(item): return item["paths"]
    def run(item):
        recall(item)
        for path in item["paths"]:
            with duckdb.connect(os.path.expandvars(path)) as db:
                db.execute("INSERT INTO notes VALUES ('new')")
                [count] = db.execute("SELECT count(*) FROM notes").fetchone()
        return str(count)
    """
    paths = [["$HOME/notes.duckdb", f"{home}/notes.duckdb", "$NOTES"], ["$HOME/other.duckdb"]]
    rows = [{"paths": group, "question": "q"} for group in paths]
    case = write_case(
        server, agent, items=rows, state=["~/notes.duckdb"], env={"NOTES": f"{home}/notes.duckdb"}
    )
    halo("run", case, "--name", "r", "--workers", 2, status=1)
    assert originals() == ["4", None]
    assert "state: [~/other.duckdb]" in originals("error")[1]
    assert fingerprint(home) == before


@pytest.mark.slow
def test_a_shell_reads_the_real_home_and_writes_only_copies(halo, home, server, landlock, tmp_path):
    for name in (".bot/notes", ".bot/secret", ".config/bot/settings", "docs/a/guide"):
        write(home / name, name)
    write(home / "bin/tool", "#!/bin/sh\necho tool")
    (home / "bin/tool").chmod(0o755)
    before = contents(home)
    scripts = {
        "cat ~/.config/bot/settings; ~/bin/tool": ".config/bot/settingstool",
        "cd; grep -rl guide .": "./docs/a/guide",
        f"echo + >> {home}/.bot/notes; cat ~/.bot/notes": ".bot/notes+",
        f"cd {home}/.bot; echo new > t; mv t notes; ls; cat ~/.bot/notes": "notes\nnew",
        f"test -e {home}/.bot/secret || echo hidden": "hidden",
        "cd ~/.config; mkdir -p new/a; mkdir -p new/a; cd new; ls; ls ..": "a\nbot\nnew",
        f"echo new > {tmp_path}/new; cp -p {tmp_path}/new {tmp_path}/n2; cat {tmp_path}/n?": "new",
        f"{sys.executable} -S -c 'import multiprocessing as m; m.Lock(); print(1)' 2> /dev/stderr": "1",
        "cd ~/.bot; node -e 'net.createServer(c => c.end(`own`)).listen(`s`, () => "
        "net.connect(`s`).on(`data`, d => process.exit(console.log(`${d}`))))'": "own",
    }
    halo("run", shell_case(server, *scripts, state=["~/.bot"], hide=["~/.bot/secret"]), "--name", "r")
    assert originals() == list(scripts.values())
    assert contents(home) == before
    assert not (tmp_path / "new").exists()


def test_what_landlock_itself_lets_through_is_refused(halo, home, server, landlock):
    write(home / "real", "real")
    status = os.stat(home / "real")
    code = "import os, socket as s; "
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as daily,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as abstract,
        socket.create_server(("127.0.0.1", 0)) as allowed,
        socket.create_server(("127.0.0.2", allowed.getsockname()[1])) as same_port,
    ):
        udp.bind(("127.0.0.1", 0))
        abstract.bind(f"\0{home}"[:100])
        abstract.listen()
        attempts = [
            f"os.fchmod(os.open('{home}/real', os.O_RDONLY), 0)",
            f"os.utime('{home}/real', (0, 0))",
            f"os.truncate('{home}/real', 0)",
            f"os.kill({daily.pid}, 9)",
            f"s.socket(type=s.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            f"s.socket(s.AF_UNIX).connect({abstract.getsockname()})",
            f"s.create_connection({same_port.getsockname()})",
        ]
        scripts = [f'{sys.executable} -S -c "{code}{attempt}" || echo refused' for attempt in attempts]
        port = allowed.getsockname()[1]
        halo(
            "run", shell_case(server, "true", *scripts, allow=[f"localhost:{port}"]), "--name", "r", status=1
        )
        assert daily.poll() is None
        for listener in (udp, abstract, same_port):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.recv(1) if listener is udp else listener.accept()
    assert originals()[4:] == ["refused"] * 4
    assert originals("refused")[-2:] == [[f"@{home}"[:100]], [f"127.0.0.2:{port}"]]
    assert os.stat(home / "real").st_ctime_ns == status.st_ctime_ns


@pytest.mark.slow
def test_workers_start_their_own_server_on_the_port_of_the_daily_one(halo, server, each_sandbox):
    backend = "http.createServer((_, out) => out.end(process.env.TMPDIR)).listen(+process.env.PORT)"
    agent = f"""
    import os, socket, subprocess, time, urllib.request
    def recall(item): return item["fact"]
    def run(item):
        recall(item)
        address = "127.0.0.1", int(os.environ["PORT"])
        if socket.socket().connect_ex(address):
            subprocess.Popen(["node", "-e", {backend!r}], start_new_session=True)
        while socket.socket().connect_ex(address):
            time.sleep(0.02)
        answer = urllib.request.urlopen("http://%s:%d/v1/chat/completions" % address, b"{{}}").read()
        return str(answer.decode() == os.environ["TMPDIR"])
    """
    with ModelServer() as daily:
        case = write_case(server, agent, items=2, env={"HOST": "127.0.0.1", "PORT": str(daily.port)})
        halo("run", case, "--name", "r", "--workers", 2)
    assert [(outcome["output"], outcome["refused"]) for outcome in outcomes_of()] == [("True", [])] * 6
    assert not daily.requests


def test_every_port_of_one_host_opens_no_other_host(halo, server):
    with socket.create_server(("127.0.0.2", 0)) as allowed, ModelServer() as daily:
        addresses = [allowed.getsockname(), ("127.0.0.1", daily.port)]
        scripts = [f"exec 3<> /dev/tcp/{host}/{port} && echo connected" for host, port in addresses]
        halo("run", shell_case(server, *scripts, allow=["127.0.0.2:*"]), "--name", "r", status=1)
    assert originals() == ["connected", None]
    assert protection() == "landlock"


def test_allowed_paths_are_real_even_if_they_are_new(halo, home, server, landlock):
    (home / "shared").mkdir()
    script = "echo x >> ~/shared/log; mkdir -p ~/.cache/new; echo y >> ~/.cache/new/log; echo z >> ~/log"
    halo("run", shell_case(server, script, allow=["~/shared", "~/.cache/new", "~/log"]), "--name", "r")
    written = [(home / name).read_text() for name in ("shared/log", ".cache/new/log", "log")]
    assert written == ["x\n" * 3, "y\n" * 3, "z\n" * 3]


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can be a name server.")
@pytest.mark.slow
def test_a_name_is_looked_up_only_if_it_is_allowed(halo, server, landlock):
    with socket.socket(type=socket.SOCK_DGRAM) as name_server:
        name_server.bind(("127.0.53.21", 53))
        lookup = "r = new dns.Resolver({timeout: 100, tries: 1}); r.setServers([`127.0.53.21`]); r.resolve4"
        scripts = [f"node -e '{lookup}(`{name}.test`, () => 0)'" for name in ("other", "allowed")]
        halo("run", shell_case(server, *scripts, allow=["allowed.test:80"]), "--name", "r")
        asked = []
        while select.select([name_server], [], [], 0)[0]:
            asked.append(name_in_query(name_server.recv(512)))
    assert set(asked) == {"allowed.test"}
    assert originals("refused") == [["other.test"], []]
