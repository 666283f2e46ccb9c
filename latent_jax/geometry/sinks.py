"""Attention sinks: a few tokens with huge norms, which would otherwise set every statistic."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

MEDIAN_TOKENS = 8192
NORM_RATIO = 5.0


@jax.jit
def token_norms(h: Float[Array, "t d"]) -> Float[Array, "t"]:
    return jnp.linalg.norm(h, axis=-1)


def median_norm(norms: Float[np.ndarray, "t"]) -> float:
    """A layer's typical norm, from the first tokens in corpus order, whatever the batching."""
    return float(np.median(norms[:MEDIAN_TOKENS]))


def find_sinks(
    norms: Float[np.ndarray, "t"], median: float, first_or_special: Bool[np.ndarray, "t"]
) -> Bool[np.ndarray, "t"]:
    """A document's first token, a special token, or one with over 5 times the median norm."""
    return first_or_special | (norms > NORM_RATIO * median)


@jax.jit
def find_ordinary(
    h: Float[Array, "t d"], median: Float[Array, ""], left_out: Bool[Array, "t"]
) -> Bool[Array, "t"]:
    """On the device, the tokens that are neither `left_out` nor sinks by their norm."""
    return ~find_sinks(token_norms(h), median, left_out)  # type: ignore[arg-type, return-value]
