"""Writes a network as a Hugging Face folder."""

import json
import os
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
import tokenizers
from flax import traverse_util
from tokenizers import decoders, models, pre_tokenizers, processors

from latent_jax import files
from latent_jax.models.families import FAMILIES
from latent_jax.models.weights.matching import name_template
from latent_jax.proving.formats import BOS, EOS, SPECIAL_TOKENS, UNKNOWN
from latent_jax.proving.network import Network, llama_config
from latent_jax.proving.world import World


def save(network: Network, world: World, folder: str | os.PathLike[str]) -> None:
    """Writes the config, the weights and the tokenizer, for `load_model` to open."""
    config = llama_config(network.size, len(world.vocabulary))
    special_tokens = {
        "bos_token": SPECIAL_TOKENS[BOS],
        "eos_token": SPECIAL_TOKENS[EOS],
        "unk_token": SPECIAL_TOKENS[UNKNOWN],
    }
    contents = {
        "model.safetensors": safetensors.numpy.save(_tensors(network), {"format": "pt"}),
        "tokenizer.json": _tokenizer(world).to_str().encode(),
        "tokenizer_config.json": json.dumps(special_tokens).encode(),
        "config.json": json.dumps(config, indent=1).encode(),
    }
    for name, content in contents.items():
        files.write_bytes(Path(folder, name), content)


def _tensors(network: Network) -> dict[str, np.ndarray]:
    family = FAMILIES[network.architecture.family]
    network = jax.device_get(network)

    def name(path: tuple[str, ...], block: int = 0) -> str:
        prefix = "" if "logits" in path else family.tensor_prefix
        return prefix + name_template(path, family.tensor_names).format(block=block)

    ends = traverse_util.flatten_dict(network.embedding | network.head)
    tensors = {name(path): weights for path, weights in ends.items()}
    for path, stacked in traverse_util.flatten_dict(network.blocks).items():
        tensors |= {name(path, block): weights for block, weights in enumerate(stacked)}
    return tensors


def _tokenizer(world: World) -> tokenizers.Tokenizer:
    """One token for each word. Any white space parts words, and each decodes with a space first."""
    ids = {word: token for token, word in enumerate(world.vocabulary)}
    bos = SPECIAL_TOKENS[BOS]
    tokenizer = tokenizers.Tokenizer(models.WordLevel(ids, SPECIAL_TOKENS[UNKNOWN]))
    tokenizer.add_special_tokens(list(SPECIAL_TOKENS))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{bos} $A", special_tokens=[(bos, BOS)]
    )
    tokenizer.decoder = decoders.Replace(tokenizers.Regex("^"), " ")
    return tokenizer
