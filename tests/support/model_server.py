"""A scripted OpenAI-compatible server on loopback. It proves plumbing; its replies are no finding."""

import contextlib
import hashlib
import json
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Fault:
    """An answer sent as it is. `body` is JSON data or bytes; a str becomes an OpenAI error's message."""

    status: int = 500
    body: object = "scripted fault"
    headers: dict = field(default_factory=dict)


CUT_OFF = object()  # a 200 whose body ends half way
NO_ANSWER = object()  # the connection closes without a byte


def prompt_of(request):
    """All the text of a chat request's messages."""
    texts = []
    for message in request.get("messages", []):
        content = message.get("content") or []
        texts += [content] if isinstance(content, str) else [p["text"] for p in content if "text" in p]
        texts += [call["function"]["arguments"] for call in message.get("tool_calls") or []]
    return "\n".join(texts)


def tool_call(name, /, **arguments):
    """An assistant message that calls one tool."""
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"content": None, "tool_calls": [{"id": "scripted", "type": "function", "function": function}]}


def embedding_of(text, size=64):
    """A unit vector of hashed words, so that texts which share words lie close together."""
    vector = [0.0] * size
    for word in str(text).lower().split() or [""]:
        vector[hashlib.sha256(word.strip(".,?!").encode(errors="replace")).digest()[0] % size] += 1
    length = sum(x * x for x in vector) ** 0.5
    return [x / length for x in vector]


class ModelServer:
    """`reply(request)` gives a str, an assistant message, a Fault, CUT_OFF or NO_ANSWER. It may block.

    `requests` and `embedding_requests` hold the bodies, and `keys` each request's API key. `headers`
    are the last request's.
    `model` is the name that answers; by default the one asked for. A message may hold `finish_reason`,
    and `usage` with counts that replace the usual ones.
    """

    def __init__(self, reply=lambda request: "ok", *, model=None):
        self.reply = reply
        self.model = model
        self.requests = []
        self.embedding_requests = []
        self.keys = []
        self.models = []  # what GET /models lists

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.script = self
        self._server.connections = set()
        self.port = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._server.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def answer(self, path, request):
        model = self.model or request.get("model")
        if path.endswith("/embeddings"):
            self.embedding_requests.append(request)
            return _embeddings(request, model)
        if not path.endswith("/v1/chat/completions"):
            return Fault(404, b"Not Found")
        self.requests.append(request)
        reply = self.reply(request)
        if isinstance(reply, str):
            reply = {"content": reply}
        return _completion(request, reply, model) if isinstance(reply, dict) else reply


def _completion(request, reply, model):
    message = {"role": "assistant", "content": None, **reply}
    finish = message.pop("finish_reason", "tool_calls" if message.get("tool_calls") else "stop")
    usage = {
        "prompt_tokens": len(prompt_of(request)) // 4 + 1,
        "completion_tokens": len(message["content"] or "") // 4 + 1,
        **message.pop("usage", {}),
    }
    return {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [
            {"index": i, "message": message, "finish_reason": finish} for i in range(request.get("n") or 1)
        ],
        "usage": {"total_tokens": usage["prompt_tokens"] + usage["completion_tokens"], **usage},
    }


def _embeddings(request, model):
    texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
    size = request.get("dimensions") or 64
    data = [
        {"object": "embedding", "index": i, "embedding": embedding_of(t, size)} for i, t in enumerate(texts)
    ]
    usage = {"prompt_tokens": len(texts), "total_tokens": len(texts)}
    return {"object": "list", "model": model, "data": data, "usage": usage}


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with contextlib.suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_GET(self):
        data = json.dumps({"data": self.server.script.models}).encode()
        self.wfile.write(f"HTTP/1.1 200 OK\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data)

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        sent = self.rfile.read(length)
        if len(sent) < length:
            raise ConnectionError
        self.server.script.headers = self.headers
        self.server.script.keys.append(self.headers.get("Authorization", "").removeprefix("Bearer "))
        answer = self.server.script.answer(self.path.partition("?")[0], json.loads(sent))
        if answer is NO_ANSWER or answer is CUT_OFF:
            self.close_connection = True
            if answer is CUT_OFF:
                self.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 200\r\n\r\n{"choices": [{"mess')
            return
        if isinstance(answer, dict):
            answer = Fault(200, answer)
        body = {"error": {"message": answer.body}} if isinstance(answer.body, str) else answer.body
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(data), **answer.headers}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.wfile.write(f"HTTP/1.1 {answer.status} Scripted\r\n{head}\r\n".encode() + data)
