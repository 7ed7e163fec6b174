"""For the calibration: record a LangGraph agent in use, and make a case of its turns."""

import subprocess
import sys

from halo_cli.subjects.replay.new_case import chosen_turns, new_case
from tests.support.observing import clean_environment, observe_command

AGENT = """
import sys
from typing import TypedDict
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore

store, model = InMemoryStore(), ChatOpenAI(model="scripted")

class State(TypedDict, total=False):
    question: str
    reply: str

def read(kind, question):
    [note] = store.get((kind,), question).value.values()
    return note

@tool
def look(question: str) -> str:
    "Find the note."
    return read("good", question)

@tool
def reverse(question: str) -> str:
    "Find the note, and reword it."
    return read("good", question)[::-1]

def answer(state):
    question = state["question"]
    return {"reply": model.invoke(f"[{question}] " + " ".join(NOTES)).content}

graph = StateGraph(State).add_node(answer).add_edge(START, "answer").compile(store=store)
for question in sys.argv[1:]:
    store.put(("good",), question, {"text": f"The good note on {question}."})
    store.put(("idle",), question, {"text": f"The idle note on {question}."})
    store.put(("blanked",), question, {"password": f"The good note on {question}."})
    graph.invoke({"question": question}, {"configurable": {"thread_id": question}})
"""


def recorded_case(server, notes, questions, folder):
    """Return the folder of a case whose items are the recorded turns, and whose one arm is M->A."""
    (home := folder / "home").mkdir()
    (home / "agent.py").write_text(AGENT.replace("NOTES", notes))
    flags = ("--content", "--label", "home", "--traces", folder / "traces")
    command = observe_command(sys.executable, "agent.py", *questions, flags=flags)
    subprocess.run(command, cwd=home, env=clean_environment(server), capture_output=True, check=True)
    turns = chosen_turns(folder / "traces", "home", None, say=print)
    case = new_case(folder / "case", turns, words=(), entry=None, sites=None)
    case.settings["backbone"] = {"model": "scripted", "url": server.url}
    case.write(folder / "case")
    return folder / "case"
