"""Attention as its formula. It holds every score at once, so it only suits a short lane."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from latent_kernels.attention.layout import MASKED, Layout


def attention(
    q: Float[Array, "s n g k"],
    k: Float[Array, "s n k"],
    v: Float[Array, "s n k"],
    layout: Layout,
    score_cap: float | None,
    dtype: DTypeLike,
) -> Float[Array, "s n g k"]:
    scores = jnp.einsum("tngk,snk->ngts", q, k, precision="highest")
    if score_cap is not None:
        scores = score_cap * jnp.tanh(scores / score_cap)
    weights = jax.nn.softmax(jnp.where(layout.visible(0, 0, len(q)), scores, MASKED))
    return jnp.einsum("ngts,snk->tngk", weights, v, precision="highest").astype(dtype)
