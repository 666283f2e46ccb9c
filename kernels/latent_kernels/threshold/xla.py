"""Fused thresholding in plain XLA: one tile of activations exists at a time."""

import functools
import math
import operator

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from latent_kernels.threshold.layout import BITS, pad_features


def tile_elements() -> int:
    """The size of a tile: it stays in a CPU's cache, or keeps an accelerator busy."""
    return 2**21 if jax.default_backend() == "cpu" else 2**26


def active_bits(
    x: Float[Array, "L T d"], weights: Float[Array, "L C d"], bias: Float[Array, "L C"]
) -> UInt32[Array, "L T W"]:
    weights, bias = pad_features(weights, bias, BITS)
    layers, tokens, width = x.shape
    words = bias.shape[1] // BITS
    # A tile supplies `planes` of the 32 bits of every word in a layer.
    fitting = max(1, tile_elements() // ((tokens + width) * words))
    planes = min(BITS, 2 ** int(math.log2(fitting)))

    def pack_layer(layer: Array) -> Array:
        inputs = x[layer]

        def add_tile(tile: Array, packed: Array) -> Array:
            product, offset = _tile(inputs, weights, bias, layer, tile, planes * words)
            products = jnp.split(product, planes, axis=1)
            offsets = jnp.split(offset, planes)
            bits = (
                (products[plane] + offsets[plane] > 0).astype(jnp.uint32) << plane
                for plane in range(planes)
            )
            first = jnp.asarray(tile * planes, jnp.uint32)
            return packed | functools.reduce(operator.or_, bits) << first

        return lax.fori_loop(0, BITS // planes, add_tile, jnp.zeros((tokens, words), jnp.uint32))

    return lax.map(pack_layer, jnp.arange(layers))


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
    size = min(features, 2 ** int(math.log2(max(128, tile_elements() // tokens))))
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
