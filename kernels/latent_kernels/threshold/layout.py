"""The packed form of a sparse code, which every back end shares.

Each block of 256 features has 8 words, and bit b of its word w stands for its feature 8 b + w.
Packing is then an elementwise OR of slices of a product, with no movement between vector lanes.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

BITS = 32
WORDS = 8
BLOCK = BITS * WORDS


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
    return _block_counts(bits).sum(axis=-1)


def compact(
    bits: UInt32[Array, "L T W"], capacity: int
) -> tuple[Int[Array, " N"], Int[Array, " N"], Int[Array, " N"]]:
    """The (layer, token, feature) of each set bit, ordered by token and then by layer.

    The lists have length `capacity`. Past the last set bit they hold arbitrary indices, none
    negative; set bits past the capacity are left out, so size it with `count_active`.
    """
    layers, tokens, _ = bits.shape
    blocks = bits.reshape(layers, tokens, -1, WORDS)
    counts = _block_counts(bits).swapaxes(0, 1).ravel()
    starts = counts.cumsum() - counts
    marks = jnp.where(counts > 0, starts, capacity)
    begun = jnp.zeros(capacity, jnp.int32).at[marks].set(jnp.arange(len(marks)), mode="drop")
    index = lax.cummax(begun)  # The block that holds each set bit.
    row, block = jnp.divmod(index, blocks.shape[2])
    token, layer = jnp.divmod(row, layers)
    words = blocks.at[layer, token, block].get(mode="promise_in_bounds")
    feature = _nth_feature(words, jnp.arange(capacity) - starts[index])
    return layer, token, block * BLOCK + feature


def _nth_feature(block: UInt32[Array, "N WORDS"], n: Int[Array, " N"]) -> Int[Array, " N"]:
    """The feature of a block's set bit n, counting through one word after another."""
    position = jnp.zeros_like(n)
    word = block[:, 0]
    for following in range(1, WORDS):
        count = _popcount(word)
        beyond = n >= count
        n = jnp.where(beyond, n - count, n)
        position += beyond
        word = jnp.where(beyond, block[:, following], word)
    return _nth_set_bit(word, n) * WORDS + position


def _nth_set_bit(word: UInt32[Array, " N"], n: Int[Array, " N"]) -> Int[Array, " N"]:
    """Bisects for the highest position that has at most n set bits below it."""
    position = jnp.zeros_like(word)
    for step in (16, 8, 4, 2, 1):
        below = _popcount(word << (BITS - step - position))
        position += jnp.where(below <= n, jnp.uint32(step), 0)
    return position.astype(jnp.int32)


def _block_counts(bits: UInt32[Array, "L T W"]) -> Int[Array, "L T blocks"]:
    """Written out word by word, or a CPU would first store a count for every word."""
    blocks = bits.reshape(*bits.shape[:2], -1, WORDS)
    counts = [_popcount(blocks[..., word]) for word in range(WORDS)]
    return sum(counts[1:], counts[0])


def _popcount(words: UInt32[Array, "..."]) -> Int[Array, "..."]:
    return lax.population_count(words).astype(jnp.int32)
