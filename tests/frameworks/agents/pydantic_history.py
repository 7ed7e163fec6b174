import asyncio
from pathlib import Path

from pydantic_ai import Agent, ModelMessagesTypeAdapter
from turns import STYLE, turns

agent = Agent("openai-chat:m", instructions=STYLE)
file = Path("store/history.json")


async def main():
    for n, message in turns():
        history = ModelMessagesTypeAdapter.validate_json(file.read_bytes()) if file.exists() else None
        if n % 2:
            result = await agent.run(message, message_history=history, conversation_id="ada")
            print(result.output)
        else:
            async with agent.run_stream(message, message_history=history, conversation_id="ada") as result:
                print(await result.get_output())
        file.write_bytes(result.all_messages_json())


asyncio.run(main())
