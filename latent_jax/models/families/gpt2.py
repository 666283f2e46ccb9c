"""GPT-2: learned positions, layer norms, biases everywhere, and an MLP with no gate."""

from typing import Any

import numpy as np

from latent_jax.models.architecture import Architecture
from latent_jax.models.families.family import Config, Family, read_activation
from latent_jax.models.families.gguf_format import GgufFormat, GgufOptions
from latent_jax.models.tensors import Tensors, split_fused

_TENSOR_NAMES = {
    "tokens": "wte.weight",
    "positions": "wpe.weight",
    "norm": "ln_f",
    "logits": "lm_head",
    "attention_norm": "h.{block}.ln_1",
    "query": "h.{block}.attn.c_attn.query",
    "key": "h.{block}.attn.c_attn.key",
    "value": "h.{block}.attn.c_attn.value",
    "output": "h.{block}.attn.c_proj",
    "mlp_norm": "h.{block}.ln_2",
    "mlp.up": "h.{block}.mlp.c_fc",
    "mlp.down": "h.{block}.mlp.c_proj",
}


def _architecture(config: Config) -> Architecture:
    head_size = config.n_embd // config.n_head
    return Architecture(
        family=config.model_type,
        vocabulary=config.vocab_size,
        width=config.n_embd,
        blocks=config.n_layer,
        heads=config.n_head,
        kv_heads=config.n_head,
        head_size=head_size,
        hidden=config.n_inner or 4 * config.n_embd,
        context=config.n_positions,
        norm_epsilon=config.layer_norm_epsilon,
        query_scale=head_size**-0.5 if config.scale_attn_weights else 1.0,
        tied_head=config.tie_word_embeddings,
        activation=read_activation(config.activation_function),
        layer_norm=True,
        gated=False,
        qkv_bias=True,
        output_bias=True,
        mlp_bias=True,
    )


def _rearrange(architecture: Architecture, tensors: Tensors) -> Tensors:
    """The blocks' matrices are stored as [in, out], with queries, keys and values in one."""
    transposed = {
        name: tensor.then(np.transpose) if ".c_" in name else tensor
        for name, tensor in tensors.items()
    }
    return split_fused(transposed, "c_attn", ["c_attn.query", "c_attn.key", "c_attn.value"])


def _gguf_config(options: GgufOptions) -> dict[str, Any]:
    return {
        "n_embd": options["embedding_length"],
        "n_layer": options["block_count"],
        "n_head": options["attention.head_count"],
        "n_inner": options["feed_forward_length"],
        "n_positions": options["context_length"],
        "layer_norm_epsilon": options["attention.layer_norm_epsilon"],
    }


def _undo_gguf_conventions(
    architecture: Architecture, tensors: Tensors, options: GgufOptions
) -> tuple[Architecture, Tensors]:
    """Queries, keys and values are still in one matrix, though no longer transposed."""
    return architecture, split_fused(tensors, "attn_qkv", ["attn_q", "attn_k", "attn_v"])


FAMILY = Family(
    name="gpt2",
    required_keys=(
        "vocab_size",
        "n_embd",
        "n_layer",
        "n_head",
        "n_positions",
        "layer_norm_epsilon",
    ),
    architecture=_architecture,
    tensor_names=_TENSOR_NAMES,
    tensor_prefix="transformer.",
    buffers=(".attn.bias", ".attn.masked_bias"),
    rearrange=_rearrange,
    gguf=GgufFormat(name="gpt2", config=_gguf_config, undo_conventions=_undo_gguf_conventions),
)
