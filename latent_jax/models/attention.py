"""Attention over a packed lane, a tile at a time, in memory that is linear in its length.

Axes: t queries, s keys, n key-value heads, g query heads for each of those, k a head's size.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

from latent_jax.models.layers import soft_cap
from latent_kernels.attention.layout import MASKED, Layout


class _RunningSoftmax(NamedTuple):
    """Over the keys so far: the top score, and two sums whose weights are relative to it."""

    peak: Float[Array, "n t g 1"]
    total_weight: Float[Array, "n t g 1"]
    weighted_values: Float[Array, "n t g k"]


@dataclasses.dataclass(frozen=True)
class Attention:
    """Softmax attention with scores in float32.

    Attributes:
        score_cap: The soft cap on scores, if the model has one.
        precision: Of the two products.
        tile: Queries and keys in a tile. It divides the length of a lane.
        together: Whether all query tiles advance at once, or one after another.
        operands: The dtype that the operands of both products are rounded to.
    """

    score_cap: float | None
    precision: jax.lax.Precision
    tile: int = 0
    together: bool = True
    operands: str = "float32"

    def scores(
        self, q: Float[Array, "t n g k"], k: Float[Array, "n s k"], visible: Bool[Array, "t s"]
    ) -> Float[Array, "n t g s"]:
        """What goes into the softmax: scaled, capped and masked."""
        scores = self._product("tngk,nsk->ntgs", q, k)
        return jnp.where(visible[:, None], soft_cap(scores, self.score_cap), MASKED)

    def mix(
        self, weights: Float[Array, "n t g s"], v: Float[Array, "n s k"]
    ) -> Float[Array, "n t g k"]:
        return self._product("ntgs,nsk->ntgk", weights, v)

    def _product(self, axes: str, *arrays: Float[Array, "..."]) -> Float[Array, "..."]:
        operands = [array.astype(self.operands) for array in arrays]
        return jnp.einsum(
            axes, *operands, precision=self.precision, preferred_element_type=jnp.float32
        )

    def __call__(
        self,
        q: Float[Array, "t n g k"],
        start: Int[Array, ""],
        k: Float[Array, "n s k"],
        v: Float[Array, "n s k"],
        layout: Layout,
    ) -> Float[Array, "t n g k"]:
        """Attention of the queries in the slots from `start` on."""
        size = self.tile

        def attend(tile: tuple[Float[Array, "t n g k"], Int[Array, ""]]) -> Float[Array, "t n g k"]:
            """A running softmax over only those key tiles that reach this query tile."""
            q, query_start = tile
            needed_so_far = jnp.cumsum(layout.needed(query_start, size))

            def add_keys(step: Int[Array, ""], state: _RunningSoftmax) -> _RunningSoftmax:
                key_start = size * jnp.sum(needed_so_far <= step)
                visible = layout.visible(query_start, key_start, size)
                scores = self.scores(q, _tile(k, key_start, size, axis=1), visible)
                peak = jnp.maximum(state.peak, scores.max(-1, keepdims=True))
                weights = jnp.exp(scores - peak)
                decay = jnp.exp(state.peak - peak)
                return _RunningSoftmax(
                    peak,
                    decay * state.total_weight + weights.sum(-1, keepdims=True),
                    decay * state.weighted_values
                    + self.mix(weights, _tile(v, key_start, size, axis=1)),
                )

            zeros = jnp.zeros_like(q.swapaxes(0, 1))
            state = _RunningSoftmax(zeros[..., :1] + MASKED, zeros[..., :1], zeros)
            state = jax.lax.fori_loop(0, needed_so_far[-1], add_keys, state)
            return (state.weighted_values / jnp.maximum(state.total_weight, 1)).swapaxes(0, 1)

        query_tiles = q.reshape(-1, size, *q.shape[1:])
        query_starts = start + jnp.arange(0, len(q), size)
        tiles = (query_tiles, query_starts)
        attended = jax.vmap(attend)(tiles) if self.together else jax.lax.map(attend, tiles)
        return attended.reshape(q.shape)


def _tile(
    array: Shaped[Array, "..."], start: Int[Array, ""] | int, size: int, axis: int = 0
) -> Shaped[Array, "..."]:
    return jax.lax.dynamic_slice_in_dim(array, start, size, axis)
