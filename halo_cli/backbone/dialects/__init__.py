"""The wire formats that the gateway speaks, each translated to and from OpenAI's chat form."""

from halo_cli.backbone.dialects.anthropic import Anthropic
from halo_cli.backbone.dialects.base import Dialect, Unknown
from halo_cli.backbone.dialects.gemini import Gemini, GeminiEmbeddings
from halo_cli.backbone.dialects.interactions import Interactions
from halo_cli.backbone.dialects.ollama import Ollama, OllamaEmbeddings
from halo_cli.backbone.dialects.openai import Chat, Embeddings
from halo_cli.backbone.dialects.responses import Responses

# Providers differ in how a path begins, so only its end counts.
_ROUTES: dict[str, type[Dialect]] = {
    "/chat/completions": Chat,
    "/api/chat": Ollama,
    "/api/embed": OllamaEmbeddings,
    "/api/embeddings": OllamaEmbeddings,
    "/interactions": Interactions,
    "/embeddings": Embeddings,
    "/responses": Responses,
    "/v1/messages": Anthropic,
    ":generateContent": Gemini,
    ":streamGenerateContent": Gemini,
    ":embedContent": GeminiEmbeddings,
    ":batchEmbedContents": GeminiEmbeddings,
}


def dialect_for(path: str) -> type[Dialect]:
    return next((dialect for end, dialect in _ROUTES.items() if path.rstrip("/").endswith(end)), Unknown)
