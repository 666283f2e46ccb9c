"""Attention on a Hopper GPU: a running softmax in registers, between two `wgmma` products.

Operands are float16, whose 11 bits are as many as TensorFloat-32 has. With bfloat16's 8, the large
biases of Qwen2's keys would drown the rest. Scores and sums are float32.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from latent_kernels.attention.layout import MASKED, Layout

TILE = 64
_OPERAND = jnp.float16
_LOG2_E = math.log2(math.e)
_PARAMS = plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane, approx_math=True)

type Ref = Any  # Mosaic GPU exports no type for its references.


def attention(
    q: Float[Array, "s n g k"],
    k: Float[Array, "s n k"],
    v: Float[Array, "s n k"],
    layout: Layout,
    score_cap: float | None,
    dtype: DTypeLike,
    interpret: Any = None,
) -> Float[Array, "s n g k"]:
    """A warpgroup takes one head of TILE queries through the tiles of keys that they see.

    To run it on a CPU, pass `plgpu.InterpretGPUParams()` as `interpret`.
    """
    slots, kv_heads, group, size = q.shape
    operands = [array.astype(_OPERAND).reshape(slots, -1) for array in (q, k, v)]
    too_old = layout.positions - layout.window
    tiled = plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128)  # type: ignore[abstract]
    operand_block = plgpu.SMEM((TILE, size), _OPERAND, transforms=tiled)
    result_block = plgpu.SMEM((TILE, size), dtype, transforms=tiled)
    attended = plgpu.kernel(
        functools.partial(_kernel, group=group, score_cap=score_cap),
        out_type=jax.ShapeDtypeStruct(operands[0].shape, dtype),
        scratch_types=[[operand_block] * 3, result_block, plgpu.Barrier(num_barriers=3)],
        grid=(slots // TILE, kv_heads * group),
        grid_names=("tile", "head"),
        compiler_params=_PARAMS,
        interpret=interpret,
    )(*operands, *_schedule(layout), layout.ends, layout.positions, too_old)
    return attended.reshape(q.shape)


def _schedule(layout: Layout) -> tuple[Int[Array, "tiles"], Int[Array, "tiles tiles"]]:
    """For each tile of queries, how many tiles of keys it needs, and which they are."""
    tiles = jnp.arange(len(layout.reach) // TILE)
    needed = jax.vmap(lambda tile: layout.needed(tile * TILE, TILE))(tiles)
    so_far = jnp.cumsum(needed, axis=1)
    find = functools.partial(jnp.searchsorted, v=tiles + 1, method="scan_unrolled")
    return so_far[:, -1], jax.vmap(find)(so_far)


def _kernel(
    q: Ref,
    k: Ref,
    v: Ref,
    counts: Ref,
    key_tiles: Ref,
    ends: Ref,
    positions: Ref,
    too_old: Ref,
    attended: Ref,
    operand_blocks: list[Ref],
    result_block: Ref,
    barriers: Ref,
    *,
    group: int,
    score_cap: float | None,
) -> None:
    q_block, k_block, v_block = operand_blocks
    q_loaded, k_loaded, v_loaded = (barriers.at[index] for index in range(3))
    size = q_block.shape[1]
    tile = lax.axis_index("tile")
    head = lax.axis_index("head")
    queries = pl.ds(tile * TILE, TILE)
    columns = pl.ds(head * size, size)
    kv_columns = pl.ds(lax.div(head, group) * size, size)
    steps = counts[tile]

    def fetch(source: Ref, block: Ref, loaded: Ref, step: Array | int) -> None:
        @pl.when(step < steps)
        def _() -> None:
            keys = pl.ds(key_tiles[tile, step] * TILE, TILE)
            plgpu.copy_gmem_to_smem(source.at[keys, kv_columns], block, loaded)

    plgpu.copy_gmem_to_smem(q.at[queries, columns], q_block, q_loaded)
    fetch(k, k_block, k_loaded, 0)
    fetch(v, v_block, v_loaded, 0)
    last_too_old = _load(too_old.at[queries], axis=0)
    plgpu.barrier_wait(q_loaded)

    def visible(key_start: Array) -> Array:
        keys = pl.ds(key_start, TILE)
        i = tile * TILE + _iota(axis=0)
        j = key_start + _iota(axis=1)
        recent = _spread(_load(positions.at[keys], axis=1), 1) > _spread(last_too_old, 0)
        return (j <= i) & (i < _spread(_load(ends.at[keys], axis=1), 1)) & recent

    def multiply(scores: Ref) -> Array:
        plgpu.wgmma(scores, q_block, k_block.transpose((1, 0)))
        return scores[...]

    def add_keys(step: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        """Each block is refilled as soon as its product is done, while the other is in use."""
        old_peak, total_weight, weighted_values = state
        mask = visible(key_tiles[tile, step] * TILE)
        plgpu.barrier_wait(k_loaded)
        scores = pl.run_scoped(multiply, plgpu.ACC((TILE, TILE), jnp.float32))
        fetch(k, k_block, k_loaded, step + 1)
        if score_cap is not None:
            scores = score_cap * _tanh(scores / score_cap)
        scores = jnp.where(mask, scores, MASKED)
        peak = jnp.maximum(old_peak, scores.max(axis=1))
        weights = jnp.exp2((scores - _spread(peak, 0)) * _LOG2_E)
        decay = jnp.exp2((old_peak - peak) * _LOG2_E)

        def mix(total: Ref) -> None:
            plgpu.wgmma(total, weights.astype(_OPERAND), v_block)

        weighted_values *= _spread(decay, 0, size)
        plgpu.barrier_wait(v_loaded)
        weighted_values = pl.run_state(mix)(plgpu.ACC.init(weighted_values))
        fetch(v, v_block, v_loaded, step + 1)
        return peak, decay * total_weight + weights.sum(axis=1), weighted_values

    by_row = plgpu.Layout.WGMMA.reduce(1)
    state = (
        plgpu.layout_cast(jnp.full(TILE, MASKED, jnp.float32), by_row),
        plgpu.layout_cast(jnp.zeros(TILE, jnp.float32), by_row),
        plgpu.layout_cast(jnp.zeros((TILE, size), jnp.float32), plgpu.Layout.WGMMA),
    )
    _, total_weight, weighted_values = lax.fori_loop(0, steps, add_keys, state)
    scale = 1 / jnp.maximum(total_weight, 1)
    result_block[...] = (weighted_values * _spread(scale, 0, size)).astype(result_block.dtype)
    plgpu.commit_smem()
    plgpu.copy_smem_to_gmem(result_block, attended.at[queries, columns])
    plgpu.wait_smem_to_gmem(0)


def _tanh(x: Array) -> Array:
    """The device's own has 11 bits, too few for a score of 50."""
    return 1 - 2 / (jnp.exp2(x * (2 * _LOG2_E)) + 1)


def _load(vector: Ref, axis: int) -> Array:
    """A vector that runs along `axis` of the scores."""
    return plgpu.load(vector, layout=plgpu.Layout.WGMMA.reduce(1 - axis), optimized=False)


def _spread(vector: Array, axis: int, columns: int = TILE) -> Array:
    return lax.broadcast_in_dim(vector, (TILE, columns), (axis,))


def _iota(axis: int) -> Array:
    return plgpu.broadcasted_iota(jnp.int32, (TILE, TILE), axis, layout=plgpu.Layout.WGMMA)
