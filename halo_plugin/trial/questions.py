"""A running trial's questions to HALO, and HALO's to it. Both use the gateway, which is all it can reach.

HALO asks for the text of files, to find it in a model request, since only the trial sees its own copies. So a
thread keeps a request open. Each response is a list of paths, and the next request carries the answer.
"""

import contextlib
import http.client
import json
import os
import threading
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from halo_plugin.gate.gate import Gate
from halo_plugin.trial.file_texts import texts_under

ROUTE = "/halo/questions"
UNREADABLE = "`file: {}` cannot be read."


def ask_halo(route: str, question: Any = None, variables: Mapping[str, str] = os.environ) -> Any:
    """Send the question as JSON, and return the answer. `variables` say where the gateway is."""
    gateway = urlsplit(variables["HALO_GATEWAY_URL"]).netloc
    with contextlib.closing(http.client.HTTPConnection(gateway, timeout=None)) as connection:
        connection.request(
            "POST", f"/{variables['HALO_GATEWAY_TOKEN']}{route}", json.dumps(question).encode()
        )
        return json.load(connection.getresponse())


def answer_questions(gate: Gate, case_folder: str) -> None:
    """Start the thread. It ends with the trial."""
    variables = os.environ.copy()  # The agent may change its own.
    gate.folder = os.getcwd()

    def serve() -> None:
        answer = None
        with contextlib.suppress(OSError, http.client.HTTPException):
            while True:
                question = ask_halo(ROUTE, answer, variables)
                if not isinstance(question, list):
                    return
                answer = _answer(gate.folder, case_folder, question)

    threading.Thread(target=serve, name="halo-questions", daemon=True).start()


def _answer(folder: str, case_folder: str, paths: list[str]) -> dict[str, Any]:
    """A relative path names the trial's own file if it has one, and else the case's."""

    def locate(path: str) -> str:
        own = os.path.join(folder, path)
        # The guard would report a failed `os.path.exists` as the agent's.
        return own if os.access(own, os.F_OK) else os.path.join(case_folder, path)

    files, errors = {}, []
    for path in paths:
        try:
            files[path] = texts_under(locate(os.path.expanduser(path)))
        except Exception as error:
            errors.append(f"{UNREADABLE.format(path)} {error}")
    return {"error": " ".join(errors)} if errors else {"files": files}
