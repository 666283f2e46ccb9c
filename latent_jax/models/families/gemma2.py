"""Gemma-2: Llama with soft caps, a scaled embedding, and norms after attention and the MLP."""

import dataclasses
from typing import Any

from latent_jax.models.architecture import Architecture
from latent_jax.models.families import llama_like
from latent_jax.models.families.family import Config, Family
from latent_jax.models.families.gguf_format import GgufFormat, GgufOptions
from latent_jax.models.tensors import Tensors

_TENSOR_NAMES = llama_like.TENSOR_NAMES | {
    "attention_output_norm": "layers.{block}.post_attention_layernorm",
    "mlp_norm": "layers.{block}.pre_feedforward_layernorm",
    "mlp_output_norm": "layers.{block}.post_feedforward_layernorm",
}

_BLOCKS_OF_27B = 46


def _architecture(config: Config) -> Architecture:
    return dataclasses.replace(
        llama_like.architecture(config, config.hidden_activation),
        windows=llama_like.windows(config),
        qkv_bias=config.attention_bias,
        output_bias=config.attention_bias,
        query_scale=config.query_pre_attn_scalar**-0.5,
        norm_offset=1.0,
        output_norms=True,
        embedding_scale=config.hidden_size**0.5,
        score_cap=config.attn_logit_softcapping,
        logit_cap=config.final_logit_softcapping,
    )


def _gguf_config(options: GgufOptions) -> dict[str, Any]:
    config = llama_like.gguf_config(options)
    # The query scale has no key. Only the 27B model departs from the head size.
    if config["num_hidden_layers"] == _BLOCKS_OF_27B:
        query_scalar = config["hidden_size"] // config["num_attention_heads"]
    else:
        query_scalar = config["head_dim"]
    return config | {
        "query_pre_attn_scalar": query_scalar,
        "sliding_window": options.get("attention.sliding_window", 4096),
        "attn_logit_softcapping": options.get("attn_logit_softcapping", 50.0),
        "final_logit_softcapping": options.get("final_logit_softcapping", 30.0),
    }


def _undo_gguf_conventions(
    architecture: Architecture, tensors: Tensors, options: GgufOptions
) -> tuple[Architecture, Tensors]:
    """The norms' weights are stored with the 1 already added."""
    return dataclasses.replace(architecture, norm_offset=0.0), tensors


FAMILY = Family(
    name="gemma2",
    required_keys=(*llama_like.KEYS, "intermediate_size", "head_dim", "query_pre_attn_scalar"),
    required_switches=("attn_logit_softcapping", "final_logit_softcapping", "sliding_window"),
    architecture=_architecture,
    tensor_names=_TENSOR_NAMES,
    gguf=GgufFormat(name="gemma2", config=_gguf_config, undo_conventions=_undo_gguf_conventions),
)
