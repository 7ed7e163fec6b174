import asyncio

from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.memory import InMemoryMemoryService
from google.adk.runners import Runner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools.preload_memory_tool import PreloadMemoryTool
from google.genai import types
from turns import STYLE, turns

agent = LlmAgent(name="porter", model="gemini-3-flash", instruction=STYLE, tools=[PreloadMemoryTool()])
sessions, memory = SqliteSessionService("store/sessions.db"), InMemoryMemoryService()
runner = Runner(agent=agent, app_name="lockers", session_service=sessions, memory_service=memory)


async def main():
    for n, message in turns():
        ids = {"user_id": "ada", "session_id": f"day-{n}"}
        await sessions.create_session(app_name="lockers", **ids)
        content = types.Content(role="user", parts=[types.Part(text=message)])
        config = RunConfig(streaming_mode=StreamingMode.NONE if n % 2 else StreamingMode.SSE)
        async for event in runner.run_async(new_message=content, run_config=config, **ids):
            if event.is_final_response():
                print(event.content.parts[0].text)
        await memory.add_session_to_memory(await sessions.get_session(app_name="lockers", **ids))


asyncio.run(main())
