"""Fused thresholding in plain XLA: one tile of activations exists at a time."""

import functools
import math
import operator

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from latent_kernels import tuning
from latent_kernels.threshold.layout import BITS, BLOCK, WORDS, pad_features


def active_bits(
    x: Float[Array, "L T d"], weights: Float[Array, "L C d"], bias: Float[Array, "L C"]
) -> UInt32[Array, "L T W"]:
    weights, bias = pad_features(weights, bias, BLOCK)
    layers, tokens, width = x.shape
    blocks = bias.shape[1] // BLOCK
    fitting = max(1, tuning.THRESHOLD().tile_elements // ((tokens + width) * BLOCK))
    size = max(count for count in range(1, fitting + 1) if blocks % count == 0)

    def add_layer(layer: Array, bits: Array) -> Array:
        inputs = x[layer]

        def add_tile(tile: Array, bits: Array) -> Array:
            product, offset = _tile(inputs, weights, bias, layer, tile, size * BLOCK)
            product = product.reshape(tokens, size, BITS, WORDS)
            offset = offset.reshape(size, BITS, WORDS)
            planes = (
                (product[:, :, bit] + offset[:, bit] > 0).astype(jnp.uint32) << bit
                for bit in range(BITS)
            )
            packed = functools.reduce(operator.or_, planes).reshape(1, tokens, -1)
            return lax.dynamic_update_slice(bits, packed, (layer, 0, tile * size * WORDS))

        return lax.fori_loop(0, blocks // size, add_tile, bits)

    bits = jnp.zeros((layers, tokens, blocks * WORDS), jnp.uint32)
    return lax.fori_loop(0, layers, add_layer, bits)


def levels(
    x: Float[Array, "L T d"],
    weights: Float[Array, "L C d"],
    bias: Float[Array, "L C"],
    bounds: Int[Array, " S+1"],
    threshold: float,
    kind: str,
) -> Int[Array, "S C"]:
    layers, tokens, _ = x.shape
    features = bias.shape[1]
    documents = len(bounds) - 1
    fitting = max(128, tuning.THRESHOLD().tile_elements // tokens)
    size = min(features, 2 ** int(math.log2(fitting)))
    weights, bias = pad_features(weights, bias, size)
    owner = jnp.searchsorted(bounds, jnp.arange(tokens), side="right") - 1
    pool = functools.partial(jax.ops.segment_sum, segment_ids=owner, num_segments=documents)

    def count_tile(tile: Array) -> Array:
        def code(layer: Array) -> Array:
            product, offset = _tile(x[layer], weights, bias, layer, tile, size)
            return jnp.maximum(product + offset, 0)

        if kind == "layers":
            sums = lax.map(lambda layer: pool(code(layer)), jnp.arange(layers))
            return (sums.cumsum(axis=0) > threshold).sum(axis=0)
        zeros = jnp.zeros((tokens, size))
        total = lax.fori_loop(0, layers, lambda layer, total: total + code(layer), zeros)
        return pool((total > threshold).astype(jnp.int32))

    counts = lax.map(count_tile, jnp.arange(bias.shape[1] // size))
    return counts.swapaxes(0, 1).reshape(documents, -1)[:, :features]


def _tile(
    inputs: Float[Array, "T d"],
    weights: Float[Array, "L C d"],
    bias: Float[Array, "L C"],
    layer: Array,
    tile: Array,
    size: int,
) -> tuple[Float[Array, "T size"], Float[Array, " size"]]:
    """The product and bias of `size` features. A reshape into tiles would copy the weights."""
    columns = lax.dynamic_slice(weights, (layer, tile * size, 0), (1, size, inputs.shape[1]))[0]
    product = jnp.einsum("td,cd->tc", inputs, columns, preferred_element_type=jnp.float32)
    return product, lax.dynamic_slice(bias, (layer, tile * size), (1, size))[0]
