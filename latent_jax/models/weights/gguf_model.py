"""The architecture and parameters of a GGUF file, with llama.cpp's conventions undone."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from latent_jax.errors import InputError
from latent_jax.models.architecture import Architecture, read_architecture
from latent_jax.models.parameters import Parts, assign_tensors
from latent_jax.models.tensors import Tensor, split_fused
from latent_jax.models.weights.gguf_file import Metadata

_FAMILIES = {
    "gemma2": "gemma2",
    "gpt2": "gpt2",
    "llama": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen3moe": "qwen3_moe",
}

# The start of a parameter's path, and the start of its tensor's name.
_NAMES = {
    "tokens": "token_embd.weight",
    "positions": "position_embd.weight",
    "norm": "output_norm",
    "logits": "output",
    "attention_norm": "blk.{}.attn_norm",
    "query": "blk.{}.attn_q",
    "key": "blk.{}.attn_k",
    "value": "blk.{}.attn_v",
    "output": "blk.{}.attn_output",
    "query_norm": "blk.{}.attn_q_norm",
    "key_norm": "blk.{}.attn_k_norm",
    "attention_output_norm": "blk.{}.post_attention_norm",
    "mlp_norm": "blk.{}.ffn_norm",
    "mlp.gate": "blk.{}.ffn_gate",
    "mlp.up": "blk.{}.ffn_up",
    "mlp.down": "blk.{}.ffn_down",
    "mlp_output_norm": "blk.{}.post_ffw_norm",
}
_EXPERT_NAMES = _NAMES | {
    "mlp.router": "blk.{}.ffn_gate_inp",
    "mlp.gate": "blk.{}.ffn_gate_exps.weight",
    "mlp.up": "blk.{}.ffn_up_exps.weight",
    "mlp.down": "blk.{}.ffn_down_exps.weight",
}

# Options that leave the computation as it is.
_HARMLESS = {
    "pooling_type",
    "rope.scaling.finetuned",
    "rope.scaling.original_context_length",
    "vocab_size",
}


class _Options:
    """The keys under the architecture's name. One that is set but never read is not implemented."""

    def __init__(self, metadata: Metadata, kind: str) -> None:
        self._metadata, self._prefix = metadata, f"{kind}."
        self._read = set(_HARMLESS)

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return self._metadata[self._prefix + key]

    def get(self, key: str, default: Any) -> Any:
        return self[key] if self._prefix + key in self._metadata else default

    def require(self, key: str, value: Any) -> None:
        if self.get(key, value) != value:
            raise self._refusal(self._prefix + key)

    def refuse_the_rest(self) -> None:
        for key, value in self._metadata.items():
            unread = key.startswith(self._prefix) and key[len(self._prefix) :] not in self._read
            if unread and value:
                raise self._refusal(key)

    def _refusal(self, key: str) -> InputError:
        return InputError(f"the model's option {key}={self._metadata[key]!r} is not implemented")


def read_model(metadata: Metadata, tensors: Mapping[str, Tensor]) -> tuple[Architecture, Parts]:
    """What the file's keys describe, and the tensor of every parameter."""
    kind = metadata["general.architecture"]
    if kind not in _FAMILIES:
        raise InputError(f"unknown GGUF architecture {kind!r}: we support {', '.join(_FAMILIES)}")
    if _NAMES["tokens"] not in tensors:
        raise InputError(f"the checkpoint lacks the tensor {_NAMES['tokens']}")
    tensors = dict(tensors)
    a = _architecture(kind, _Options(metadata, kind), tensors)

    if kind == "gpt2":
        tensors = split_fused(tensors, "attn_qkv", ["attn_q", "attn_k", "attn_v"])
    if kind == "llama":
        for name, tensor in tensors.items():
            if ".attn_q." in name or ".attn_k." in name:
                read = functools.partial(_unpermuted, tensor, a.head_size)
                tensors[name] = Tensor(tensor.shape, read)
        if divisors := tensors.pop("rope_freqs.weight", None):  # Llama-3.1's RoPE scaling.
            if divisors.shape != (a.head_size // 2,):
                raise InputError(f"the tensor rope_freqs.weight has shape {divisors.shape}")
            frequencies = np.array(a.rope_frequencies, np.float32) / divisors.read()
            a = dataclasses.replace(a, rope_frequencies=tuple(frequencies.tolist()))
    return a, assign_tensors(a, tensors, _EXPERT_NAMES if a.experts else _NAMES)


def _architecture(kind: str, options: _Options, tensors: Mapping[str, Tensor]) -> Architecture:
    config = (_gpt2_config(options) if kind == "gpt2" else _rotary_config(kind, options)) | {
        "model_type": _FAMILIES[kind],
        "vocab_size": tensors[_NAMES["tokens"]].shape[0],
        "tie_word_embeddings": "output.weight" not in tensors,
        "bos_token_id": None,
        "eos_token_id": None,
    }
    a = read_architecture(config)
    options.require("attention.causal", True)
    options.require("attention.head_count_kv", a.kv_heads)
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        options.require(key, a.head_size)
    if kind == "llama":  # Mistral is stored as Llama, and biases have no key.
        window = options.get("attention.sliding_window", 0)
        a = dataclasses.replace(
            a,
            windows=(window,) * a.blocks if window else (),
            qkv_bias="blk.0.attn_q.bias" in tensors,
            output_bias="blk.0.attn_output.bias" in tensors,
            mlp_bias="blk.0.ffn_up.bias" in tensors,
        )
    options.refuse_the_rest()
    return dataclasses.replace(a, norm_offset=0.0)  # Gemma's norms are stored with the 1 added.


def _gpt2_config(options: _Options) -> dict[str, Any]:
    return {
        "n_embd": options["embedding_length"],
        "n_layer": options["block_count"],
        "n_head": options["attention.head_count"],
        "n_inner": options["feed_forward_length"],
        "n_positions": options["context_length"],
        "layer_norm_epsilon": options["attention.layer_norm_epsilon"],
    }


def _rotary_config(kind: str, options: _Options) -> dict[str, Any]:
    """The file's keys as `config.json` spells them. Where one is optional, llama.cpp's default."""
    width, heads = options["embedding_length"], options["attention.head_count"]
    if not isinstance(heads, int) or heads < 1:
        raise InputError(f"the model's option {kind}.attention.head_count={heads!r} is not valid")
    scaling = options.get("rope.scaling.type", "linear")
    factor = options.get("rope.scaling.factor", 0) or options.get("rope.scale_linear", 0) or 1.0
    config = {
        "hidden_size": width,
        "num_hidden_layers": options["block_count"],
        "num_attention_heads": heads,
        "num_key_value_heads": options.get("attention.head_count_kv", heads),
        "head_dim": options.get("attention.key_length", width // heads),
        "intermediate_size": options["feed_forward_length"],
        "max_position_embeddings": options["context_length"],
        "rms_norm_eps": options["attention.layer_norm_rms_epsilon"],
        "rope_parameters": {"rope_theta": options.get("rope.freq_base", 10000.0)}
        | ({} if scaling == "none" else {"rope_type": scaling, "factor": factor}),
    }
    if kind == "qwen3moe":
        config |= {
            "num_experts": options["expert_count"],
            "num_experts_per_tok": options["expert_used_count"],
            "moe_intermediate_size": options["expert_feed_forward_length"],
            "norm_topk_prob": options.get("expert_weights_norm", True),
        }
    if kind == "gemma2":
        # The query scale has no key. Only the 27B model, of 46 blocks, departs from the head size.
        is_27b = config["num_hidden_layers"] == 46
        config |= {
            "query_pre_attn_scalar": width // heads if is_27b else config["head_dim"],
            "sliding_window": options.get("attention.sliding_window", 4096),
            "attn_logit_softcapping": options.get("attn_logit_softcapping", 50.0),
            "final_logit_softcapping": options.get("final_logit_softcapping", 30.0),
        }
    return config


def _unpermuted(tensor: Tensor, head_size: int) -> np.ndarray:
    """For Llama, llama.cpp rotates coordinates 2i and 2i + 1 together; we pair i with i + k/2."""
    pairs = tensor.read().reshape(-1, head_size // 2, 2, *tensor.shape[1:])
    return pairs.swapaxes(1, 2).reshape(tensor.shape)
