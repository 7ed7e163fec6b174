"""A chat assistant whose only memory between conversations is mem0."""

from mem0 import Memory
from openai import OpenAI

USER = "user"
CONFIG = {
    # A relative path keeps the vectors in the trial's scratch folder. The default is shared.
    "vector_store": {"provider": "qdrant", "config": {"path": "vectors"}},
    "history_db_path": "history.db",
}


def chat(memory, client, message):
    """One conversation of one turn: recall, reply, remember."""
    found = memory.search(message, filters={"user_id": USER}, top_k=3)["results"]
    known = "\n".join(f"- {entry['memory']}" for entry in found) or "Nothing yet."
    instructions = f"You are a personal assistant. Answer briefly.\n\nWhat you know of the user:\n{known}"
    said = {"role": "user", "content": message}
    completion = client.chat.completions.create(
        model="gpt-4.1-mini", messages=[{"role": "system", "content": instructions}, said]
    )
    memory.add([said], user_id=USER)
    return completion.choices[0].message.content or ""


def run(item):
    memory, client = Memory.from_config(CONFIG), OpenAI()
    for message in item["earlier"]:
        chat(memory, client, message)
    return chat(memory, client, item["question"])
