"""A block's keys and values for each row of a batch, and how a new token attends to them.

Axes: b rows, s cached positions, n key-value heads, g query heads for each of those, k a head's
size.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from latent_jax.models.architecture import Architecture
from latent_jax.models.attention import MASKED
from latent_jax.models.layers import precision_for, soft_cap
from latent_kernels import tuning


class Cache(NamedTuple):
    """In the model's dtype. What lies past a row's newest token is finite, and means nothing."""

    keys: Float[Array, "b n s k"]
    values: Float[Array, "b n s k"]

    def extended(
        self, k: Float[Array, "b n k"], v: Float[Array, "b n k"], positions: Int[Array, "b"]
    ) -> "Cache":
        """With one more token in each row."""
        rows, heads, _ = k.shape
        newest = (jnp.arange(rows)[:, None], jnp.arange(heads), positions[:, None])
        return jax.tree.map(
            lambda old, new: old.at[newest].set(new.astype(old.dtype), unique_indices=True),
            self,
            Cache(k, v),
        )


def cache_size(tokens: int) -> int:
    """Positions in a cache that holds `tokens`. There are few sizes, since each one compiles.

    >>> [cache_size(tokens) for tokens in (1, 65, 97, 129, 193, 257)]
    [64, 96, 128, 192, 256, 384]
    """
    size = 64
    while size < tokens:
        is_power_of_two = size.bit_count() == 1
        size += size // 2 if is_power_of_two else size // 3
    return size


def attend(
    architecture: Architecture,
    q: Float[Array, "b n g k"],
    cache: Cache,
    positions: Int[Array, "b"],
    window: Int[Array, ""],
) -> Float[Array, "b n g k"]:
    """Attention of each row's newest token, which is already in the cache."""
    q = q.astype(cache.keys.dtype)
    method = tuning.DECODING().attention
    if method == "cudnn" and _suits_cudnn(architecture, cache):
        return _attend_with_cudnn(q, cache, positions)
    product = functools.partial(
        jnp.einsum, precision=precision_for(q.dtype), preferred_element_type=jnp.float32
    )
    distance = positions[:, None, None, None] - jnp.arange(cache.keys.shape[2])
    scores = soft_cap(product("bngk,bnsk->bngs", q, cache.keys), architecture.score_cap)
    weights = jax.nn.softmax(jnp.where((distance >= 0) & (distance < window), scores, MASKED))
    return product("bngs,bnsk->bngk", weights.astype(q.dtype), cache.values)


def _suits_cudnn(architecture: Architecture, cache: Cache) -> bool:
    """It takes 16-bit numbers from Ampere on, no soft cap, and no window of a row's own."""
    device = jax.local_devices()[0]
    *_, size, head_size = cache.keys.shape
    return (
        device.platform == "gpu"
        and float(device.compute_capability) >= 8
        and cache.keys.dtype != jnp.float32
        and head_size in (64, 128)
        and architecture.score_cap is None
        and all(architecture.window(block) >= size for block in range(architecture.blocks))
    )


def _attend_with_cudnn(
    q: Float[Array, "b n g k"], cache: Cache, positions: Int[Array, "b"]
) -> Float[Array, "b n g k"]:
    """The heads that share keys pose as the tokens of one head, so that keys are read once."""
    attended = jax.nn.dot_product_attention(
        *(array.swapaxes(1, 2) for array in (q, *cache)),
        scale=1.0,
        key_value_seq_lengths=positions + 1,
        implementation="cudnn",
    )
    return attended.swapaxes(1, 2).astype(jnp.float32)
