"""Writes a transformers checkpoint as GGUF, in the conventions of llama.cpp."""

import json
import re

import gguf
import ml_dtypes  # noqa: F401 (it lets safetensors read bfloat16)
import numpy as np
from gguf import GGMLQuantizationType as Type
from gguf import TokenType
from safetensors.numpy import load_file

_KINDS = {"mistral": "llama", "qwen3_moe": "qwen3moe"}
_OPTIONS = {
    "num_hidden_layers": "block_count",
    "max_position_embeddings": "context_length",
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "sliding_window": "attention.sliding_window",
    "num_local_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
    "n_layer": "block_count",
    "n_positions": "context_length",
    "n_embd": "embedding_length",
    "n_inner": "feed_forward_length",
    "n_head": "attention.head_count",
    "layer_norm_epsilon": "attention.layer_norm_epsilon",
}


def write(path, keys, tensors, matrix_type=Type.F32):
    """A key whose value is None is left out."""
    writer = gguf.GGUFWriter(path, keys["general.architecture"])
    for key, value in keys.items():
        if value is not None and key != "general.architecture":
            unsigned = type(value) is int
            kind = gguf.GGUFValueType.UINT32 if unsigned else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key, value, kind)
    for name, tensor in tensors.items():
        if tensor.dtype == np.float32 and tensor.ndim > 1:
            writer.add_tensor(name, gguf.quantize(tensor, matrix_type), raw_dtype=matrix_type)
        else:
            writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def convert(folder):
    """The keys and tensors of the model in a folder, without its vocabulary."""
    config = json.loads((folder / "config.json").read_text())
    kind = _KINDS.get(config["model_type"], config["model_type"])
    options = {key: config[name] for name, key in _OPTIONS.items() if config.get(name)}
    head_size = config.get("head_dim") or (
        options["embedding_length"] // options["attention.head_count"]
    )
    tensors = _convert_tensors(folder, kind, config, options["block_count"], head_size)
    if kind != "gpt2":
        rope = config.get("rope_parameters", config)
        options["rope.freq_base"] = float(rope["rope_theta"])
        options["attention.key_length"] = options["attention.value_length"] = head_size
        if rope.get("rope_type") == "llama3":
            tensors["rope_freqs.weight"] = _llama3_divisors(rope, head_size)
    if config.get("norm_topk_prob") is False:
        options["expert_weights_norm"] = False
    keys = {f"{kind}.{key}": value for key, value in options.items()}
    return {"general.architecture": kind} | keys, tensors


def _convert_tensors(folder, kind, config, blocks, head_size):
    architecture = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == kind)
    names = gguf.get_tensor_name_map(architecture, blocks)
    source = load_file(folder / "model.safetensors")
    for first in [name for name in source if ".experts.0." in name]:
        each = [
            first.replace("experts.0", f"experts.{e}") for e in range(config["num_local_experts"])
        ]
        source[first.replace("experts.0", "experts")] = np.stack([source.pop(n) for n in each])

    tensors = {}
    for name, stored in source.items():
        x = stored.astype(np.float32)
        if kind == "gpt2" and ".c_" in name:
            x = x.T
        if kind == "llama" and re.search("[qk]_proj", name):
            one_head = np.stack([np.arange(head_size // 2), np.arange(head_size // 2, head_size)])
            x = x[np.add.outer(np.arange(0, len(x), head_size), one_head.T.ravel()).ravel()]
        if kind == "gemma2" and "norm" in name:
            x = x + 1
        if kind == "gemma2" and "q_proj" in name:  # The format has no key for the query scale.
            x = x * (head_size / config["query_pre_attn_scalar"]) ** 0.5
        tensors[names.get_name(name, try_suffixes=(".weight", ".bias"))] = np.ascontiguousarray(x)
    return tensors


def _llama3_divisors(rope, head_size):
    wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, head_size, 2) / head_size)
    turns = rope["original_max_position_embeddings"] / wavelengths
    ends = [rope["low_freq_factor"], rope["high_freq_factor"]]
    return np.float32(1 / np.interp(turns, ends, [1 / rope["factor"], 1]))


def byte_level_keys(tokenizer_json, pre, **settings):
    """The keys of a byte-level BPE vocabulary, from the text of its `tokenizer.json`."""
    content = json.loads(tokenizer_json)
    added = content["added_tokens"]
    merges = content["model"]["merges"]
    ids = content["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    kinds = {t["id"]: TokenType.CONTROL if t["special"] else TokenType.USER_DEFINED for t in added}
    return _tokenizer_keys(
        model="gpt2",
        pre=pre,
        tokens=sorted(ids, key=ids.get),
        token_type=[int(kinds.get(id_, TokenType.NORMAL)) for id_ in range(len(ids))],
        merges=[merge if isinstance(merge, str) else " ".join(merge) for merge in merges],
        **settings,
    )


def sentencepiece_keys(pieces, **settings):
    """The keys of a vocabulary of <unk>, <s>, </s> and then `pieces`, the best first."""
    kinds = [TokenType.BYTE if piece.startswith("<0x") else TokenType.NORMAL for piece in pieces]
    keys = {
        "model": "llama",
        "tokens": ["<unk>", "<s>", "</s>", *pieces],
        "token_type": list(map(int, [TokenType.UNKNOWN, *[TokenType.CONTROL] * 2, *kinds])),
        "scores": [-float(id_) for id_ in range(3 + len(pieces))],
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    return _tokenizer_keys(**keys | settings)


def _tokenizer_keys(**keys):
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
