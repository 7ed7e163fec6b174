"""A small product with memory on loopback, whose faults a test can switch on."""

import contextlib
import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.cases import outputs_in, verdict
from tests.support.model_server import prompt_of

PAGE = 3


def judging(request):
    """Prefers a code, then any text."""
    a, b = (("kiwi" in output, bool(output)) for output in outputs_in(prompt_of(request)))
    return verdict("tie" if a == b else "A" if a > b else "B")


class FakeProduct:
    """It remembers each code that a user mentions, and repeats them when asked.

    `before(request)` sees each request first, and may answer it: (status, body), or with headers too.
    """

    def __init__(self):
        self.kept = {"memories": {}, "conversations": {}}
        self.requests = []
        self.before = lambda request: None
        self.at_a_loss = lambda: "No idea."
        self.obeys_switch = self.filters_by_user = self.deletes = self.recalls = True
        self._ids, self._lock = itertools.count(1), threading.Lock()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.product = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def remember(self, user, text, kind="memories", id=None):
        id = id or f"m{next(self._ids)}"
        self.kept[kind][id] = {"id": id, "user": user, "text": text}
        return id

    def texts(self, kind="memories"):
        return sorted(entry["text"] for entry in list(self.kept[kind].values()))

    def sent(self, method="POST"):
        return [request for request in self.requests if request.method == method]

    def answer(self, request):
        self.requests.append(request)
        if answer := self.before(request):
            return answer
        kind, _, id = request.path[1:].partition("/")
        with self._lock:
            if kind == "chat":
                return 200, self._chat(**request.body)
            if request.method == "DELETE":
                # Like many products, it does not ask whose entry this is.
                if self.deletes:
                    self.kept[kind].pop(unquote(id), None)
                return 204, b""
            return 200, self._list(kind, **request.query)

    def _chat(self, user, message, conversation, memory=True, **_):
        on = memory in (True, "true") or not self.obeys_switch
        self.remember(user, "a chat", "conversations", conversation)
        known = [each["text"] for each in self.kept["memories"].values() if each["user"] == user]
        for code in re.findall(r"kiwi\w+", message) if on else ():
            self.remember(user, code)
        used = known if on and self.recalls else []
        text = " ".join(used) or self.at_a_loss()
        return {"status": "done", "user": user, "used": used, "out": [{"text": text}]}

    def _list(self, kind, user=None, page=None, offset=0, after=0):
        rows = [each for each in self.kept[kind].values() if each["user"] == user or not self.filters_by_user]
        start = (int(page) - 1) * PAGE if page else int(offset) + int(after)
        following = start + PAGE if start + PAGE < len(rows) else None
        return {"rows": rows[start : start + PAGE], "count": len(rows), "next": following}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        body = json.loads(sent) if "json" in self.headers.get("Content-Type", "") else dict(parse_qsl(sent))
        request = SimpleNamespace(
            method=self.command,
            path=url.path,
            query=dict(parse_qsl(url.query)),
            headers=self.headers,
            body=body,
        )
        status, answer, *headers = self.server.product.answer(request)
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in dict(*headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    do_POST = do_PUT = do_DELETE = do_GET
