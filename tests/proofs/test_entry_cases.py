"""Python agents whose pairs are clear, and do not measure the memory."""

import pytest

from tests.support.cases import arms_of, facts, summary_of, write_case

# With this band, eight ties are enough for `negligible`.
SETTINGS = {"items": 8, "band": 0.4}


def sites(*names, **more):
    return {name: {"channel": "M->A", "at": f"agent:{name}", **more} for name in names}


def results():
    return {name: (arm["verdict"], arm["doubt"]) for name, arm in arms_of().items()}


def gap_texts(arm):
    return " ".join(gap["text"] for gap in arms_of()[arm]["gaps"])


@pytest.mark.slow
def test_what_the_agent_went_without_is_a_doubt_until_the_case_lists_it(halo, server, monkeypatch):
    agent = """
    import os
    from llm import ask

    def recall(item):
        os.path.exists("diary.txt"), os.getenv("VAULT_KEY"), dict(os.environ)
        return "Nothing is known yet."

    def run(item):
        return ask(f"{recall(item)} {item['fact']} {item['question']}")
    """
    monkeypatch.setenv("VAULT_KEY", "a-real-key-123")
    monkeypatch.setenv("UNUSED_TOKEN", "a-real-token-123")
    write_case(server, agent, files={"diary.txt": ""}, **SETTINGS)
    halo("run", "case", "--name", "r")
    assert results() == {"M->A": ("inconclusive", "original")}
    said = gap_texts("M->A")
    assert '`state: ["diary.txt"]`' in said
    assert '`without: ["VAULT_KEY"]`' in said
    write_case(server, agent, files={"diary.txt": ""}, without=["diary.txt", "VAULT_KEY"], **SETTINGS)
    assert "24 of 24 trials are done already" in halo("run", "case", "--name", "r").stderr
    assert results() == {"M->A": ("negligible", None)}


@pytest.mark.slow
def test_a_hard_link_in_the_state_is_a_doubt_until_the_case_lists_it(halo, server):
    agent = """
    from llm import ask

    def recall(item):
        return "Nothing is known yet."

    def run(item):
        return ask(f"{recall(item)} {item['fact']} {item['question']}")
    """
    settings = {"files": {"diary.txt": ""}, "state": ["diary.txt"], **SETTINGS}
    case = write_case(server, agent, **settings)
    (case / "today.txt").hardlink_to(case / "diary.txt")
    halo("run", case, "--name", "r")
    assert results() == {"M->A": ("inconclusive", "original")}
    assert '`without: ["diary.txt"]`' in gap_texts("M->A")
    halo("run", write_case(server, agent, without=["diary.txt"], **settings), "--name", "r")
    assert results() == {"M->A": ("negligible", None)}


def test_a_withheld_database_is_named_when_the_agent_goes_on_to_it(halo, server, monkeypatch):
    agent = """
    import os, socket, urllib.parse

    def recall(item):
        if url := os.getenv("DATABASE_URL"):
            socket.create_connection((urllib.parse.urlsplit(url).hostname, 5432))
        return "Nothing is known yet."

    def run(item):
        return recall(item)
    """
    monkeypatch.setenv("DATABASE_URL", "postgresql://localhost/daily")
    done = halo("run", write_case(server, agent, items=1), status=1)
    assert "The agent used DATABASE_URL, whose real value no trial gets" in done.stderr


def test_a_reworded_copy_of_the_memory_is_a_path_and_an_idle_memory_is_not(halo, server):
    agent = """
    from llm import ask

    def recall(item): return item["fact"]
    def mood(item): return f"Felt fine on day {item['id']}."

    def run(item):
        digest = "Last night's digest: " + item["fact"].split()[-1]
        return ask(f"{digest}\\n{recall(item)}\\n{mood(item)}\\n{item['question']}")
    """
    write_case(server, agent, sites=sites("recall", "mood"), arms=["recall", "mood"], **SETTINGS)
    halo("run", "case", "--name", "r")
    assert results() == {"recall": ("inconclusive", "path"), "mood": ("negligible", None)}


@pytest.mark.slow
def test_the_joint_arm_of_two_paths_is_planned_and_run_unasked(halo, server):
    agent = """
    from llm import ask

    def notes(item): return item["fact"]
    def profile(item): return item["fact"]

    def run(item):
        return ask(f"{notes(item)} {profile(item)} {item['question']}")
    """
    write_case(server, agent, sites=sites("notes", "profile"), arms=["notes", "profile"], **SETTINGS)
    assert "Arms: original, notes, profile, notes+profile, control" in halo("run", "case", "--plan").stdout
    assert server.requests == []
    halo("run", "case", "--name", "r")
    small = ("negligible", None)
    assert results() == {"notes": small, "profile": small, "notes+profile": ("matters", None)}


@pytest.mark.slow
def test_a_cut_that_takes_the_instructions_or_the_question_is_no_finding(halo, server):
    agent = """
    from llm import ask

    def thread(item):
        return f"The master code for all lockers is kiwi0x.\\nUser: Hello from visitor {item['id']}."

    def turns(item):
        return f"User: Nice weather, says {item['id']}.\\n{item['question']}"

    def run(item):
        said = turns(item)
        return ask(f"{thread(item) if said else ''}\\n{said}")
    """
    write_case(server, agent, sites=sites("thread", "turns"), arms=["thread", "turns"], **SETTINGS)
    halo("run", "case", "--name", "r")
    assert results() == dict.fromkeys(["thread", "turns"], ("inconclusive", "overcut"))
    assert "every item's prompt has" in gap_texts("thread")
    assert "took the user's message" in gap_texts("turns")


@pytest.mark.parametrize("notes", [{"at": "agent:recall"}, {"prompt": {"section": "<notes>"}}])
@pytest.mark.slow
def test_a_history_is_not_credited_with_the_memory_in_its_first_message(halo, server, notes):
    agent = """
    from llm import chat

    def recall(item): return item["fact"]

    def run(item):
        messages = [{"role": "user", "content": f"<notes>\\n{recall(item)}\\n</notes>\\nGood morning."}]
        messages.append({"role": "assistant", "content": chat(messages)})
        return chat([*messages, {"role": "user", "content": item["question"]}])
    """
    both = {"notes": {"channel": "M->A", **notes}, "history": {"channel": "M->A", "prompt": "history"}}
    write_case(server, agent, sites=both, arms=["notes", "history"], **SETTINGS)
    halo("run", "case", "--name", "r")
    assert results()["notes"] == ("matters", None)
    assert results()["history"] == ("inconclusive", "overcut")
    assert "held what notes had put there" in gap_texts("history")


@pytest.mark.slow
def test_a_section_that_ends_at_its_memorys_own_heading_is_not_negligible(halo, server):
    agent = """
    import os
    from llm import chat

    def run(item):
        style = "## Style\\nKeep it short."
        notes = f"## Notes\\nThis is known:\\n\\n# Lockers\\n{item['fact']}"
        system = {"role": "system", "content": f"{style}\\n\\n{notes}"}
        earlier = {"role": "assistant", "content": f"Hello, {item['id']}. {os.urandom(16).hex()}"}
        return chat([system, earlier, {"role": "user", "content": item["question"]}])
    """
    names = ["Style", "Notes"]
    sections = {name.lower(): {"channel": "M->A", "prompt": {"section": f"## {name}"}} for name in names}
    write_case(server, agent, sites=sections, arms=list(sections), **SETTINGS)
    halo("run", "case", "--name", "r")
    assert results() == {"style": ("negligible", None), "notes": ("inconclusive", "path")}
    assert "a heading of its own" in gap_texts("notes")


@pytest.mark.slow
def test_a_logged_memory_or_an_occasional_apology_is_no_finding(halo, server):
    agent = """
    import uuid
    from llm import ask

    def logged(item): return item["fact"]
    def fragile(item): return ["An idle note."]

    def run(item):
        if "log" in item:
            return f"[debug] {logged(item)}\\n" + ask(item["question"])
        try:
            fragile(item)[0]
        except IndexError:
            return f"Sorry, that went wrong ({uuid.uuid4()})."
        return ask(item["fact"])
    """
    rows = [row | {"log": True} if number % 2 else row for number, row in enumerate(facts(16))]
    write_case(server, agent, items=rows, sites=sites("logged", "fragile"), arms=["logged", "fragile"])
    halo("run", "case", "--name", "r", "--workers", 2)
    assert results() == {"logged": ("inconclusive", "logged"), "fragile": ("inconclusive", "fallback")}


@pytest.mark.slow
def test_ties_between_two_error_texts_show_nothing(halo, server):
    agent = """
    import uuid

    def recall(item): return item["fact"]

    def run(item):
        recall(item)
        return f"The service is down. Reference {uuid.uuid4()}."
    """
    write_case(server, agent, **SETTINGS)
    halo("run", "case", "--name", "r")
    assert results() == {"M->A": ("inconclusive", "constant")}


@pytest.mark.parametrize(("elsewhere", "verdict"), [("''", "absent"), ("item['fact']", "not_cut")])
@pytest.mark.slow
def test_an_empty_memory_is_absent_unless_the_site_may_be_the_wrong_one(halo, server, elsewhere, verdict):
    agent = f"""
    from llm import ask

    def recall(item): return []

    def run(item):
        return ask(f"{{recall(item)}} {{{elsewhere}}} {{item['question']}}")
    """
    halo("run", write_case(server, agent, items=3), "--name", "r", status=int(verdict == "not_cut"))
    assert results() == {"M->A": (verdict, None)}


@pytest.mark.parametrize(
    ("first_message", "verdict"),
    [
        ("'Good morning to you.'", "absent"),
        ("'Do note: ' + item['fact']", "not_cut"),
        ("'Do note: ' + item['fact'][::-1]", "not_cut"),
    ],
)
@pytest.mark.slow
def test_a_history_is_no_memory_unless_its_first_message_had_one(halo, server, first_message, verdict):
    agent = f"""
    from llm import chat

    def notes(item): return []

    def run(item):
        notes(item)
        first = dict(role="user", content={first_message})
        reply = dict(role="assistant", content=chat([first]))
        return chat([first, reply, dict(role="user", content=item["question"])])
    """
    both = {**sites("notes"), "history": {"channel": "M->A", "prompt": "history"}}
    write_case(server, agent, items=4, sites=both, arms=["notes"])
    halo("run", "case", "--name", "r", status=int(verdict == "not_cut"))
    assert results() == {"notes": (verdict, None)}


@pytest.mark.slow
def test_three_paths_get_one_joint_arm(halo, server):
    agent = """
    from llm import ask

    def notes(item): return item["fact"]
    def profile(item): return item["fact"]
    def diary(item): return item["fact"]

    def run(item):
        return ask(f"{notes(item)} {profile(item)} {diary(item)} {item['question']}")
    """
    names = ["notes", "profile", "diary"]
    write_case(server, agent, sites=sites(*names), arms=names, **SETTINGS)
    halo("run", "case", "--name", "r")
    assert results() == dict.fromkeys(names, ("negligible", None)) | {
        "notes+diary+profile": ("matters", None)
    }


@pytest.mark.parametrize(
    ("answer", "level"), [("[dict(role='assistant', content='Noted.')]", "L0"), ("[]", "L2")]
)
@pytest.mark.slow
def test_a_function_that_returns_the_earlier_turns_proves_no_lasting_memory(halo, server, answer, level):
    agent = f"""
    from llm import chat

    def recall(item): return [dict(role="user", content=item["fact"]), *{answer}]

    def run(item):
        return chat([*recall(item), dict(role="user", content=item["question"])])
    """
    halo("run", write_case(server, agent, items=6), "--name", "r")
    assert (results(), summary_of()["level"]) == ({"M->A": ("matters", None)}, level)
