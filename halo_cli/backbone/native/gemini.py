"""Gemini's generateContent."""

from typing import Any, ClassVar
from urllib.parse import quote

from halo_cli.backbone.completions import NATIVE, Json
from halo_cli.backbone.native.base import NativeApi, Path
from halo_plugin.messages.apis import common, gemini
from halo_plugin.messages.model import without_nulls

# The chat form's name for each field of `generationConfig`.
SETTINGS = {
    "temperature": "temperature",
    "topP": "top_p",
    "topK": "top_k",
    "maxOutputTokens": "max_tokens",
    "stopSequences": "stop",
    "candidateCount": "n",
    "seed": "seed",
    "presencePenalty": "presence_penalty",
    "frequencyPenalty": "frequency_penalty",
}
_CONFIG, _DECLARATIONS = "generationConfig", ("functionDeclarations",)
_PLACES = {ours: (_CONFIG, theirs) for theirs, ours in SETTINGS.items()}
_CHOICE = ("toolConfig", "functionCallingConfig")


class GeminiApi(NativeApi):
    name = "gemini"
    blocks = gemini
    version = "v1beta"
    key_header = "x-goog-api-key"
    system_path = ("systemInstruction", "parts")
    turns_field = "contents"
    blocks_field = "parts"
    roles: ClassVar = {"user": "user", "assistant": "model"}
    endings: ClassVar = {
        "STOP": "stop",
        "MAX_TOKENS": "length",
        **dict.fromkeys(("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL"), "malformed_function_call"),
    }

    def route(self, request: Json) -> tuple[str, dict[str, str]]:
        method = "streamGenerateContent" if request.get(NATIVE, {}).get("streams") else "generateContent"
        return f"/{_model_path(request)}:{method}", {}

    def write_setting(self, name: str, value: Any) -> dict[Path, Any]:
        match name, value:
            case "stop", str():
                return {_PLACES[name]: [value]}
            case "reasoning_effort", str():
                thinking = {"thinkingBudget": 0} if value == "none" else {"thinkingLevel": value}
                return {(_CONFIG, "thinkingConfig"): thinking}
            case "response_format", {"type": kind}:
                return {
                    (_CONFIG, "responseMimeType"): None if kind == "text" else "application/json",
                    (_CONFIG, "responseJsonSchema"): value.get("json_schema", {}).get("schema"),
                }
            case "tool_choice", {"function": {"name": tool}}:
                return {_CHOICE: {"mode": "ANY", "allowedFunctionNames": [tool]}}
            case "tool_choice", _:
                return {_CHOICE: value and {"mode": value.replace("required", "any").upper()}}
            case "parallel_tool_calls", _:
                raise ValueError("parallel_tool_calls is not supported")
        return {_PLACES[name]: value} if name in _PLACES else super().write_setting(name, value)

    def write_tools(self, functions: list[Json]) -> list[Json]:
        declarations = []
        for function in functions:
            described = {"name": function["name"], "description": function.get("description")}
            declarations.append(
                without_nulls({**described, "parametersJsonSchema": function.get("parameters")})
            )
        return [{"functionDeclarations": declarations}]

    def drop_tools(self, tools: Any, names: set[str]) -> list[Json]:
        groups = []
        for group in common.listed(tools):
            kept = [tool for tool in gemini.field_of(group, _DECLARATIONS) or () if tool["name"] not in names]
            groups.append(gemini.put(group, _DECLARATIONS, kept or None))
        return list(filter(None, groups))

    def to_completion(self, events: list[Json]) -> Json:
        if any(gemini.field_of(event, ("promptFeedback", "blockReason")) for event in events):
            events = [*events, {"candidates": [{"finishReason": "SAFETY"}]}]
        return super().to_completion(events)


def embedding_call(request: Json) -> tuple[str, Json]:
    """Return the path and the body that ask for the vectors of a request in OpenAI's form."""
    settings = without_nulls(
        {"model": _model_path(request), "outputDimensionality": request.get("dimensions")}
    )
    requests = [{**settings, "content": {"parts": [{"text": text}]}} for text in request["input"]]
    return f"/{_model_path(request)}:batchEmbedContents", {"requests": requests}


def to_embeddings(body: Json) -> Json:
    return {
        "data": [{"index": index, "embedding": row["values"]} for index, row in enumerate(body["embeddings"])]
    }


def _model_path(request: Json) -> str:
    return f"models/{quote(request['model'].removeprefix('models/'), safe='')}"
