"""A personal assistant that remembers what its user says and answers questions about it."""

import re
import uuid
from typing import TypedDict

from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

model = ChatOpenAI(model="gpt-4o-mini", temperature=0.2, max_tokens=24)

INSTRUCTIONS = [
    ("system", "Answer in one short sentence, using the notes."),
    ("user", "Notes: My coat is grey. My boat is named Petrel.\nQuestion: What is my boat named?"),
    ("assistant", "Your boat is named Petrel."),
]
COMMON_WORDS = {"the", "and", "for", "from", "what", "when", "where", "which", "does"}


class Turn(TypedDict, total=False):
    user: str
    message: str
    background: list[str]
    reply: str


def keywords(text: str) -> set[str]:
    return set(re.findall(r"[a-z]{3,}", text.lower())) - COMMON_WORDS


def interpret(message: str, memories: list[str]) -> list[str]:
    """Work out what a message refers to: the earlier remark that shares the most words with it."""
    shared = {memory: len(keywords(memory) & keywords(message)) for memory in memories}
    return sorted(filter(shared.get, memories), key=shared.get, reverse=True)[:1]


def write_reply(message: str, background: list[str], memories: list[str]) -> str:
    notes = " ".join(memories + background)
    return model.invoke([*INSTRUCTIONS, ("user", f"Notes: {notes}\nQuestion: {message}")]).text


def recall(store: BaseStore, user: str) -> list[str]:
    return [entry.value["text"] for entry in store.search(("memories", user))]


def remember(turn: Turn, *, store: BaseStore) -> Turn:
    store.put(("memories", turn["user"]), str(uuid.uuid4()), {"text": turn["message"]})
    return {"reply": "Noted."}


def understand(turn: Turn, *, store: BaseStore) -> Turn:
    return {"background": interpret(turn["message"], recall(store, turn["user"]))}


def answer(turn: Turn, *, store: BaseStore) -> Turn:
    return {"reply": write_reply(turn["message"], turn["background"], recall(store, turn["user"]))}


def route(turn: Turn) -> str:
    return "understand" if turn["message"].rstrip().endswith("?") else "remember"


builder = StateGraph(Turn)
builder.add_node(remember)
builder.add_sequence([understand, answer])
builder.add_conditional_edges(START, route, ["remember", "understand"])
builder.add_edge("remember", END)
builder.add_edge("answer", END)


def run(item: dict) -> str:
    """Tell a new assistant the item's earlier remarks, one turn each, then ask its question."""
    graph = builder.compile(store=InMemoryStore())
    for remark in item["earlier"]:
        graph.invoke({"user": "me", "message": remark})
    return graph.invoke({"user": "me", "message": item["question"]})["reply"]
