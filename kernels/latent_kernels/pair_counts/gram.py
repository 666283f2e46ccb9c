"""Gram matrices of booleans in plain XLA: bits on a CPU, int8 products on an accelerator."""

import functools

import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Integer, UInt


def gram(
    left: Bool[Array, "Q D A"], right: Bool[Array, "Q D B"], dtype: DTypeLike
) -> Integer[Array, "A Q B"]:
    """Σ_d left[q, d, a] ∧ right[q, d, b], in the form that suits the platform compiled for."""
    return lax.platform_dependent(
        left,
        right,
        cpu=functools.partial(by_popcount, dtype=dtype),
        default=functools.partial(by_product, dtype=dtype),
    )


def by_product(
    left: Bool[Array, "Q D A"], right: Bool[Array, "Q D B"], dtype: DTypeLike
) -> Integer[Array, "A Q B"]:
    """A batch of int8 products into int32, which tensor cores run."""
    operands = left.astype(jnp.int8), right.astype(jnp.int8)
    return jnp.einsum("QDA,QDB->AQB", *operands, preferred_element_type=jnp.int32).astype(dtype)


def by_popcount(
    left: Bool[Array, "Q D A"], right: Bool[Array, "Q D B"], dtype: DTypeLike
) -> Integer[Array, "A Q B"]:
    """AND and popcount over documents packed into words.

    The words are as wide as the counts, so that the loop over B fills every vector lane and
    converts nothing.
    """
    word = jnp.dtype(f"uint{jnp.iinfo(dtype).bits}")
    both = pack(left, word).transpose(2, 0, 1)[..., None] & pack(right, word)
    return lax.population_count(both).sum(axis=2, dtype=word).astype(dtype)


def pack(holds: Bool[Array, "Q D P"], word: DTypeLike) -> UInt[Array, "Q W P"]:
    """One bit for each document."""
    bits = jnp.iinfo(word).bits
    holds = jnp.pad(holds, ((0, 0), (0, -holds.shape[1] % bits), (0, 0)))
    holds = holds.reshape(holds.shape[0], -1, bits, holds.shape[2])
    return (holds.astype(word) << jnp.arange(bits, dtype=word)[:, None]).sum(axis=2, dtype=word)
