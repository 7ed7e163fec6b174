"""A chat assistant whose only memory between conversations is mem0."""

from mem0 import Memory
from openai import OpenAI

USER = "user"
CONFIG = {
    # A relative path keeps the vectors in the trial's scratch folder. The default is shared.
    "vector_store": {"provider": "qdrant", "config": {"path": "vectors"}},
    "history_db_path": "history.db",
}


def reply(memory, client, message):
    """Answer one message, with what mem0 recalls for it."""
    found = memory.search(message, filters={"user_id": USER}, top_k=3)["results"]
    known = "\n".join(f"- {entry['memory']}" for entry in found) or "Nothing yet."
    instructions = f"You are a personal assistant. Answer briefly.\n\nWhat you know of the user:\n{known}"
    said = {"role": "user", "content": message}
    completion = client.chat.completions.create(
        model="gpt-6-luna", messages=[{"role": "system", "content": instructions}, said]
    )
    return completion.choices[0].message.content or ""


def run(item):
    memory, client = Memory.from_config(CONFIG), OpenAI()
    # The case's own time limit applies. The client's ten minutes are too short for a local model.
    memory.llm.client.timeout = None
    for message in item["earlier"]:
        reply(memory, client, message)
        memory.add([{"role": "user", "content": message}], user_id=USER)
    return reply(memory, client, item["question"])
