"""An assistant with a SQLite store, which asks before it sends. It knows nothing of HALO."""

import gc
import sys

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.sqlite import SqliteStore
from langgraph.types import Command, interrupt

model = ChatOpenAI(model="scripted")
# Otherwise the collector searches the libraries' objects at exit, for a quarter of the agent's time.
gc.freeze()


def draft(state, *, store):
    notes = [item.value["text"] for item in store.search(("notes", "ada"))]
    rule = store.get(("rules", "ada"), "style")
    system = f"{rule.value['text'] if rule else 'Be plain.'}\nNotes: {notes}"
    store.put(("notes", "ada"), str(len(notes)), {"text": state["messages"][-1].content})
    return {"messages": [model.invoke([("system", system), state["messages"][-1]])]}


def review(state):
    return {"messages": [("user", interrupt(state["messages"][-1].content))]}


def reflect(state, *, store):
    rule = model.invoke(f"Write a rule from this feedback: {state['messages'][-1].content}").content
    store.put(("rules", "ada"), "style", {"text": rule})


builder = StateGraph(MessagesState).add_sequence([draft, review, reflect]).add_edge(START, "draft")
with SqliteStore.from_conn_string("store.db") as store, SqliteSaver.from_conn_string("threads.db") as saver:
    store.setup()
    thread, action, text = sys.argv[1:]
    given = Command(resume=text) if action == "resume" else {"messages": [("user", text)]}
    builder.compile(store=store, checkpointer=saver).invoke(given, {"configurable": {"thread_id": thread}})
