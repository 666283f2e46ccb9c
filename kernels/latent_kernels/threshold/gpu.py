"""Fused thresholding on a Hopper GPU: `wgmma` products, reduced in registers.

float32 operands are multiplied as TensorFloat-32, as XLA does by default.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxtyping import Array, Float, Int, UInt32

from latent_kernels.mosaic import EXPLICIT_LAYOUTS, NO_BARRIERS, Ref, store_narrow, unravel
from latent_kernels.threshold.layout import BITS, BLOCK, WORDS, pad_axis, pad_features

# `active_bits`: two warpgroups multiply TOKENS tokens by a block of features, while a third loads.
TOKENS = 128
RUN = 32  # Tiles of tokens that pass through one block's pipeline.
GROUP = 16  # Blocks of features that run side by side, and so share their inputs in the L2 cache.
# `levels`: one warpgroup multiplies ROWS features by COLUMNS tokens.
ROWS = 128
COLUMNS = 64
STAGES = 4
SWIZZLE = 128  # Bytes in a row of a shared-memory tile.


def active_bits(
    x: Float[Array, "L T d"],
    weights: Float[Array, "L C d"],
    bias: Float[Array, "L C"],
    interpret: Any = None,
) -> UInt32[Array, "L T W"]:
    padded = _pad_width(pad_axis(x, 1, TOKENS))
    weights, bias = pad_features(_pad_width(weights), bias, BLOCK)
    layers, tokens, _ = padded.shape
    blocks = bias.shape[1] // BLOCK
    group = math.gcd(blocks, GROUP)
    runs = pl.cdiv(tokens, TOKENS * RUN)
    depth = _depth(x.dtype)
    bits = plgpu.kernel(
        functools.partial(_bits_kernel, runs=runs, group=group),
        out_type=jax.ShapeDtypeStruct((layers, tokens, blocks * WORDS), jnp.int32),
        scratch_types=[
            plgpu.SMEM((STAGES, TOKENS, depth), x.dtype, transforms=_tiled(x.dtype)),
            plgpu.SMEM((STAGES, BLOCK, depth), x.dtype, transforms=_tiled(x.dtype)),
            plgpu.Barrier(num_arrivals=2, num_barriers=STAGES),  # One for each operand
            plgpu.Barrier(num_arrivals=2, num_barriers=STAGES),  # One for each reader
        ],
        grid=(layers * blocks * runs,),
        grid_names=("block",),
        num_threads=3,
        thread_name="warpgroup",
        compiler_params=NO_BARRIERS,
        interpret=interpret,
    )(padded, weights, bias)
    return lax.bitcast_convert_type(bits[:, : x.shape[1]], jnp.uint32)


def _bits_kernel(*refs: Ref, runs: int, group: int) -> None:
    """Takes one block of features through a run of tiles, in one unbroken pipeline."""
    x, weights, bias, bits, x_slots, weight_slots, filled, emptied = refs
    groups = bias.shape[1] // BLOCK // group
    layer, outer, run, inner = unravel(lax.axis_index("block"), groups, runs, group)
    block = outer * group + inner
    features = pl.ds(block * BLOCK, BLOCK)
    all_tiles = x.shape[1] // TOKENS
    first_tile = lax.div(run * all_tiles, runs)
    tiles = lax.div((run + 1) * all_tiles, runs) - first_tile
    depth = x_slots.shape[2]
    slices = x.shape[2] // depth
    warpgroup = lax.axis_index("warpgroup")
    half = TOKENS // 2

    def load(step: Array) -> None:
        slot = lax.rem(step, STAGES)
        tokens = pl.ds((first_tile + lax.div(step, slices)) * TOKENS, TOKENS)
        part = pl.ds(lax.rem(step, slices) * depth, depth)
        pl.when(step >= STAGES)(lambda: plgpu.barrier_wait(emptied.at[slot]))
        plgpu.copy_gmem_to_smem(x.at[layer, tokens, part], x_slots.at[slot], filled.at[slot])
        plgpu.copy_gmem_to_smem(
            weights.at[layer, features, part], weight_slots.at[slot], filled.at[slot]
        )

    def release(step: Array) -> None:
        plgpu.barrier_arrive(emptied.at[lax.rem(step, STAGES)])

    def multiply(first_step: Array, total: Ref) -> Array:
        @pl.loop(0, slices)
        def _(index: Array) -> None:
            slot = lax.rem(first_step + index, STAGES)
            plgpu.barrier_wait(filled.at[slot])
            inputs = x_slots.at[slot, pl.ds(warpgroup * half, half)]
            plgpu.wgmma(total, inputs, weight_slots.at[slot].transpose((1, 0)))
            plgpu.wgmma_wait(1)
            pl.when(index > 0)(lambda: release(first_step + index - 1))

        product = total[...]
        release(first_step + slices - 1)
        return product

    @pl.when(warpgroup == 2)
    def _() -> None:
        plgpu.set_max_registers(40, action="decrease")
        pl.loop(0, tiles * slices)(load)
        # A barrier must not be left with a phase that nobody has waited for.
        in_use = jnp.minimum(tiles * slices, STAGES)
        pl.loop(0, in_use)(lambda slot: plgpu.barrier_wait(emptied.at[slot]))

    @pl.when(warpgroup < 2)
    def _() -> None:
        plgpu.set_max_registers(232, action="increase")
        limit = -_broadcast(bias.at[layer, features], (half, BLOCK), axis=1)

        @pl.loop(0, tiles)
        def _(tile: Array) -> None:
            accumulator = plgpu.ACC((half, BLOCK), jnp.float32)
            product = pl.run_scoped(functools.partial(multiply, tile * slices), accumulator)
            tokens = pl.ds((first_tile + tile) * TOKENS + warpgroup * half, half)
            words = pl.ds(block * WORDS, WORDS)
            store_narrow(bits.at[layer, tokens, words], _pack(product, limit))


def _pack(product: Float[Array, "t BLOCK"], limit: Float[Array, "t BLOCK"]) -> Int[Array, "t 8"]:
    packed = _zeros((len(product), WORDS), jnp.int32)
    for bit in range(BITS):
        plane = slice(bit * WORDS, (bit + 1) * WORDS)
        marked = packed | jnp.int32(1) << bit
        packed = jnp.where(product[:, plane] > limit[:, plane], marked, packed)
    return packed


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
        compiler_params=EXPLICIT_LAYOUTS,  # Inference finds none for the sums over tokens.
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
        offset = _broadcast(bias.at[layer, features], product.shape, axis=0)
        activation = jnp.maximum(product + offset, 0)
        return jnp.where(first + column < stop, activation, 0)

    def add_layer(layer: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        total, count = carry
        total = lax.fori_loop(
            0, tiles, lambda tile, so_far: so_far + code(layer, tile).sum(axis=1), total
        )
        return total, count + jnp.where(total > threshold, 1.0, 0.0)

    def add_tile(tile: Array, count: Array) -> Array:
        total = _zeros((ROWS, COLUMNS), jnp.float32)
        total = lax.fori_loop(0, layers, lambda layer, so_far: so_far + code(layer, tile), total)
        return count + jnp.where(total > threshold, 1.0, 0.0).sum(axis=1)

    zeros = plgpu.layout_cast(jnp.zeros(ROWS), plgpu.Layout.WGMMA.reduce(1))
    if kind == "layers":
        counts[document, features] = lax.fori_loop(0, layers, add_layer, (zeros, zeros))[1]
    else:
        counts[document, features] = lax.fori_loop(0, tiles, add_tile, zeros)


def _product(left: Ref, right: Ref) -> Float[Array, "ROWS COLUMNS"]:
    """left @ right.T, loading the next slices of the width during each product."""
    depth = _depth(left.dtype)

    def accumulate(total: Ref) -> Array:
        def step(_: tuple[Array], left_block: Ref, right_block: Ref) -> None:
            plgpu.wgmma(total, left_block, right_block.transpose((1, 0)))
            # The pipeline refills these blocks as soon as the step returns.
            plgpu.wgmma_wait(0)

        specs = [
            plgpu.BlockSpec((rows, depth), lambda k: (0, k), transforms=_tiled(left.dtype))
            for rows in (ROWS, COLUMNS)
        ]
        grid = (left.shape[1] // depth,)
        pipeline = plgpu.emit_pipeline(step, grid=grid, in_specs=specs, max_concurrent_steps=STAGES)
        pipeline(left, right)
        return total[...]

    return pl.run_scoped(accumulate, plgpu.ACC((ROWS, COLUMNS), jnp.float32))


def _broadcast(vector: Ref, shape: tuple[int, ...], axis: int) -> Float[Array, "rows columns"]:
    """Loads a vector that runs along `axis` of a product."""
    layout = plgpu.Layout.WGMMA.reduce(1 - axis)
    loaded = plgpu.load(vector, layout=layout, optimized=False)
    return lax.broadcast_in_dim(loaded, shape, (axis,))


def _zeros(shape: tuple[int, int], dtype: jax.typing.DTypeLike) -> Array:
    return plgpu.layout_cast(jnp.zeros(shape, dtype), plgpu.Layout.WGMMA)


def _depth(dtype: jnp.dtype) -> int:
    """How much of the width one tile in shared memory holds."""
    return SWIZZLE // dtype.itemsize


def _tiled(dtype: jnp.dtype) -> tuple[Any, Any]:
    return plgpu.TilingTransform((8, _depth(dtype))), plgpu.SwizzleTransform(SWIZZLE)  # type: ignore[abstract]


def _pad_width(array: Array) -> Array:
    return pad_axis(array, 2, _depth(array.dtype))
