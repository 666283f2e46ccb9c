"""Mistral: Llama with a sliding window. Its GGUF files say `llama`, and are read as that."""

import dataclasses

from latent_jax.models.architecture import Architecture
from latent_jax.models.families import llama_like
from latent_jax.models.families.family import Config, Family


def _architecture(config: Config) -> Architecture:
    return dataclasses.replace(
        llama_like.architecture(config, config.hidden_act),
        windows=llama_like.windows(config),
    )


FAMILY = Family(
    name="mistral",
    required_keys=(*llama_like.KEYS, "intermediate_size"),
    required_switches=("sliding_window",),
    architecture=_architecture,
    tensor_names=llama_like.TENSOR_NAMES,
)
