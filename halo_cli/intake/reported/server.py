"""Serve the log's two tools with the official MCP SDK, on standard input and output or over HTTP."""

import inspect
import signal
from importlib.metadata import version
from typing import Any

import anyio
import anyio.to_thread
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.intake.reported.log import Log, Reporter
from halo_cli.intake.reported.tools import INSTRUCTION, FindSteps, LogStep
from halo_plugin.language.suggest import suggest

_VERSION = version("halo-harness")
_URL_PARAMETERS = ("agent", "label", "user", "test")
_IS_TEST = {"": True, "1": True, "true": True, "0": False, "false": False}


def _tool(name: str, arguments: type[BaseModel], *, read_only: bool) -> types.Tool:
    schema = arguments.model_json_schema()
    del schema["description"]  # It repeats the tool's description, at a cost in tokens.
    hints = types.ToolAnnotations(read_only_hint=read_only, destructive_hint=False, open_world_hint=False)
    description = inspect.getdoc(arguments)
    return types.Tool(name=name, description=description, input_schema=schema, annotations=hints)


_TOOLS = [_tool("log_step", LogStep, read_only=False), _tool("find_steps", FindSteps, read_only=True)]


def server(log: Log, reporter: Reporter) -> Server[Any]:
    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=_TOOLS)

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        text, failed = await anyio.to_thread.run_sync(_answer, log, reporter, call)
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    return Server(
        "halo", version=_VERSION, instructions=INSTRUCTION, on_list_tools=list_tools, on_call_tool=call_tool
    )


def serve_stdio(log: Log, reporter: Reporter) -> None:
    """Serve until the host closes standard input."""

    async def run() -> None:
        tools = server(log, reporter)
        async with stdio_server() as (incoming, outgoing):
            await tools.run(incoming, outgoing, tools.create_initialization_options())

    # The SDK's thread that reads standard input cannot be interrupted, and nothing is left to save.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    anyio.run(run)


async def answer_http(log: Log, scope: Scope, receive: Receive, send: Send) -> None:
    """Answer one request. No MCP session is kept, so a host keeps working when the server restarts."""
    try:
        reporter = _reporter_from_url(Request(scope).query_params.multi_items())
    except BadInput as error:
        await JSONResponse({"message": str(error)}, 400)(scope, receive, send)
        return
    manager = StreamableHTTPSessionManager(server(log, reporter), json_response=True, stateless=True)
    async with manager.run():
        await manager.handle_request(scope, receive, send)


def _reporter_from_url(parameters: list[tuple[str, str]]) -> Reporter:
    """Read the URL's parameters strictly, since a mistyped `test` would record a test as daily use."""
    given = dict(parameters)
    for name in given:
        if name not in _URL_PARAMETERS:
            raise BadInput(f'/mcp has no parameter "{name}". {suggest(name, _URL_PARAMETERS)}')
    if len(given) < len(parameters):
        raise BadInput("The address of /mcp repeats a parameter. Give each once.")
    test = _IS_TEST.get(given.get("test", "0").lower())
    if test is None:
        raise BadInput(f'/mcp cannot read "test={given["test"]}". Write test=1, or leave it out.')
    return Reporter(agent=given.get("agent"), label=given.get("label"), user=given.get("user"), test=test)


def _answer(log: Log, reporter: Reporter, call: types.CallToolRequestParams) -> tuple[str, bool]:
    """Run a tool. Return its reply, and whether that is an error."""
    # Models write null for an argument that they mean to leave out.
    arguments = {name: value for name, value in (call.arguments or {}).items() if value is not None}
    try:
        if call.name == "log_step":
            return log.add(reporter, LogStep.model_validate(arguments)), False
        if call.name == "find_steps":
            return log.find(reporter, FindSteps.model_validate(arguments)), False
        fault = f'There is no tool "{call.name}". Call log_step or find_steps.'
    except ValidationError as error:
        faults = (f"`{'.'.join(map(str, found['loc']))}`: {found['msg']}." for found in error.errors())
        fault = f"{' '.join(faults)} Fix that, and call {call.name} again."
    except BadInput as error:
        fault = str(error)
    except (OSError, Stopped) as error:
        return f"The log is out of order, so carry on with your work without it. The cause: {error}", True
    return f"Nothing was stored. {fault}", True
