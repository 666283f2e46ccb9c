"""A block's keys and values for each row of a batch, and how a new token attends to them.

Axes: b rows, s cached positions, n key-value heads, g query heads for each of those, k a head's
size.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from latent_jax.models.architecture import Architecture
from latent_jax.models.attention import MASKED
from latent_jax.models.layers import precision_for, soft_cap
from latent_kernels.backends import Backend, choose_backend, native_backend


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


type Attend = Callable[
    [Float[Array, "b n g k"], Cache, Int[Array, "b"], Int[Array, ""], float | None],
    Float[Array, "b n g k"],
]
"""Takes queries, a cache that has their keys, their positions, the window and the soft cap."""


def choose_attention(name: str, architecture: Architecture, dtype: np.dtype, size: int) -> Attend:
    """The version that tuning names, if it can serve this model with a cache of `size`."""
    if name == "cudnn" and _suits_cudnn(architecture, dtype, size):
        return _attend_cudnn
    return _attend_thin if name == "thin" else _attend_plain


def _attend_plain(
    q: Float[Array, "b n g k"],
    cache: Cache,
    positions: Int[Array, "b"],
    window: Int[Array, ""],
    cap: float | None,
) -> Float[Array, "b n g k"]:
    weights = _weights(_product("bngk,bnsk->bngs", q, cache.keys), positions, window, cap)
    return _product("bngs,bnsk->bngk", weights, cache.values)


def _attend_thin(
    q: Float[Array, "b n g k"],
    cache: Cache,
    positions: Int[Array, "b"],
    window: Int[Array, ""],
    cap: float | None,
) -> Float[Array, "b n g k"]:
    """A CPU repacks the right operand of a product, so the cache is never that operand."""
    barrier = jax.lax.optimization_barrier
    queries = barrier(q.mT.astype(cache.keys.dtype))
    scores = barrier(_product("bnsk,bnkg->bnsg", cache.keys, queries)).mT
    weights = barrier(_weights(scores, positions, window, cap))
    return (weights[..., None] * cache.values[:, :, None]).sum(-2)


def _attend_cudnn(
    q: Float[Array, "b n g k"],
    cache: Cache,
    positions: Int[Array, "b"],
    window: Int[Array, ""],
    cap: float | None,
) -> Float[Array, "b n g k"]:
    """Each key-value head poses as a row, and its query heads as that row's tokens.

    So the cache is read once, as it lies.
    """
    rows, heads, _, head_size = q.shape
    operands = (q.astype(cache.keys.dtype), *cache)
    attended = jax.nn.dot_product_attention(
        *(array.reshape(rows * heads, -1, 1, head_size) for array in operands),
        scale=1.0,
        key_value_seq_lengths=jnp.repeat(positions + 1, heads),
        implementation="cudnn",
    )
    return attended.reshape(q.shape).astype(jnp.float32)


def _suits_cudnn(architecture: Architecture, dtype: np.dtype, size: int) -> bool:
    """It takes 16-bit numbers, no soft cap, and no window that hides anything."""
    return (
        native_backend() == "gpu"
        and dtype != jnp.float32
        and architecture.head_size in (64, 128)
        and architecture.score_cap is None
        and all(architecture.window(block) >= size for block in range(architecture.blocks))
        and choose_backend("decoding", _check_cudnn) == "gpu"
    )


def _check_cudnn(_: Backend) -> None:
    """Raises unless cuDNN runs here, and agrees with XLA."""
    rng = np.random.default_rng(0)
    shapes = [(2, 2, tokens, 128) for tokens in (6, 256, 256)]
    q, keys, values = (jnp.asarray(rng.normal(size=shape), jnp.bfloat16) for shape in shapes)
    arguments = (q / 8, Cache(keys, values), np.array([2, 200], np.int32), 256, None)
    found = jax.jit(_attend_cudnn)(*arguments)
    np.testing.assert_allclose(found, jax.jit(_attend_plain)(*arguments), atol=0.05)


def _weights(
    scores: Float[Array, "b n g s"],
    positions: Int[Array, "b"],
    window: Int[Array, ""],
    cap: float | None,
) -> Float[Array, "b n g s"]:
    distance = positions[:, None, None, None] - jnp.arange(scores.shape[-1])
    visible = (distance >= 0) & (distance < window)
    return jax.nn.softmax(jnp.where(visible, soft_cap(scores, cap), MASKED))


def _product(axes: str, x: Float[Array, "..."], y: Float[Array, "..."]) -> Float[Array, "..."]:
    """With operands in the dtype of `y`, and sums in float32."""
    precision = precision_for(y.dtype)
    return jnp.einsum(
        axes, x.astype(y.dtype), y, precision=precision, preferred_element_type=jnp.float32
    )
