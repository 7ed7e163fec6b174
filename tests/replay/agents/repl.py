"""Answers each line of its input, in one thread."""

from assistant import ask

while True:
    try:
        print(ask(input(), "main"), flush=True)
    except EOFError:
        break
