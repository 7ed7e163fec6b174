"""A scripted agent behind the SDK's own MCP client."""

import contextlib
import re

from mcp import Client

from halo_cli.intake.reported.log import Log, Reporter
from halo_cli.intake.reported.server import server

_ID = re.compile(r"\b[0-9a-f]{16}\b")


class Agent:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, *, fails=False, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error == fails, result.content[0].text
        return result.content[0].text

    async def log(self, kind, *used, **arguments):
        """The new step's id."""
        return _ID.search(await self.call("log_step", kind=kind, used=list(used), **arguments))[0]

    async def refused(self, kind, *used, **arguments):
        return await self.call("log_step", fails=True, kind=kind, used=list(used), **arguments)

    async def find(self, *keywords, **arguments):
        return _ID.findall(await self.call("find_steps", keywords=list(keywords), **arguments))


@contextlib.asynccontextmanager
async def connected(to, **options):
    async with Client(to, **options) as client:
        yield Agent(client)


def in_process(traces, content=False, **reporter):
    """As a new `halo mcp`, without the cost of starting one."""
    return connected(server(Log(traces, content=content), Reporter(**reporter)))
