"""Llama, and the models that take its layout as it is, such as SmolLM2 and SOLAR."""

import dataclasses
import functools

import numpy as np
from jaxtyping import Float

from latent_jax.errors import InputError
from latent_jax.models.architecture import Architecture
from latent_jax.models.families import llama_like
from latent_jax.models.families.family import Config, Family
from latent_jax.models.families.gguf_format import GgufFormat, GgufOptions
from latent_jax.models.tensors import Tensor, Tensors

# In GGUF, Llama-3.1's RoPE scaling is a tensor that divides the frequencies.
_ROPE_DIVISORS = "rope_freqs.weight"


def _architecture(config: Config) -> Architecture:
    return dataclasses.replace(
        llama_like.architecture(config, config.hidden_act),
        qkv_bias=config.attention_bias,
        output_bias=config.attention_bias,
        mlp_bias=config.mlp_bias,
    )


def _undo_gguf_conventions(
    architecture: Architecture, tensors: Tensors, options: GgufOptions
) -> tuple[Architecture, Tensors]:
    """Biases have no key, and Mistral is stored as a Llama with a window."""
    window = options.get("attention.sliding_window", 0)
    architecture = dataclasses.replace(
        architecture,
        windows=(window,) * architecture.blocks if window else (),
        qkv_bias="blk.0.attn_q.bias" in tensors,
        output_bias="blk.0.attn_output.bias" in tensors,
        mlp_bias="blk.0.ffn_up.bias" in tensors,
    )

    weights = dict(tensors)
    if _ROPE_DIVISORS in weights:
        architecture = _divide_frequencies(architecture, weights.pop(_ROPE_DIVISORS))
    for name, tensor in tensors.items():
        if ".attn_q." in name or ".attn_k." in name:
            read = functools.partial(_read_unpermuted, tensor, architecture.head_size)
            weights[name] = Tensor(tensor.shape, read)
    return architecture, weights


def _divide_frequencies(architecture: Architecture, divisors: Tensor) -> Architecture:
    if divisors.shape != (architecture.head_size // 2,):
        raise InputError(f"the tensor {_ROPE_DIVISORS} has shape {divisors.shape}")
    frequencies = np.array(architecture.rope_frequencies, np.float32) / divisors.read()
    return dataclasses.replace(architecture, rope_frequencies=tuple(frequencies.tolist()))


def _read_unpermuted(tensor: Tensor, head_size: int) -> Float[np.ndarray, "out ..."]:
    """llama.cpp rotates coordinates 2i and 2i + 1 together. We pair i with i + head_size / 2."""
    pairs = tensor.read().reshape(-1, head_size // 2, 2, *tensor.shape[1:])
    return pairs.swapaxes(1, 2).reshape(tensor.shape)


FAMILY = Family(
    name="llama",
    required_keys=(*llama_like.OLDEST_KEYS, "intermediate_size"),
    architecture=_architecture,
    tensor_names=llama_like.TENSOR_NAMES,
    gguf=GgufFormat(
        name="llama", config=llama_like.gguf_config, undo_conventions=_undo_gguf_conventions
    ),
)
