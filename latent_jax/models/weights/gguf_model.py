"""The architecture and parameters of a GGUF file, with llama.cpp's conventions undone."""

from latent_jax.errors import InputError
from latent_jax.models.architecture import Architecture
from latent_jax.models.families import FAMILIES
from latent_jax.models.families.family import Family
from latent_jax.models.families.gguf_format import GgufFormat, GgufOptions
from latent_jax.models.parameters import Parts
from latent_jax.models.tensors import Tensors
from latent_jax.models.weights.gguf_file import Metadata
from latent_jax.models.weights.matching import match_tensors


def read_model(metadata: Metadata, tensors: Tensors) -> tuple[Architecture, Parts]:
    """What the file's keys describe, and the tensor of every parameter."""
    family, gguf = _find_family(metadata["general.architecture"])
    names = gguf.tensor_names
    if names["tokens"] not in tensors:
        raise InputError(f"the checkpoint lacks the tensor {names['tokens']}")

    options = GgufOptions(metadata, gguf.name)
    config = gguf.config(options) | {
        "model_type": family.name,
        "vocab_size": tensors[names["tokens"]].shape[0],
        "tie_word_embeddings": f"{names['logits']}.weight" not in tensors,
        "bos_token_id": None,
        "eos_token_id": None,
    }
    architecture = family.read_config(config)
    options.require("attention.causal", True)
    options.require("attention.head_count_kv", architecture.kv_heads)
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        options.require(key, architecture.head_size)

    architecture, tensors = gguf.undo_conventions(architecture, tensors, options)
    options.refuse_unread()
    return architecture, match_tensors(architecture, tensors, names)


def _find_family(name: str) -> tuple[Family, GgufFormat]:
    known = {family.gguf.name: (family, family.gguf) for family in FAMILIES.values() if family.gguf}
    if name not in known:
        raise InputError(f"unknown GGUF architecture {name!r}: we support {', '.join(known)}")
    return known[name]
