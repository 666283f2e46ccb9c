"""The packed form of a sparse code, which every back end shares.

With W words to a token and layer, bit b of word w stands for feature b * W + w. Packing is then
an elementwise OR of whole tiles, with no movement between vector lanes.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

BITS = 32


def pad_axis(array: Array, axis: int, multiple: int) -> Array:
    """Appends zeros along `axis`, up to a multiple of `multiple`."""
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return jnp.pad(array, widths)


def pad_features(
    weights: Float[Array, "L C d"], bias: Float[Array, "L C"], multiple: int
) -> tuple[Float[Array, "L padded d"], Float[Array, "L padded"]]:
    """Appends features that are never active."""
    return pad_axis(weights, 1, multiple), pad_axis(bias, 1, multiple)


def count_active(bits: UInt32[Array, "L T W"]) -> Int[Array, "L T"]:
    """How many features are active at each layer and token."""
    return _popcount(bits).sum(axis=-1)


def compact(
    bits: UInt32[Array, "L T W"], capacity: int
) -> tuple[Int[Array, " N"], Int[Array, " N"], Int[Array, " N"]]:
    """The (layer, token, feature) of each set bit, ordered by token and then by layer.

    The lists have length `capacity`. Past the last set bit they hold arbitrary indices, none
    negative; set bits past the capacity are left out, so size it with `count_active`.
    """
    layers, _, words = bits.shape
    flat = bits.swapaxes(0, 1).ravel()
    counts = _popcount(flat)
    starts = counts.cumsum() - counts
    words_begun = jnp.zeros(capacity, jnp.int32).at[starts].add(1, mode="drop")
    index = words_begun.cumsum() - 1  # The word that holds each set bit.
    bit = _nth_set_bit(flat[index], jnp.arange(capacity) - starts[index])
    row, word = jnp.divmod(index, words)
    return row % layers, row // layers, bit * words + word


def _nth_set_bit(word: UInt32[Array, " N"], n: Int[Array, " N"]) -> Int[Array, " N"]:
    """Bisects for the highest position that has at most n set bits below it."""
    position = jnp.zeros_like(word)
    for step in (16, 8, 4, 2, 1):
        below = _popcount(word << (BITS - step - position))
        position += jnp.where(below <= n, jnp.uint32(step), 0)
    return position.astype(jnp.int32)


def _popcount(words: UInt32[Array, "..."]) -> Int[Array, "..."]:
    return lax.population_count(words).astype(jnp.int32)
