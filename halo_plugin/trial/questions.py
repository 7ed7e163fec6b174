"""Answer what HALO asks a running trial, so that it can find the text of a file in a model request.

Only the trial sees its own copies of the files, and it can reach only the gateway. So a thread keeps a
request open there. Each response is a list of paths, and the next request carries the answer.
"""

import contextlib
import http.client
import json
import os
import threading
from typing import Any
from urllib.parse import urlsplit

from halo_plugin.gate.gate import Gate
from halo_plugin.trial.file_texts import texts_under

ROUTE = "/halo/questions"


def answer_questions(gate: Gate) -> None:
    """Start the thread. It ends with the trial."""
    gateway = urlsplit(os.environ["HALO_GATEWAY_URL"]).netloc
    path = f"/{os.environ['HALO_GATEWAY_TOKEN']}{ROUTE}"
    gate.folder = os.getcwd()

    def serve() -> None:
        answer = None
        with contextlib.suppress(OSError, http.client.HTTPException):
            while True:
                with contextlib.closing(http.client.HTTPConnection(gateway, timeout=None)) as connection:
                    connection.request("POST", path, json.dumps(answer).encode())
                    question = json.load(connection.getresponse())
                if not isinstance(question, list):
                    return
                answer = _answer(gate.folder, question)

    threading.Thread(target=serve, name="halo-questions", daemon=True).start()


def _answer(folder: str, paths: list[str]) -> dict[str, Any]:
    try:
        files = {path: texts_under(os.path.join(folder, os.path.expanduser(path))) for path in paths}
    except Exception as error:
        return {"error": str(error)}
    return {"files": files}
