"""Qwen3 with a mixture of experts in place of each MLP."""

import dataclasses
from typing import Any

from latent_jax.models.architecture import Architecture
from latent_jax.models.families import llama_like, qwen3
from latent_jax.models.families.family import Config, Family
from latent_jax.models.families.gguf_format import GGUF_TENSOR_NAMES, GgufFormat, GgufOptions

_TENSOR_NAMES = llama_like.TENSOR_NAMES | {
    "mlp.router": "layers.{block}.mlp.gate",
    "mlp.gate": "layers.{block}.mlp.experts.{expert}.gate_proj.weight",
    "mlp.up": "layers.{block}.mlp.experts.{expert}.up_proj.weight",
    "mlp.down": "layers.{block}.mlp.experts.{expert}.down_proj.weight",
}

# Here the experts are already stacked.
_GGUF_TENSOR_NAMES = GGUF_TENSOR_NAMES | {
    "mlp.router": "blk.{block}.ffn_gate_inp",
    "mlp.gate": "blk.{block}.ffn_gate_exps.weight",
    "mlp.up": "blk.{block}.ffn_up_exps.weight",
    "mlp.down": "blk.{block}.ffn_down_exps.weight",
}


def _architecture(config: Config) -> Architecture:
    return dataclasses.replace(
        qwen3.FAMILY.architecture(config),
        hidden=config.moe_intermediate_size,
        experts=config.num_experts,
        experts_per_token=config.num_experts_per_tok,
        renormalise_experts=config.norm_topk_prob,
    )


def _gguf_config(options: GgufOptions) -> dict[str, Any]:
    return llama_like.gguf_config(options) | {
        "num_experts": options["expert_count"],
        "num_experts_per_tok": options["expert_used_count"],
        "moe_intermediate_size": options["expert_feed_forward_length"],
        "norm_topk_prob": options.get("expert_weights_norm", True),
    }


FAMILY = Family(
    name="qwen3_moe",
    required_keys=(*llama_like.KEYS, "moe_intermediate_size", "num_experts", "num_experts_per_tok"),
    required_switches=("norm_topk_prob",),
    key_aliases={"num_local_experts": "num_experts"},
    architecture=_architecture,
    tensor_names=_TENSOR_NAMES,
    gguf=GgufFormat(name="qwen3moe", config=_gguf_config, tensor_names=_GGUF_TENSOR_NAMES),
)
