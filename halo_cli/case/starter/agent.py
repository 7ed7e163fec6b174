"""A stand-in for your agent: it recalls notes about the user, and answers with them."""

from typing import Any

from openai import OpenAI

# In a trial this reaches HALO's gateway, and the backbone answers whatever model is asked for.
client = OpenAI()


def recall(item: dict[str, Any]) -> list[str]:
    return list(item["notes"])


def write_reply(question: str, notes: list[str]) -> str:
    known = "\n".join(f"- {note}" for note in notes)
    prompt = f"What you know about the user:\n{known}\n\nAnswer in one sentence: {question}"
    reply = client.chat.completions.create(model="any", messages=[{"role": "user", "content": prompt}])
    return reply.choices[0].message.content or ""


def run(item: dict[str, Any]) -> str:
    """HALO calls this once for each trial, with one line of inputs.jsonl."""
    return write_reply(item["question"], recall(item))
