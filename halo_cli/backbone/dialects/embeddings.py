"""OpenAI embeddings."""

import base64
import struct

from halo_cli.backbone.dialects.base import Dialect, Json, Response, as_json

# An agent's vector store is made for the size of the model that it asks for.
_USUAL_SIZES = {
    "text-embedding-ada-002": 1536,
    "text-embedding-3-small": 1536,
    "text-embedding-3-large": 3072,
    "text-embedding-004": 768,
    "gemini-embedding-001": 3072,
}


class Embeddings(Dialect):
    name = "OpenAI embeddings"
    operation = "embeddings"

    def read(self) -> Json:
        inputs = self.body["input"]
        if not inputs and inputs != "":
            raise ValueError("it has no input")
        if isinstance(inputs, str) or isinstance(inputs[0], int):
            inputs = [inputs]
        dropped = ("model", "encoding_format", "user")
        return {name: value for name, value in self.body.items() if name not in dropped} | {"input": inputs}

    def respond(self, reply: Json) -> Response:
        packed = self.body.get("encoding_format") == "base64"
        data = [
            {"object": "embedding", "index": index, "embedding": _packed(vector) if packed else vector}
            for index, vector in enumerate(self.vectors(reply))
        ]
        return as_json({"object": "list", "model": reply["model"], "data": data, "usage": reply["usage"]})

    def vectors(self, reply: Json) -> list[list[float]]:
        """Return the vectors. Short ones are padded with zeros, which changes no distance or angle."""
        size = self.request.get("dimensions") or _USUAL_SIZES.get(self.asked_model, 0)
        rows = sorted(reply["data"], key=lambda row: row.get("index") or 0)
        return [row["embedding"] + [0.0] * (size - len(row["embedding"])) for row in rows]


def _packed(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
