"""Run the OTLP receiver and the MCP route until it is told to stop."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Route

from halo_cli.base.access import Access, Guarded
from halo_cli.base.errors import BadInput
from halo_cli.intake.otlp import http
from halo_cli.intake.otlp.intake import Intake
from halo_cli.intake.reported.route import McpRoute
from halo_cli.store.background import compacting
from halo_cli.store.layout import check_writable

_USUAL_GRPC_PORT = 4317


def application(intake: Intake, mcp: McpRoute, access: Access) -> Guarded:
    """Every HTTP route of `halo serve`."""
    return Guarded(Starlette(routes=[*http.routes(intake), Route("/mcp", mcp, methods=["POST"])]), access)


def serve(
    traces: Path,
    access: Access,
    *,
    port: int,
    grpc_port: int | None,
    content: bool,
    say: Callable[[str], None],
) -> None:
    """Without `grpc_port`, gRPC gets its usual port if that is free."""
    # gRPC reads this when it is imported. It would repeat each of our errors in its own words.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from halo_cli.intake.otlp.rpc import grpc_server

    intake = Intake(traces, content=content)
    check_writable(traces)
    with contextlib.ExitStack() as running:
        listener = running.enter_context(access.listen(port))
        rpc = grpc_server(intake, access)
        address = access.address(_USUAL_GRPC_PORT if grpc_port is None else grpc_port)
        try:
            about_grpc = f"http://{access.address(rpc.add_insecure_port(address))}"
        except RuntimeError:
            if grpc_port is not None:
                raise BadInput(f"Cannot listen on {address}. Choose another --grpc-port.") from None
            about_grpc = f"off, as {address} is taken. Choose another --grpc-port."
        rpc.start()
        running.callback(lambda: rpc.stop(grace=5).wait())
        running.enter_context(compacting(traces))
        # Uvicorn raises the signal again once it has stopped, and the clean-up above must still run.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        app = application(intake, McpRoute(traces, content=content), access)
        config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=5)
        url = f"http://{access.address(listener.getsockname()[1])}"
        say(f"OTLP/HTTP: {url}\nOTLP/gRPC: {about_grpc}\nMCP: {url}/mcp")
        uvicorn.Server(config).run([listener])
