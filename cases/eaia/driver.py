"""Stands in for the LangGraph server, Gmail and the inbox in which the user answers EAIA."""

from types import SimpleNamespace

from eaia import gmail
from eaia.main import graph, human_inbox
from eaia.reflection_graphs import multi_reflection_graph
from langgraph.checkpoint.memory import MemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from preferences import RULES, edited

MAX_QUESTIONS = 3
TRIAGE = {
    "triage_no": "Newsletters and automatic notices.",
    "triage_notify": "Documents that wait for a signature.",
    "triage_email": "Every message that a person wrote.",
}


class BackgroundRuns:
    """The server's queue. EAIA starts a reflection here and does not wait for it."""

    def __init__(self):
        self.waiting = []

    async def create(self, thread_id, assistant_id, *, input):
        self.waiting.append(input)


def no_google(*args, **kwargs):
    raise RuntimeError("EAIA asked for Google credentials, and this case has none.")


runs = BackgroundRuns()
human_inbox.LGC = SimpleNamespace(runs=runs)
graph.send_email = graph.mark_as_read = graph.send_calendar_invite = lambda *args, **kwargs: None
gmail.get_credentials = no_google


class Inbox:
    def __init__(self, user):
        self.user = user
        self.settings = {**user, **TRIAGE, "full_name": user["name"], "memory": True}
        store = InMemoryStore(index={"embed": "openai:text-embedding-3-small", "dims": 1536})
        self.assistant = graph.graph_builder.compile(store=store, checkpointer=MemorySaver())
        self.reflection = multi_reflection_graph.builder.compile(store=store)

    async def step(self, mail, command):
        """Run until EAIA needs the user, and return what it asks: None once it is done with the mail."""
        config = {"configurable": {**self.settings, "thread_id": mail["subject"]}}
        state = await self.assistant.ainvoke(command, config)
        while runs.waiting:
            await self.reflection.ainvoke(runs.waiting.pop(0))
        return state["__interrupt__"][0].value[0]["action_request"] if "__interrupt__" in state else None

    async def answer(self, mail, kind, args=None):
        return await self.step(mail, Command(resume=[{"type": kind, "args": args}]))

    async def draft_for(self, mail):
        """Deliver a mail, and answer EAIA's questions until it shows a draft. None if it never does."""
        email = {
            "id": mail["subject"],
            "from_email": mail["from"],
            "to_email": self.user["email"],
            "subject": mail["subject"],
            "page_content": mail["body"],
        }
        request = await self.step(mail, {"email": email})
        for _ in range(MAX_QUESTIONS):
            if request and request["action"] != "ResponseEmailDraft":
                request = await self.answer(mail, "response", f"Reply by email: {mail['answer']}")
        return request["args"] if request and request["action"] == "ResponseEmailDraft" else None

    async def review(self, mail, draft):
        content = edited(draft["content"], mail, self.user["preferences"])
        if content == draft["content"]:
            await self.answer(mail, "accept")
        else:
            await self.answer(mail, "edit", {"args": {**draft, "content": content}})


async def run(item):
    inbox = Inbox(item)
    for mail in item["mails"]:
        if draft := await inbox.draft_for(mail):
            await inbox.review(mail, draft)
    # These drafts stay unreviewed, so that one new mail cannot teach the preferences for the next.
    drafts = [(mail, await inbox.draft_for(mail)) for mail in item["new_mails"]]
    texts = [(mail, draft["content"] if draft else "") for mail, draft in drafts]
    return {
        "output": "\n\n".join(f"[Reply to {mail['from']}]\n{text or '(no draft)'}" for mail, text in texts),
        "metrics": {
            name: sum(bool(text) and rule(text, mail, item["preferences"]) for mail, text in texts)
            / len(texts)
            for name, rule in RULES.items()
        },
    }
