"""The log's two tools, on the official MCP SDK."""

import inspect
import signal
from importlib.metadata import version
from typing import Any

import anyio
import anyio.to_thread
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.intake.reported.log import Log, Reporter
from halo_cli.intake.reported.tools import INSTRUCTION, FindSteps, LogStep

_VERSION = version("halo-harness")
_TOOLS = [
    types.Tool(
        name=name,
        description=inspect.getdoc(arguments),
        # The description would otherwise cost the model its tokens twice.
        input_schema={
            key: part for key, part in arguments.model_json_schema().items() if key != "description"
        },
        annotations=types.ToolAnnotations(
            read_only_hint=arguments is FindSteps, destructive_hint=False, open_world_hint=False
        ),
    )
    for name, arguments in (("log_step", LogStep), ("find_steps", FindSteps))
]


def server(log: Log, reporter: Reporter) -> Server[Any]:
    async def list_tools(_: ServerRequestContext[Any], __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=_TOOLS)

    async def call_tool(
        _: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        text, failed = await anyio.to_thread.run_sync(_answer, log, reporter, call)
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    return Server(
        "halo", version=_VERSION, instructions=INSTRUCTION, on_list_tools=list_tools, on_call_tool=call_tool
    )


def serve_stdio(log: Log, reporter: Reporter) -> None:
    """Until the host closes standard input."""

    async def run() -> None:
        tools = server(log, reporter)
        async with stdio_server() as (incoming, outgoing):
            await tools.run(incoming, outgoing, tools.create_initialization_options())

    # The SDK's thread that reads standard input cannot be interrupted, and nothing is left to save.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    anyio.run(run)


async def answer_http(log: Log, reporter: Reporter, scope: Scope, receive: Receive, send: Send) -> None:
    """Each request stands alone, so a host notices no restart."""
    manager = StreamableHTTPSessionManager(server(log, reporter), json_response=True, stateless=True)
    async with manager.run():
        await manager.handle_request(scope, receive, send)


def _answer(log: Log, reporter: Reporter, call: types.CallToolRequestParams) -> tuple[str, bool]:
    """The reply, and whether it is an error."""
    # Models write null for an argument that they mean to leave out.
    arguments = {name: value for name, value in (call.arguments or {}).items() if value is not None}
    try:
        if call.name == "log_step":
            return log.add(reporter, LogStep.model_validate(arguments)), False
        if call.name == "find_steps":
            return log.find(reporter, FindSteps.model_validate(arguments)), False
        fault = f'There is no tool "{call.name}". Call log_step or find_steps.'
    except ValidationError as error:
        faults = (f"`{'.'.join(map(str, each['loc']))}`: {each['msg']}." for each in error.errors())
        fault = f"{' '.join(faults)} Mend that, and call {call.name} again."
    except BadInput as error:
        fault = str(error)
    except (OSError, Stopped) as error:
        return f"The log is out of order, so carry on with your work without it. The cause: {error}", True
    return f"Nothing was stored. {fault}", True
