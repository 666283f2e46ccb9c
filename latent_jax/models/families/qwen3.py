"""Qwen3: Llama with a norm on each head's queries and keys."""

import dataclasses

from latent_jax.models.architecture import Architecture
from latent_jax.models.families import llama_like
from latent_jax.models.families.family import Config, Family
from latent_jax.models.families.gguf_format import GgufFormat


def _architecture(config: Config) -> Architecture:
    return dataclasses.replace(
        llama_like.architecture(config, config.hidden_act),
        windows=llama_like.windows(config),
        qkv_bias=config.attention_bias,
        output_bias=config.attention_bias,
        qk_norms=True,
    )


FAMILY = Family(
    name="qwen3",
    required_keys=(*llama_like.KEYS, "intermediate_size", "head_dim"),
    architecture=_architecture,
    tensor_names=llama_like.TENSOR_NAMES,
    gguf=GgufFormat(name="qwen3", config=llama_like.gguf_config),
)
