"""What the user says. Each turn gives a new code, and asks for that of the turn before."""

import sys


def turns():
    first, last = map(int, sys.argv[-2:])
    for n in range(first, last + 1):
        yield n, f"The code of locker {n} is kiwi{n}x. What opens locker {n - 1}?"


STYLE = "You are a porter.\n\n## Manner\nSpeak as briefly as you can."
