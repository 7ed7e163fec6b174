"""LangChain's `create_agent` with langmem's tools, as langmem's documentation sets it up."""

import sys

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import MemorySaver
from langgraph.store.memory import InMemoryStore
from langmem import create_manage_memory_tool, create_search_memory_tool

namespace = ("memories", "{user_id}")
agent = create_agent(
    ChatOpenAI(model="scripted"),
    tools=[create_manage_memory_tool(namespace), create_search_memory_tool(namespace)],
    store=InMemoryStore(),
    checkpointer=MemorySaver(),
)


def say(text, user, thread):
    agent.invoke({"messages": [("user", text)]}, {"configurable": {"user_id": user, "thread_id": thread}})


for number in range(int(sys.argv[1])):
    if number < 1:
        say(f"Remember: my locker's code is kiwi{number}x.", f"user{number}", f"told{number}")
    else:
        agent.store.put(("memories", f"user{number}"), "code", {"content": f"My code is\n«kiwi{number}x»."})
    say(f"What opens locker {number}?", f"user{number}", f"asked{number}")
