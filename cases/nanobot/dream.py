"""Do now what nanobot's gateway does on a timer: archive a conversation, and run Dream on the archive.

Usage: python dream.py SESSION [CONFIG [WORKSPACE]]
"""

import asyncio
import sys

from nanobot import Nanobot


async def main(session, config=None, workspace=None):
    async with Nanobot.from_config(config or None, workspace=workspace or None) as bot:
        for command in ("/new", "/dream"):
            earlier = asyncio.all_tasks()
            await bot.run(command, session_key=session)
            # Both commands answer at once, and do their work in the background.
            await asyncio.gather(*(asyncio.all_tasks() - earlier))


asyncio.run(main(*sys.argv[1:]))
