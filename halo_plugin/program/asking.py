"""Ask HALO something from inside a trial. The gateway is all that a trial can reach."""

import contextlib
import http.client
import json
import os
from typing import Any
from urllib.parse import urlsplit


def ask_halo(route: str, question: Any = None) -> Any:
    """Send the question as JSON, and return the answer."""
    gateway = urlsplit(os.environ["HALO_GATEWAY_URL"]).netloc
    with contextlib.closing(http.client.HTTPConnection(gateway)) as connection:
        connection.request(
            "POST", f"/{os.environ['HALO_GATEWAY_TOKEN']}{route}", json.dumps(question).encode()
        )
        return json.load(connection.getresponse())
