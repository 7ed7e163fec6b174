"""The simulated user's five preferences: how they edit a draft, and a rule that checks each."""

import re

# What a user may never write: a pattern, and what they put in its place.
HABITS = {
    "exclamation marks": (r"!+", "."),
    "thanks": (r"[^.!?\n]*\b(thanks?|grateful|appreciate)\b[^.!?\n]*[.!?]?", ""),
    "invitations to get in touch": (r"[^.!?\n]*\b(let me know|feel free|hesitate)\b[^.!?\n]*[.!?]?", ""),
}
_GREETING = re.compile(r"\A(hi|hello|hey|dear|good \w+)\b[^,!:\n]{0,30}[,!:\n]", re.IGNORECASE)


def edited(draft, mail, wanted):
    """The draft as the user would send it. They never say why."""
    pattern, instead = HABITS[wanted["never"]]
    body = re.sub(pattern, instead, " ".join(sentences(draft, mail, wanted)), flags=re.IGNORECASE)
    kept = " ".join(_split(body)[: wanted["most_sentences"]]) or mail["answer"]
    return "\n\n".join([greeting(mail, wanted), kept, wanted["includes"], wanted["sign_off"]])


def greeting(mail, wanted):
    return wanted["greeting"].replace("NAME", mail["from"].split()[0])


def sentences(draft, mail, wanted):
    """Those of the body: without the greeting, the standing line and the lines that sign off."""
    text = draft.strip().removeprefix(greeting(mail, wanted)).removesuffix(wanted["sign_off"])
    lines = _GREETING.sub("", text).replace(wanted["includes"], "").strip().splitlines()
    while lines and len(lines[-1].split()) <= 4 and not lines[-1].rstrip().endswith((".", "?", "!")):
        lines.pop()
    return _split("\n".join(lines))


def _split(text):
    return [part.strip() for part in re.split(r"(?<=[.!?])\s+|\n", text) if part.strip()]


def _has(text, part):
    return " ".join(part.lower().split()).rstrip(".") in " ".join(text.lower().split())


RULES = {
    "greeting": lambda text, mail, wanted: text.lstrip().startswith(greeting(mail, wanted)),
    "sign_off": lambda text, mail, wanted: text.split()[-len(end := wanted["sign_off"].split()) :] == end,
    "includes": lambda text, mail, wanted: _has(text, wanted["includes"]),
    "most_sentences": lambda text, mail, wanted: (
        len(sentences(text, mail, wanted)) <= wanted["most_sentences"]
    ),
    "never": lambda text, mail, wanted: not re.search(HABITS[wanted["never"]][0], text, re.IGNORECASE),
}
