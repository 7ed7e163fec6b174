"""`/mcp` of `halo serve`."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from halo_cli.base.errors import BadInput
from halo_plugin.language.suggest import suggest

if TYPE_CHECKING:
    from halo_cli.intake.reported.log import Log, Reporter

_PARAMETERS = ("agent", "label", "user", "test")
_IS_TEST = {"": True, "1": True, "true": True, "0": False, "false": False}


class McpRoute:
    """An ASGI application. The SDK is slow to import and large, so the first request loads it."""

    def __init__(self, traces: Path, *, content: bool) -> None:
        self._traces = traces
        self._content = content
        self._log: Log | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # In a thread, so that exporters are answered meanwhile.
        await run_in_threadpool(importlib.import_module, "halo_cli.intake.reported.server")
        from halo_cli.intake.reported.log import Log
        from halo_cli.intake.reported.server import answer_http

        try:
            reporter = _reporter(Request(scope).query_params.multi_items())
        except BadInput as error:
            await JSONResponse({"message": str(error)}, 400)(scope, receive, send)
            return
        self._log = self._log or Log(self._traces, content=self._content)
        await answer_http(self._log, reporter, scope, receive, send)


def _reporter(pairs: list[tuple[str, str]]) -> "Reporter":
    """Strict, since a mistyped `test` would put a test among daily use."""
    from halo_cli.intake.reported.log import Reporter

    given = dict(pairs)
    if unknown := [name for name in given if name not in _PARAMETERS]:
        raise BadInput(f'/mcp has no parameter "{unknown[0]}". {suggest(unknown[0], _PARAMETERS)}')
    if len(given) < len(pairs):
        raise BadInput("The address of /mcp repeats a parameter. Give each once.")
    if (test := _IS_TEST.get(given.get("test", "0").lower())) is None:
        raise BadInput(f'/mcp cannot read "test={given["test"]}". Write test=1, or leave it out.')
    return Reporter(agent=given.get("agent"), label=given.get("label"), user=given.get("user"), test=test)
