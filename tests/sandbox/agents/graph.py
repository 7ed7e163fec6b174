"""One turn of a graph that reads a note, asks the model, and writes to native stores."""

from langgraph.graph import StateGraph
from langgraph.store.memory import InMemoryStore
from llm import ask
from stores import add_rows

store = InMemoryStore()
store.put(("facts",), "locker", {"text": "The code of that locker is kiwi1x."})


def reply(state, *, store):
    note = store.get(("facts",), "locker")
    ask(f"Notes: {note.value if note else ''} Question: {state['question']}")
    return {"reply": add_rows()}


graph = StateGraph(dict).add_node(reply).set_entry_point("reply").compile(store=store)
graph.invoke({"question": "What opens locker 1?"})
