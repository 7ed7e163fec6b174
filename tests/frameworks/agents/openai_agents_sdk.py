import asyncio

from agents import Agent, Runner, SQLiteSession
from turns import STYLE, turns

agent = Agent(name="Porter", instructions=STYLE, model="m")


async def main():
    session = SQLiteSession("ada", "store/sessions.db")
    for n, message in turns():
        if n % 2:
            result = await Runner.run(agent, message, session=session)
        else:
            result = Runner.run_streamed(agent, message, session=session)
            async for _ in result.stream_events():
                pass
        print(result.final_output)


asyncio.run(main())
