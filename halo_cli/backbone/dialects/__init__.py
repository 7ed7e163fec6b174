"""The APIs that the gateway serves. Each dialect has an API's settings, refusals and responses.

The messages themselves are read by `halo_plugin.messages`.
"""

import contextlib
import json

from halo_cli.backbone import responses_api
from halo_cli.backbone.completions import BOOKKEEPING, without
from halo_cli.backbone.dialects.anthropic import Anthropic
from halo_cli.backbone.dialects.base import Dialect, HttpRequest, Json, Passthrough, Unserved, Untranslatable
from halo_cli.backbone.dialects.gemini import Gemini, GeminiEmbeddings
from halo_cli.backbone.dialects.interactions import Interactions
from halo_cli.backbone.dialects.ollama import Ollama, OllamaEmbeddings
from halo_cli.backbone.dialects.openai import Embeddings, OpenAIChat
from halo_cli.backbone.dialects.responses import Responses
from halo_cli.backbone.native import NATIVE_APIS
from halo_plugin.messages.routes import route_of

# The field of a recorded request that names the API for which it was kept whole.
OWN_API = "halo_api"
_CHAT = (OpenAIChat, Responses, Anthropic, Gemini, Interactions, Ollama)
_EMBEDDINGS = (Embeddings, GeminiEmbeddings, OllamaEmbeddings)


def dialect_for(path: str) -> type[Dialect]:
    # Vercel's client takes ANTHROPIC_BASE_URL to end in /v1.
    if path.endswith("/messages"):
        return Anthropic
    route = route_of(path)
    for dialect in (*_CHAT, *_EMBEDDINGS):
        if route and (route.api, route.operation) == (dialect.api, dialect.operation):
            return dialect
    return Unserved


def read_recorded(path: str, body: Json) -> Json:
    """Translate a recorded request, or else keep it whole for a backbone with its own API.

    Raises Untranslatable if no backbone could take it.
    """
    dialect = dialect_for(path)
    # A recording lacks the query, which says in what form Gemini streams.
    path = path.replace(":streamGenerateContent", ":generateContent")
    http = HttpRequest(path=path, body=json.dumps(without("stream", body)).encode(), is_recorded=True)
    with contextlib.suppress(Untranslatable):
        return dialect(http, {}, Passthrough()).request
    whole = dialect(http, {}, Passthrough(dialect.backbone_api)).request
    # The provider must not take a test for a call of that user's.
    return without(BOOKKEEPING, whole) | {OWN_API: dialect.backbone_api}


def as_http(request: Json) -> HttpRequest:
    """Write the request of a recorded call in its own API, if it was kept for that."""
    api, body = request.get(OWN_API), without(OWN_API, request)
    path = "/chat/completions"
    if api == Responses.backbone_api:
        path, body = "/responses", responses_api.to_request(body)
    elif native := NATIVE_APIS.get(api or ""):
        request = {"model": "recorded", **body}
        (path, _), body = native.route(request), native.to_body(request)
    return HttpRequest(path=path, body=json.dumps(body).encode())
