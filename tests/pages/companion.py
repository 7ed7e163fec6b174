"""A LangGraph assistant that keeps notes in SQLite. Each argument is THREAD:MESSAGE, and is one turn."""

import gc
import sqlite3
import sys

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.sqlite import SqliteStore

model = ChatOpenAI(model="scripted")
# Otherwise the collector searches the libraries' objects at exit, for a quarter of the agent's time.
gc.freeze()
# Long enough that a page which shortened prompts would lose the question.
MANNERS = "Be warm and brief. " * 700


def reply(state, *, store):
    question = state["messages"][-1].content
    notes = [note.value["text"] for note in store.search(("notes",)) if note.key in question.lower()]
    store.get(("moods",), "latest")
    system = f"You are a travel companion.\nWhat you know: {' '.join(notes)}\n{MANNERS}"
    return {"messages": [model.invoke([("system", system), *state["messages"]])]}


def remember(state, *, store):
    said = state["messages"][-2].content
    for topic in ("dinner", "hotel"):
        if topic in said and not said.endswith("?"):
            store.put(("notes",), topic, {"text": said})
    if "tired" in said:
        store.put(("moods",), "latest", {"text": said})
    if "passport" in said:
        store.put(("papers",), "passport", {"text": said})


def connect(path):
    return sqlite3.connect(path, check_same_thread=False, isolation_level=None)


store = SqliteStore(connect("store.db"))
store.setup()
builder = StateGraph(MessagesState).add_sequence([reply, remember]).add_edge(START, "reply")
graph = builder.compile(store=store, checkpointer=SqliteSaver(connect("threads.db")), name="companion")

if __name__ == "__main__":
    for turn in sys.argv[1:]:
        thread, _, message = turn.partition(":")
        state = graph.invoke({"messages": [("user", message)]}, {"configurable": {"thread_id": thread}})
        print(state["messages"][-1].content)
