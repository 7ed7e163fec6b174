"""Two sessions of the OpenAI Agents SDK that are told and answer the very same, and are then read."""

from agents import Agent, OpenAIChatCompletionsModel, Runner, SQLiteSession, set_tracing_disabled
from openai import AsyncOpenAI

set_tracing_disabled(True)
agent = Agent(name="porter", model=OpenAIChatCompletionsModel("scripted", AsyncOpenAI()))
for message in ("Good morning to you, porter.", "What did I say?"):
    for user in ("first", "second"):
        Runner.run_sync(agent, message, session=SQLiteSession(user, "sessions.db"))
