"""A day of use, and a trial beside it."""

from tests.support.spans import NOON, span, write

TRACE = f"{0xDA11:032x}"


def crossing(site, label, *, by="inferred", more=(), **fields):
    kind = "halo.channel" if "->" in label else "halo.step"
    return span({"halo.site": site, kind: label, "halo.labelled_by": by, **dict(more)}, name=site, **fields)


def write_day(traces, text="I take my tea without sugar."):
    """The result is the spans of one turn, by name."""
    home = {"session.id": "monday", "halo.session.label": "home"}
    root = span(
        home | {"halo.turn": "langgraph", "halo.recorded.request": "{}", "halo.recorded.command": "{}"},
        name="turn",
        trace=0xDA11,
        start_ns=NOON,
        end_ns=NOON + 2 * 10**9,
    )

    def part(parent, start, end):
        times = {"start_ns": NOON + start * 10**6, "end_ns": NOON + end * 10**6}
        return {"trace": root, "parent_id": parent["span_id"], **times}

    reply = span(home, name="reply", **part(root, 100, 1500))
    notes = crossing("notes", "M->A", more=home | {"halo.value": text}, **part(reply, 120, 200))
    chat = span(home | {"gen_ai.operation.name": "chat"}, name="chat", **part(reply, 220, 1480))
    save = crossing(
        "save", "S->M", more=home, status="error", status_message="full", **part(root, 1550, 1700)
    )
    thumbs = crossing("thumbs", "outcome", by="reported", more=home, links=[reply], **part(root, 1800, 1900))
    turn = [root, reply, notes, chat, save, thumbs]
    office = {"session.id": "tuesday", "halo.session.label": "office"}
    write(traces / "daily", *turn, *(crossing("notes", "M->A", more=office) for _ in range(2)))
    return {row["name"]: row for row in turn}
