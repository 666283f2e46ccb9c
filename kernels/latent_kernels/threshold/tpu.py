"""Fused thresholding on a TPU: MXU products, reduced in vector memory."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jaxtyping import Array, Float, Int, UInt32

from latent_kernels.threshold.layout import BITS, WORDS, pad_axis, pad_features

LANES = 128
SUBLANES = 8
MOST_TOKENS = 512
# A block of inputs is kept under this size. With its double, the weights and the results, it then
# fits the 16 MiB that a kernel may use on every generation.
_INPUT_BYTES = 2**22

type Ref = Any


def token_block(width: int) -> int:
    """Tokens in a block: as many as fit, so that each block of weights is used the most."""
    return max(LANES, min(MOST_TOKENS, _INPUT_BYTES // (4 * width)) // LANES * LANES)


def active_bits(
    x: Float[Array, "L T d"],
    weights: Float[Array, "L C d"],
    bias: Float[Array, "L C"],
    interpret: Any = False,
) -> UInt32[Array, "L T W"]:
    """The last grid axis runs over the 32 bits, while a block of words stays on the chip."""
    layers, tokens, width = x.shape
    block = token_block(width)
    x = pad_axis(x, 1, block)
    weights, bias = pad_features(weights, bias, BITS * LANES)
    words = bias.shape[1] // BITS
    tiles = words // LANES
    weights = _by_bit(weights)
    bias = _by_bit(bias)
    bits = pl.pallas_call(
        _bits_kernel,
        out_shape=jax.ShapeDtypeStruct((layers, x.shape[1], words), jnp.int32),
        grid=(layers, x.shape[1] // block, tiles, BITS),
        in_specs=[
            pl.BlockSpec((None, block, width), lambda layer, tile, word, bit: (layer, tile, 0)),
            pl.BlockSpec(
                (None, LANES, width), lambda layer, tile, word, bit: (layer, bit * tiles + word, 0)
            ),
            pl.BlockSpec(
                (None, 1, LANES), lambda layer, tile, word, bit: (layer, 0, bit * tiles + word)
            ),
        ],
        out_specs=pl.BlockSpec(
            (None, block, LANES), lambda layer, tile, word, bit: (layer, tile, word)
        ),
        compiler_params=pltpu.CompilerParams(("parallel", "parallel", "parallel", "arbitrary")),
        interpret=interpret,
    )(x, weights, bias[:, None])
    return lax.bitcast_convert_type(bits[:, :tokens], jnp.uint32)


def _by_bit(features: Float[Array, "L C ..."]) -> Float[Array, "L C ..."]:
    """Brings together the features that share a bit, so that they fill whole vectors."""
    blocks = features.reshape(len(features), -1, BITS, WORDS, *features.shape[2:])
    return blocks.swapaxes(1, 2).reshape(features.shape)


def _bits_kernel(x: Ref, weights: Ref, bias: Ref, bits: Ref) -> None:
    bit = pl.program_id(3)
    _clear(bits, bit == 0)
    bits[...] |= jnp.where(_code(x, weights, bias) > 0, jnp.int32(1) << bit, 0)


def levels(
    x: Float[Array, "L T d"],
    weights: Float[Array, "L C d"],
    bias: Float[Array, "L C"],
    bounds: Int[Array, " S+1"],
    threshold: float,
    kind: str,
    interpret: Any = False,
) -> Int[Array, "S C"]:
    """Sums over each document's tokens are products with a matrix of zeros and ones.

    The grid's last axis is the sum that comes before the threshold: over tokens for `layers`,
    and over layers for `tokens`.
    """
    layers, _, width = x.shape
    features = bias.shape[1]
    documents = len(bounds) - 1
    block = token_block(width)
    x = pad_axis(x, 1, block)
    weights, bias = pad_features(weights, bias, LANES)
    starts = pad_axis(bounds[:-1, None], 0, SUBLANES)
    stops = pad_axis(bounds[1:, None], 0, SUBLANES)
    rows = len(starts)

    def order(layer: Any, tile: Any) -> tuple[Any, Any]:
        """To the grid's two inner axes i and j, and back: it is its own inverse."""
        return (layer, tile) if kind == "layers" else (tile, layer)

    edges = pl.BlockSpec((rows, 1), lambda c, i, j: (0, 0))
    counts = pl.pallas_call(
        functools.partial(_layers_kernel if kind == "layers" else _tokens_kernel, threshold),
        out_shape=jax.ShapeDtypeStruct((rows, bias.shape[1]), jnp.float32),
        grid=(bias.shape[1] // LANES, *order(layers, x.shape[1] // block)),
        in_specs=[
            pl.BlockSpec((None, block, width), lambda c, i, j: (*order(i, j), 0)),
            pl.BlockSpec((None, LANES, width), lambda c, i, j: (order(i, j)[0], c, 0)),
            pl.BlockSpec((None, 1, LANES), lambda c, i, j: (order(i, j)[0], 0, c)),
            edges,
            edges,
        ],
        out_specs=pl.BlockSpec((rows, LANES), lambda c, i, j: (0, c)),
        scratch_shapes=[pltpu.VMEM((rows if kind == "layers" else block, LANES), jnp.float32)],
        compiler_params=pltpu.CompilerParams(("parallel", "arbitrary", "arbitrary")),
        interpret=interpret,
    )(x, weights, bias[:, None], starts, stops)
    return counts[:documents, :features].astype(jnp.int32)


def _layers_kernel(threshold: float, *refs: Ref) -> None:
    x, weights, bias, starts, stops, counts, total = refs
    layer = pl.program_id(1)
    tile = pl.program_id(2)
    _clear(counts, layer + tile == 0)
    _clear(total, layer + tile == 0)
    total[...] += _pool(_code(x, weights, bias), starts, stops, tile)

    @pl.when(tile == pl.num_programs(2) - 1)
    def _() -> None:
        counts[...] += jnp.where(total[...] > threshold, 1.0, 0.0)


def _tokens_kernel(threshold: float, *refs: Ref) -> None:
    x, weights, bias, starts, stops, counts, total = refs
    tile = pl.program_id(1)
    layer = pl.program_id(2)
    _clear(counts, layer + tile == 0)
    _clear(total, layer == 0)
    total[...] += _code(x, weights, bias)

    @pl.when(layer == pl.num_programs(2) - 1)
    def _() -> None:
        counts[...] += _pool(jnp.where(total[...] > threshold, 1.0, 0.0), starts, stops, tile)


def _code(x: Ref, weights: Ref, bias: Ref) -> Float[Array, "block LANES"]:
    product = lax.dot_general(
        x[...], weights[...], (((1,), (1,)), ((), ())), preferred_element_type=jnp.float32
    )
    return jnp.maximum(product + bias[...], 0)


def _pool(values: Float[Array, "block LANES"], starts: Ref, stops: Ref, tile: Array) -> Array:
    """The sum of `values` over each document's tokens in this tile."""
    token = tile * len(values) + lax.broadcasted_iota(jnp.int32, (starts.shape[0], len(values)), 1)
    member = jnp.where((starts[...] <= token) & (token < stops[...]), 1.0, 0.0)
    return jnp.dot(member, values, precision="highest")


def _clear(ref: Ref, condition: Array) -> None:
    @pl.when(condition)
    def _() -> None:
        ref[...] = jnp.zeros(ref.shape, ref.dtype)
