"""Asks the questions in a file, each in a thread of its own."""

import uuid
from pathlib import Path

from assistant import ask

for question in Path("questions.txt").read_text().splitlines():
    print(ask(question, uuid.uuid4().hex))
