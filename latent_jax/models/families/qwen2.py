"""Qwen2 and Qwen2.5: Llama with biases on the queries, keys and values."""

import dataclasses

from latent_jax.models.architecture import Architecture
from latent_jax.models.families import llama_like
from latent_jax.models.families.family import Config, Family
from latent_jax.models.families.gguf_format import GgufFormat


def _architecture(config: Config) -> Architecture:
    return dataclasses.replace(
        llama_like.architecture(config, config.hidden_act),
        windows=llama_like.windows(config),
        qkv_bias=True,
    )


FAMILY = Family(
    name="qwen2",
    required_keys=(*llama_like.KEYS, "intermediate_size"),
    architecture=_architecture,
    tensor_names=llama_like.TENSOR_NAMES,
    gguf=GgufFormat(name="qwen2", config=llama_like.gguf_config),
)
