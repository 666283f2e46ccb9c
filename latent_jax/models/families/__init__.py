"""The model families. Each has a module, which declares all that sets it apart as a `Family`."""

from collections.abc import Mapping
from typing import Any

from latent_jax.errors import InputError
from latent_jax.models.architecture import Architecture
from latent_jax.models.families import gemma2, gpt2, llama, mistral, qwen2, qwen3, qwen3_moe
from latent_jax.models.families.family import Family

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        gemma2.FAMILY,
        gpt2.FAMILY,
        llama.FAMILY,
        mistral.FAMILY,
        qwen2.FAMILY,
        qwen3.FAMILY,
        qwen3_moe.FAMILY,
    )
}


def read_architecture(config: Mapping[str, Any]) -> Architecture:
    """The architecture that a `config.json` describes, in its old or new spelling."""
    name = config.get("model_type")
    if not isinstance(name, str) or name not in FAMILIES:
        raise InputError(f"unknown model family {name!r}: we support {', '.join(FAMILIES)}")
    return FAMILIES[name].read_config(config)
