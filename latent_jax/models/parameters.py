"""The table from a checkpoint's tensor names to the decoder's parameters."""

import dataclasses
import functools
import math
import re
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from latent_jax.errors import InputError
from latent_jax.models.architecture import Architecture
from latent_jax.models.decoder import Block, Embedding, Head
from latent_jax.models.tensors import Tensor, split_fused, stack

Params = dict[str, Any]

# The start of a parameter's path, and the start of its tensor's name.
_LLAMA = {
    "tokens": "embed_tokens.weight",
    "norm": "norm",
    "logits": "lm_head",
    "attention_norm": "layers.{}.input_layernorm",
    "query": "layers.{}.self_attn.q_proj",
    "key": "layers.{}.self_attn.k_proj",
    "value": "layers.{}.self_attn.v_proj",
    "output": "layers.{}.self_attn.o_proj",
    "query_norm": "layers.{}.self_attn.q_norm",
    "key_norm": "layers.{}.self_attn.k_norm",
    "mlp_norm": "layers.{}.post_attention_layernorm",
    "mlp.gate": "layers.{}.mlp.gate_proj",
    "mlp.up": "layers.{}.mlp.up_proj",
    "mlp.down": "layers.{}.mlp.down_proj",
    "mlp.router": "layers.{}.mlp.gate",
}
_GEMMA2 = _LLAMA | {
    "attention_output_norm": "layers.{}.post_attention_layernorm",
    "mlp_norm": "layers.{}.pre_feedforward_layernorm",
    "mlp_output_norm": "layers.{}.post_feedforward_layernorm",
}
_GPT2 = {
    "tokens": "wte.weight",
    "positions": "wpe.weight",
    "norm": "ln_f",
    "logits": "lm_head",
    "attention_norm": "h.{}.ln_1",
    "query": "h.{}.attn.c_attn.query",
    "key": "h.{}.attn.c_attn.key",
    "value": "h.{}.attn.c_attn.value",
    "output": "h.{}.attn.c_proj",
    "mlp_norm": "h.{}.ln_2",
    "mlp.up": "h.{}.mlp.c_fc",
    "mlp.down": "h.{}.mlp.c_proj",
}
_NAMES = {"gemma2": _GEMMA2, "gpt2": _GPT2}


@dataclasses.dataclass(frozen=True)
class Parts:
    """One parameter tree for each part of the decoder."""

    embedding: Params
    blocks: list[Params]
    head: Params


@functools.cache
def parameter_shapes(architecture: Architecture) -> Parts:
    """The shape of every parameter, at no cost."""
    key, ids = jax.random.key(0), jnp.zeros(1, jnp.int32)
    h = jax.ShapeDtypeStruct((1, architecture.width), jnp.float32)
    return Parts(
        jax.eval_shape(Embedding(architecture).init, key, ids, ids)["params"],
        [jax.eval_shape(Block(architecture).init, key, h, ids)["params"]] * architecture.blocks,
        jax.eval_shape(Head(architecture).init, key, h)["params"],
    )


def count_parameters(architecture: Architecture) -> int:
    """The number of parameters, with a tied head counted once."""
    shapes = jax.tree.leaves(vars(parameter_shapes(architecture)))
    tied = architecture.tied_head * architecture.vocabulary * architecture.width
    return sum(math.prod(leaf.shape) for leaf in shapes) - tied


def match_tensors(architecture: Architecture, tensors: Mapping[str, Tensor]) -> Parts:
    """The tensor of every parameter, from tensors under transformers' names."""
    plain = {re.sub(r"^(model|transformer)\.", "", name): t for name, t in tensors.items()}
    if architecture.family == "gpt2":  # It stores its matrices transposed.
        plain = {name: t.then(np.transpose) if ".c_" in name else t for name, t in plain.items()}
        plain = split_fused(plain, "c_attn", ["c_attn.query", "c_attn.key", "c_attn.value"])
    return assign_tensors(architecture, plain, _NAMES.get(architecture.family, _LLAMA))


def assign_tensors(
    architecture: Architecture, tensors: Mapping[str, Tensor], names: Mapping[str, str]
) -> Parts:
    """The tensor of every parameter. A missing, misshapen or unused tensor is an error."""
    unused = dict(tensors)
    if architecture.tied_head and names["tokens"] in unused:
        unused.setdefault(f"{names['logits']}.weight", unused[names["tokens"]])

    def take(name: str, shape: tuple[int, ...]) -> Tensor:
        if len(shape) == 3 and ".mlp." in name:  # transformers stores each expert on its own.
            expert_name = name.replace(".mlp.", ".mlp.experts.{}.") + ".weight"
            return stack([take(expert_name.format(e), shape[1:]) for e in range(shape[0])])
        if name not in unused:
            raise InputError(f"the checkpoint lacks the tensor {name}")
        if (found := unused[name].shape) != shape:
            raise InputError(f"the tensor {name} has shape {found}, but the config says {shape}")
        return unused.pop(name)

    def match(shapes: Params, block: int = 0) -> Params:
        def tensor_for(path: tuple[Any, ...], leaf: jax.ShapeDtypeStruct) -> Tensor:
            suffix = path[-1:] if path[-1] in ("weight", "bias") else ()
            module = ".".join(path[: len(path) - len(suffix)])
            return take(".".join([names[module].format(block), *suffix]), leaf.shape)

        return dict(traverse_util.path_aware_map(tensor_for, shapes))

    shapes = parameter_shapes(architecture)
    blocks = [match(block, index) for index, block in enumerate(shapes.blocks)]
    parts = Parts(match(shapes.embedding), blocks, match(shapes.head))
    if unused:
        raise InputError(f"the checkpoint has a tensor that we do not use: {min(unused)}")
    return parts
