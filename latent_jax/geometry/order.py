"""The order parameter Ω."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from latent_jax.errors import InputError, UndefinedResult

GAUSSIAN_OMEGA = 1 - (2 / jnp.pi) ** 0.5
"""Ω of a long Gaussian vector, and so of any long vector in a random basis."""


def omega(h: Float[ArrayLike, "... d"]) -> Float[Array, "..."]:
    """Object integrity, Ω = 1 - ‖h‖₁ / (√d ‖h‖₂) (Eq. 7).

    It runs from 0, when all coordinates are equally large, to 1 - 1/√d, when only one is non-zero.
    A zero vector has no Ω. That is an error, except under `jit`, where it can only be NaN.

    >>> float(omega([0.0, 3.0, 0.0, 0.0]))
    0.5
    """
    vectors = jnp.asarray(h)
    result = _omega(vectors)
    if isinstance(result, jax.core.Tracer) or not jnp.isnan(result).any():
        return result
    if not jnp.isfinite(vectors).all():
        raise InputError("Ω was given a vector that is not finite")
    raise UndefinedResult("Ω is undefined for a zero vector")


@jax.jit
def _omega(h: Float[Array, "... d"]) -> Float[Array, "..."]:
    size = jnp.abs(h.astype(jnp.promote_types(h.dtype, jnp.float32)))
    size /= size.max(-1, keepdims=True)  # Squares then neither overflow nor vanish.
    return jnp.maximum(1 - size.mean(-1) / jnp.sqrt(jnp.square(size).mean(-1)), 0)
