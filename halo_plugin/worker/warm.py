"""Do first-use work once in the worker, and not again in each forked trial.

Clients import, compile and build schemas on their first call. So each one that the agent has imported makes
a few calls here, from a client of HALO's own to a canned reply. No model and no code of the agent's is run.
"""

import contextlib
import contextvars
import importlib
import json
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from halo_plugin.gate.calls import call_through, signature_of
from halo_plugin.gate.gate import Cuts, Gate, activate
from halo_plugin.language.selectors import parse_selectors
from halo_plugin.language.sites import build_site
from halo_plugin.language.vocabulary import TEST
from halo_plugin.spans.sessions import Session
from halo_plugin.spans.tracing import Recorder

# Python rewrites a function's bytecode once it is hot. In a trial that would copy the pages that hold it.
_ROUNDS = 10
_MESSAGES = [{"role": "user", "content": "Hello."}]
_CHOICE = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Hello."}}
_USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
_REPLY = {
    "id": "",
    "object": "chat.completion",
    "created": 0,
    "model": "",
    "choices": [_CHOICE],
    "usage": _USAGE,
}
_LAZY_IMPORTS = {
    "anthropic": ("anthropic.resources.messages",),
    "openai": ("openai.resources.embeddings",),
    "halo_plugin.program.driver": ("encodings.utf_8_sig",),
    "httpx": ("httpcore",),
    "httpx2": ("httpcore2",),
    "langchain_core": ("langchain_core.tracers.context", "langchain_core.tracers.stdout"),
}


def warm_up() -> None:
    """Exercise the imported clients and the gate. A step that fails is simply left to the trials."""
    for library, modules in _LAZY_IMPORTS.items():
        if library not in sys.modules:
            continue
        for module in modules:
            with contextlib.suppress(Exception):
                importlib.import_module(module)
    clients: dict[str, Callable[[Any, str], None]] = {
        "urllib.request": _warm_urllib,
        "openai": _warm_openai,
        "langchain_openai": _warm_langchain,
    }
    for library in clients.keys() & sys.modules.keys():
        with contextlib.suppress(Exception), _canned_server() as url:
            clients[library](sys.modules[library], url)
    if graphs := sys.modules.get("langgraph.graph"):
        with contextlib.suppress(Exception):
            _warm_langgraph(graphs)
    _warm_gate()


def _warm_urllib(request: Any, url: str) -> None:
    for _ in range(_ROUNDS):
        post = request.Request(url, b"{}", {"Content-Type": "application/json"})
        with request.urlopen(post, timeout=5) as reply:
            json.load(reply)


def _warm_openai(openai: Any, url: str) -> None:
    with openai.OpenAI(base_url=url, api_key="none", max_retries=0, timeout=5) as client:
        for _ in range(_ROUNDS):
            client.chat.completions.create(model="", messages=_MESSAGES)
            raw = client.chat.completions.with_raw_response.create(model="", messages=_MESSAGES)
            raw.parse().model_dump()


def _warm_langchain(langchain_openai: Any, url: str) -> None:
    model = langchain_openai.ChatOpenAI(
        model="none", base_url=url, api_key="none", max_retries=0, timeout=5, cache=False
    )
    for _ in range(_ROUNDS):
        _outside_callbacks(model.invoke, "Hello.")


def _warm_langgraph(graphs: Any) -> None:
    graph = graphs.StateGraph(dict).add_node("echo", lambda state: state).set_entry_point("echo").compile()
    for _ in range(_ROUNDS):
        _outside_callbacks(graph.invoke, {"text": "Hello."})


def _outside_callbacks(invoke: Callable[[Any], Any], given: Any) -> None:
    """LangChain finds the agent's own callbacks in context variables. They must not hear of this call."""
    contextvars.Context().run(invoke, given)


def _warm_gate() -> None:
    def notes() -> list[str]:
        return ["Hello."]

    site, cuts = build_site("notes", {"channel": "M->A"}), Cuts(parse_selectors("M->A"), {})
    recorder = Recorder(lambda row: None, agent="")
    activate(Gate(recorder=recorder, session=Session(kind=TEST), cuts=cuts))
    for _ in range(_ROUNDS):
        call_through(site, signature_of(notes), notes, (), {})
    activate(None)


@contextlib.contextmanager
def _canned_server() -> Iterator[str]:
    body = json.dumps(_REPLY).encode()
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n"
    done = False

    def serve() -> None:
        while not done:
            with contextlib.suppress(OSError), listener.accept()[0] as connection:
                connection.settimeout(5)
                connection.recv(65536)
                connection.sendall(f"{head}Connection: close\r\n\r\n".encode() + body)
                while connection.recv(65536):
                    pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            done = True
            with contextlib.suppress(OSError):
                socket.create_connection(listener.getsockname()).close()
            thread.join()
