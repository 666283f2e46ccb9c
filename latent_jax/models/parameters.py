"""The shapes and the number of the decoder's parameters."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp

from latent_jax.models.architecture import Architecture
from latent_jax.models.decoder import Block, Embedding, Head

Params = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Parts:
    """One parameter tree for each part of the decoder."""

    embedding: Params
    blocks: list[Params]
    head: Params


@functools.cache
def parameter_shapes(architecture: Architecture) -> Parts:
    """The shape of every parameter, at no cost."""
    key = jax.random.key(0)
    ids = jnp.zeros(1, jnp.int32)
    h = jax.ShapeDtypeStruct((1, architecture.width), jnp.float32)
    embedding = jax.eval_shape(Embedding(architecture).init, key, ids, ids)["params"]
    block = jax.eval_shape(Block(architecture).init, key, h, ids)["params"]
    head = jax.eval_shape(Head(architecture).init, key, h)["params"]
    return Parts(embedding, [block] * architecture.blocks, head)


def count_parameters(architecture: Architecture) -> int:
    """The number of parameters, with a tied head counted once."""
    leaves = jax.tree.leaves(vars(parameter_shapes(architecture)))
    count = sum(math.prod(leaf.shape) for leaf in leaves)
    if architecture.tied_head:
        count -= architecture.vocabulary * architecture.width
    return count
