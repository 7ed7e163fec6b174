"""Answers each POST, in one thread."""

from assistant import ask
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.responses import PlainTextResponse
from starlette.routing import Route


async def chat(request):
    return PlainTextResponse(await run_in_threadpool(ask, (await request.body()).decode(), "main"))


app = Starlette(routes=[Route("/", chat, methods=["POST"])])
