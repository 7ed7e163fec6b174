"""An assistant on mem0 and the plain openai client. It knows nothing of HALO."""

import asyncio
import sys

import openai
from mem0 import AsyncMemory, Memory

CONFIG = {
    "vector_store": {
        "provider": "qdrant",
        "config": {"path": "vectors", "on_disk": True, "embedding_model_dims": 64},
    },
    "embedder": {"provider": "openai", "config": {"embedding_dims": 64}},
    "history_db_path": "history.db",
}


def reply(found, message):
    notes = "\n".join(f"- {entry['memory']}" for entry in found["results"])
    messages = [{"role": "system", "content": f"Notes:\n{notes}"}, {"role": "user", "content": message}]
    said = openai.OpenAI().chat.completions.create(model="scripted", messages=messages)
    return [messages[1], {"role": "assistant", "content": said.choices[0].message.content}]


def chat(memory, message):
    exchange = reply(memory.search(message, filters={"user_id": "ada"}), message)
    memory.add(exchange, user_id="ada")
    return exchange[1]["content"]


async def chat_async(memory, message):
    exchange = reply(await memory.search(message, filters={"user_id": "ada"}), message)
    await memory.add(exchange, user_id="ada")
    [entry] = (await memory.get_all(filters={"user_id": "ada"}))["results"]
    await memory.update(entry["id"], message)
    await memory.get(entry["id"])
    await memory.delete(entry["id"])


def run(item):
    memory = Memory.from_config(CONFIG)
    chat(memory, item["fact"])
    return chat(memory, item["question"])


if __name__ == "__main__" and sys.argv[1] == "sync":
    chat(Memory.from_config(CONFIG), sys.argv[2])
elif __name__ == "__main__":
    asyncio.run(chat_async(AsyncMemory.from_config(CONFIG), sys.argv[2]))
