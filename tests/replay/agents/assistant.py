"""An assistant with a SQLite store and threads, and a tool that appends to a file."""

import logging
import sqlite3
from pathlib import Path

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.store.sqlite import SqliteStore

logging.basicConfig(filename="assistant.log")
logging.warning("started")
PERSONA = Path("persona.txt").read_text()


@tool
def write_diary(line: str) -> str:
    """Append a line to the diary."""
    with open(Path(__file__).with_name("diary.txt"), "a") as diary:
        diary.write(line + "\n")
    return "The diary has a new line."


model = ChatOpenAI(model="scripted").bind_tools([write_diary])


def reply(state, *, store):
    question = next(message.content for message in reversed(state["messages"]) if message.type == "human")
    locker = store.get(("lockers",), "".join(filter(str.isdigit, question)))
    store.put(("asked",), "last", {"text": question})
    return {"messages": [model.invoke([("system", system_prompt(locker)), *state["messages"]])]}


def connect(path):
    connection = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
    connection.execute("PRAGMA journal_mode=WAL")
    return connection


store = SqliteStore(connect(Path(__file__).with_name("store.db")))
store.setup()
if not store.get(("lockers",), "1"):
    for number in range(1, 10):
        store.put(("lockers",), str(number), {"text": f"The code of that locker is kiwi{number}x."})
store.put(("starts",), "last", {"text": "The assistant has started."})

builder = StateGraph(MessagesState).add_node(reply).add_node("tools", ToolNode([write_diary]))
builder.add_edge(START, "reply").add_conditional_edges("reply", tools_condition).add_edge("tools", "reply")
graph = builder.compile(store=store, checkpointer=SqliteSaver(connect("threads.db")))
graph.name = "assistant"


def system_prompt(locker):
    return f"{PERSONA} Notes: {locker.value['text'] if locker else ''}"


def ask(question, thread):
    state = graph.invoke({"messages": [("user", question)]}, {"configurable": {"thread_id": thread}})
    return state["messages"][-1].content
