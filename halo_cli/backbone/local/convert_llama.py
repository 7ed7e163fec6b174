"""Safetensors of the SmolLM2, SmolLM3 and Granite 3 families, as a quantised GGUF file for llama.cpp."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from halo_cli.backbone.local.source import ModelFiles
from halo_cli.backbone.local.weights import Weights
from halo_cli.base.errors import BadInput

FILE = "model.gguf"


@dataclass(frozen=True, kw_only=True)
class _Family:
    """What differs between the families that HALO converts."""

    # The pre-tokenizer's steps in tokenizer.json, and llama.cpp's name for them.
    pre_tokenizer_steps: list[str]
    pre_tokenizer_name: str
    matrix_type: gguf.GGMLQuantizationType
    # A chat template to use in place of the model's own.
    template: Path | None = None


# By `model_type` in config.json, which is also llama.cpp's name for the architecture.
_FAMILIES = {
    "llama": _Family(
        pre_tokenizer_steps=["Digits", "ByteLevel"],
        pre_tokenizer_name="smollm",
        matrix_type=gguf.GGMLQuantizationType.Q8_0,
    ),
    "smollm3": _Family(
        pre_tokenizer_steps=["Split", "ByteLevel"],
        pre_tokenizer_name="smaug-bpe",
        matrix_type=gguf.GGMLQuantizationType.Q4_0,
        template=Path(__file__).with_name("smollm3_chat.jinja"),
    ),
    "granite": _Family(
        pre_tokenizer_steps=["ByteLevel"],
        pre_tokenizer_name="refact",
        # llama.cpp has its fastest CPU code for this type.
        matrix_type=gguf.GGMLQuantizationType.Q4_0,
        template=Path(__file__).with_name("granite_chat.jinja"),
    ),
}


def convert(source: ModelFiles, folder: Path) -> None:
    config = source.read_json("config.json")
    architecture = config.get("model_type")
    if architecture not in _FAMILIES or config.get("rope_scaling"):
        raise _cannot_convert(source, f'architecture ("{architecture}")')
    family = _FAMILIES[architecture]
    tokenizer = source.read_json("tokenizer.json")
    # llama.cpp knows each way of splitting text by name. A wrong name gives bad replies and no error.
    pre_tokenizer = tokenizer.get("pre_tokenizer") or {}
    steps = pre_tokenizer.get("pretokenizers", [pre_tokenizer])
    if [step.get("type") for step in steps] != family.pre_tokenizer_steps:
        raise _cannot_convert(source, "tokenizer")

    writer = gguf.GGUFWriter(folder / FILE, architecture)
    try:
        writer.add_name(source.name)
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{family.matrix_type.name}"])
        _add_shape(writer, config)
        if architecture == "granite":
            _add_granite_scales(writer, config)
        writer.add_tokenizer_pre(family.pre_tokenizer_name)
        _add_vocabulary(writer, tokenizer, config["vocab_size"])
        _add_chat_format(writer, source, family)
        _add_tensors(writer, Weights(source), config, family)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _cannot_convert(source: ModelFiles, part: str) -> BadInput:
    return BadInput(
        f"local:{source.name}: HALO cannot convert this model's {part}. It converts only the SmolLM2, "
        "SmolLM3 and Granite 3 families. Name a GGUF build of the model: "
        "local:OWNER/REPOSITORY/FILE.gguf, or a file on disk."
    )


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base((config.get("rope_parameters") or config)["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])


def _add_granite_scales(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], size: int) -> None:
    entries = {index: (text, gguf.TokenType.NORMAL) for text, index in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        entries[added["id"]] = (added["content"], kind)
    vocabulary = [entries.get(index, (f"[PAD{index}]", gguf.TokenType.UNUSED)) for index in range(size)]
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list([text for text, _ in vocabulary])
    writer.add_token_types([kind for _, kind in vocabulary])


def _add_chat_format(writer: gguf.GGUFWriter, source: ModelFiles, family: _Family) -> None:
    # SpecialVocab reads the merges, the special tokens and the chat template from the files in a folder.
    if "chat_template.jinja" in source.sizes:
        source.path("chat_template.jinja")
    special = gguf.SpecialVocab(source.path("tokenizer_config.json").parent, load_merges=True)
    if not special.chat_template:
        raise BadInput(f"local:{source.name} has no chat template. Name the model's Instruct version.")
    if family.template:
        special.chat_template = family.template.read_text(encoding="utf-8")
    special.add_to_gguf(writer, quiet=True)


def _add_tensors(writer: gguf.GGUFWriter, weights: Weights, config: dict[str, Any], family: _Family) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name in weights.names:
        stem, _, suffix = name.rpartition(".")
        tensor = weights[name]
        if stem.endswith("q_proj"):
            tensor = _interleave(tensor, config["num_attention_heads"])
        elif stem.endswith("k_proj"):
            tensor = _interleave(tensor, config["num_key_value_heads"])
        kind = family.matrix_type
        if tensor.ndim == 1:
            kind = gguf.GGMLQuantizationType.F32
        elif stem.endswith(("embed_tokens", "lm_head")):
            # These choose the next token, and suffer most from rounding.
            kind = gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(f"{names[stem]}.{suffix}", gguf.quantize(tensor, kind), raw_dtype=kind)


def _interleave(tensor: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Reorder rows for rotary embeddings: Transformers pairs a head's halves, llama.cpp its neighbours."""
    halves = tensor.reshape(heads, 2, -1, *tensor.shape[1:])
    return halves.swapaxes(1, 2).reshape(tensor.shape)
