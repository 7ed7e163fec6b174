"""A tiny model in Granite's shape, converted and served. Its weights are set to write one tool call."""

import json

import gguf
import httpx
import numpy as np
import openai
import pytest

from halo_cli.backbone.local import chat
from halo_cli.backbone.local.gguf_file import find_gguf

CALLS = (
    '[{"name": "weather", "arguments": {"city": "Oslo"}}, {"name": "weather", "arguments": {"city": "Rome"}}]'
)
# In the model's reply, each of these tokens is followed by the next.
REPLY = ["<|end_of_role|>", "<|tool_call|>", CALLS, "<|end_of_text|>"]
TOKENS = [*REPLY, "<|start_of_role|>", "ab", *gguf.vocab.bytes_to_unicode().values()]
WIDTH = 64
CONFIG = {
    "model_type": "granite",
    "num_hidden_layers": 1,
    "max_position_embeddings": 2048,
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1e7,
    "vocab_size": len(TOKENS),
    "eos_token_id": TOKENS.index("<|end_of_text|>"),
    "attention_multiplier": 0.125,
    "embedding_multiplier": 12.0,
    "residual_multiplier": 0.25,
    "logits_scaling": 8.0,
}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
QUESTION = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Oslo or Rome?"}]


def tensors():
    """The one layer is all zeros, so the next token depends only on the last."""
    embedding = np.eye(len(TOKENS), WIDTH)
    result = {"model.embed_tokens": embedding, "lm_head": 100 * np.roll(embedding, 1, axis=0)}
    for name in ("norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"):
        result[f"model.{name}"] = np.ones(WIDTH)
    for name in [*(f"self_attn.{letter}" for letter in "qkvo"), "mlp.gate", "mlp.up", "mlp.down"]:
        result[f"model.layers.0.{name}_proj"] = np.zeros((WIDTH, WIDTH))
    return result


def safetensors():
    header, data = {}, b""
    for name, tensor in tensors().items():
        start = len(data)
        data += tensor.astype("<f4").tobytes()
        header[f"{name}.weight"] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


@pytest.fixture
def granite(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    added = [
        {"id": index, "content": text, "special": text != CALLS} for index, text in enumerate(TOKENS[:5])
    ]
    vocabulary = {text: index for index, text in enumerate(TOKENS)}
    files = {
        "config.json": CONFIG,
        "tokenizer_config.json": {"chat_template": "The model's own template", "add_bos_token": False},
        "tokenizer.json": {
            "pre_tokenizer": {"type": "ByteLevel"},
            "added_tokens": added,
            "model": {"vocab": vocabulary, "merges": ["a b"]},
        },
    }
    folder = tmp_path / "granite"
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "model.safetensors").write_bytes(safetensors())
    return str(folder)


def ask(client, messages=QUESTION, **options):
    return client.chat.completions.create(
        model="any", messages=messages, tools=TOOLS, max_tokens=8, **options
    )


def test_the_scales_and_the_pre_tokenizer_reach_the_file(granite):
    fields = gguf.GGUFReader(find_gguf(granite)).fields
    names = ("attention.scale", "embedding_scale", "residual_scale", "logit_scale")
    assert [fields[f"granite.{name}"].contents() for name in names] == [0.125, 12, 0.25, 8]
    assert fields["tokenizer.ggml.pre"].contents() == "refact"


def test_tool_calls_are_parsed_and_written_into_the_next_prompt(granite):
    with chat.serve(granite) as url, openai.OpenAI(base_url=url, api_key="unused") as client:
        [choice] = ask(client).choices
        calls = choice.message.tool_calls
        results = [{"role": "tool", "tool_call_id": call.id, "content": "Rain"} for call in calls]
        body = {"messages": [*QUESTION, choice.message.to_dict(), *results], "tools": TOOLS}
        prompt = httpx.post(f"{url.removesuffix('/v1')}/apply-template", json=body).json()["prompt"]
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", "")
    assert [call.function.name for call in calls] == ["weather", "weather"]
    assert [json.loads(call.function.arguments) for call in calls] == [{"city": "Oslo"}, {"city": "Rome"}]
    assert "Be brief.\nYou have access to the following tools." in prompt
    assert f"<|tool_call|>{CALLS}<|end_of_text|>\n<|start_of_role|>tool<|end_of_role|>Rain" in prompt


@pytest.mark.parametrize(("setting", "reused"), [("", False), ("1", True)])
def test_a_prefix_is_reused_across_other_calls_only_on_request(granite, monkeypatch, setting, reused):
    monkeypatch.setenv("HALO_PREFIX_CACHE", setting)
    with chat.serve(granite) as url, openai.OpenAI(base_url=url, api_key="unused") as client:
        ask(client)
        ask(client, [{"role": "system", "content": "Something else."}, QUESTION[1]])
        usage = ask(client).usage
    assert (usage.prompt_tokens_details.cached_tokens > usage.prompt_tokens / 2) == reused
