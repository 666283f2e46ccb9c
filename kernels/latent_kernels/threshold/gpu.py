"""Fused thresholding on a Hopper GPU: `wgmma` products, reduced in registers.

float32 operands are multiplied as TensorFloat-32, as XLA does by default.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxtyping import Array, Float, Int, UInt32

from latent_kernels.threshold.layout import BITS, pad_axis, pad_features

ROWS = 128
COLUMNS = 64
STAGES = 4
SWIZZLE = 128  # Bytes in a row of a shared-memory tile.
# Inference of layouts finds none for the sums over tokens.
_EXPLICIT_LAYOUTS = plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane)

type Ref = Any  # Mosaic GPU exports no type for its references.


def active_bits(
    x: Float[Array, "L T d"],
    weights: Float[Array, "L C d"],
    bias: Float[Array, "L C"],
    interpret: Any = None,
) -> UInt32[Array, "L T W"]:
    """A warpgroup fills ROWS tokens × COLUMNS words, with one product for each of the 32 bits."""
    padded = _pad_width(pad_axis(x, 1, ROWS))
    weights, bias = pad_features(_pad_width(weights), bias, BITS * COLUMNS)
    layers, tokens, _ = padded.shape
    words = bias.shape[1] // BITS
    bits = plgpu.kernel(
        _bits_kernel,
        out_type=jax.ShapeDtypeStruct((layers, tokens, words), jnp.int32),
        grid=(layers, words // COLUMNS, tokens // ROWS),
        grid_names=("layer", "words", "tokens"),
        compiler_params=_EXPLICIT_LAYOUTS,
        interpret=interpret,
    )(padded, weights, bias)
    return lax.bitcast_convert_type(bits[:, : x.shape[1]], jnp.uint32)


def _bits_kernel(x: Ref, weights: Ref, bias: Ref, bits: Ref) -> None:
    layer = lax.axis_index("layer")
    tokens = pl.ds(lax.axis_index("tokens") * ROWS, ROWS)
    word = lax.axis_index("words") * COLUMNS

    def add_bit(bit: Array, packed: Array) -> Array:
        features = pl.ds(bit * bits.shape[2] + word, COLUMNS)
        product = _product(x.at[layer, tokens], weights.at[layer, features])
        offset = _broadcast(bias.at[layer, features], axis=1)
        return packed | jnp.where(product + offset > 0, jnp.int32(1) << bit, 0)

    packed = lax.fori_loop(0, BITS, add_bit, _zeros(jnp.int32))
    bits[layer, tokens, pl.ds(word, COLUMNS)] = packed


def levels(
    x: Float[Array, "L T d"],
    weights: Float[Array, "L C d"],
    bias: Float[Array, "L C"],
    bounds: Int[Array, " S+1"],
    threshold: float,
    kind: str,
    interpret: Any = None,
) -> Int[Array, "S C"]:
    """A warpgroup takes ROWS features through one document, COLUMNS tokens at a time.

    Tokens run along the columns, because a row of a `wgmma` result is summed within one warp.
    """
    features = bias.shape[1]
    documents = len(bounds) - 1
    x = _pad_width(jnp.pad(x, ((0, 0), (0, COLUMNS), (0, 0))))
    weights, bias = pad_features(_pad_width(weights), bias, ROWS)
    counts = plgpu.kernel(
        functools.partial(_levels_kernel, threshold=threshold, kind=kind),
        out_type=jax.ShapeDtypeStruct((documents, bias.shape[1]), jnp.float32),
        grid=(bias.shape[1] // ROWS, documents),
        grid_names=("features", "document"),
        compiler_params=_EXPLICIT_LAYOUTS,
        interpret=interpret,
    )(x, weights, bias, bounds)
    return counts[:, :features].astype(jnp.int32)


def _levels_kernel(
    x: Ref, weights: Ref, bias: Ref, bounds: Ref, counts: Ref, threshold: float, kind: str
) -> None:
    document = lax.axis_index("document")
    features = pl.ds(lax.axis_index("features") * ROWS, ROWS)
    start = bounds[document]
    stop = bounds[document + 1]
    layers = x.shape[0]
    tiles = lax.div(stop - start + COLUMNS - 1, COLUMNS)

    def code(layer: Array, tile: Array) -> Array:
        first = start + tile * COLUMNS
        product = _product(weights.at[layer, features], x.at[layer, pl.ds(first, COLUMNS)])
        column = plgpu.broadcasted_iota(jnp.int32, product.shape, 1, layout=plgpu.Layout.WGMMA)
        activation = jnp.maximum(product + _broadcast(bias.at[layer, features], axis=0), 0)
        return jnp.where(first + column < stop, activation, 0)

    def add_layer(layer: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        total, count = carry
        total = lax.fori_loop(
            0, tiles, lambda tile, so_far: so_far + code(layer, tile).sum(axis=1), total
        )
        return total, count + jnp.where(total > threshold, 1.0, 0.0)

    def add_tile(tile: Array, count: Array) -> Array:
        total = lax.fori_loop(
            0, layers, lambda layer, so_far: so_far + code(layer, tile), _zeros(jnp.float32)
        )
        return count + jnp.where(total > threshold, 1.0, 0.0).sum(axis=1)

    zeros = plgpu.layout_cast(jnp.zeros(ROWS), plgpu.Layout.WGMMA.reduce(1))
    if kind == "layers":
        counts[document, features] = lax.fori_loop(0, layers, add_layer, (zeros, zeros))[1]
    else:
        counts[document, features] = lax.fori_loop(0, tiles, add_tile, zeros)


def _product(left: Ref, right: Ref) -> Float[Array, "ROWS COLUMNS"]:
    """left @ right.T, loading the next slices of the width during each product."""
    depth = SWIZZLE // left.dtype.itemsize
    tiled = plgpu.TilingTransform((8, depth)), plgpu.SwizzleTransform(SWIZZLE)  # type: ignore[abstract]

    def accumulate(total: Ref) -> Array:
        def step(_: tuple[Array], left_block: Ref, right_block: Ref) -> None:
            plgpu.wgmma(total, left_block, right_block.transpose((1, 0)))
            # The pipeline refills these blocks as soon as the step returns.
            plgpu.wgmma_wait(0)

        specs = [
            plgpu.BlockSpec((rows, depth), lambda k: (0, k), transforms=tiled)
            for rows in (ROWS, COLUMNS)
        ]
        grid = (left.shape[1] // depth,)
        pipeline = plgpu.emit_pipeline(step, grid=grid, in_specs=specs, max_concurrent_steps=STAGES)
        pipeline(left, right)
        return total[...]

    return pl.run_scoped(accumulate, plgpu.ACC((ROWS, COLUMNS), jnp.float32))


def _broadcast(vector: Ref, axis: int) -> Float[Array, "ROWS COLUMNS"]:
    """Loads a vector that runs along `axis` of a product."""
    layout = plgpu.Layout.WGMMA.reduce(1 - axis)
    loaded = plgpu.load(vector, layout=layout, optimized=False)
    return lax.broadcast_in_dim(loaded, (ROWS, COLUMNS), (axis,))


def _zeros(dtype: jax.typing.DTypeLike) -> Array:
    return plgpu.layout_cast(jnp.zeros((ROWS, COLUMNS), dtype), plgpu.Layout.WGMMA)


def _pad_width(array: Array) -> Array:
    return pad_axis(array, 2, SWIZZLE // array.dtype.itemsize)
