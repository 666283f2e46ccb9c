"""Pair counts on a Hopper GPU: int8 `wgmma` products, summed in int32 registers."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Integer

from latent_kernels.pair_counts.operands import as_operand

BLOCK_A = 128
BLOCK_B = 128
BLOCK_D = 128
STAGES = 2
_SWIZZLE = 128  # Bytes in a row of a shared-memory tile.

type Ref = Any  # Mosaic GPU exports no type for its references.


def pair_counts(
    left: Bool[Array, "Q D A"],
    right: Bool[Array, "Q D B"],
    dtype: DTypeLike,
    interpret: Any = False,
) -> Integer[Array, "A Q B"]:
    """One warpgroup counts an [A, B] block, loading the next documents during each product.

    To run it on a CPU, pass `plgpu.InterpretGPUParams()` as `interpret`.
    """
    lhs = as_operand(left, BLOCK_A, BLOCK_D)
    rhs = as_operand(right, BLOCK_B, BLOCK_D)
    conclusions, rows, _ = lhs.shape
    columns = rhs.shape[1]
    counts = plgpu.kernel(
        _kernel,
        out_type=jax.ShapeDtypeStruct((rows, conclusions * columns), jnp.int32),
        scratch_types=[plgpu.SMEM((BLOCK_A, BLOCK_B), jnp.int32, transforms=_tiled(jnp.int32))],
        grid=(conclusions, rows // BLOCK_A, columns // BLOCK_B),
        grid_names=("q", "a", "b"),
        interpret=interpret,
    )(lhs, rhs)
    counts = counts.reshape(rows, conclusions, columns)
    return counts[: left.shape[2], :, : right.shape[2]].astype(dtype)


def _kernel(lhs: Ref, rhs: Ref, counts: Ref, staging: Ref) -> None:
    q = lax.axis_index("q")
    a = lax.axis_index("a")
    b = lax.axis_index("b")
    _, columns, documents = rhs.shape

    def accumulate(total: Ref) -> Array:
        def step(_: tuple[Array], lhs_block: Ref, rhs_block: Ref) -> None:
            plgpu.wgmma(total, lhs_block, rhs_block.transpose((1, 0)))
            # The pipeline refills these blocks as soon as the step returns.
            plgpu.wgmma_wait(0)

        plgpu.emit_pipeline(
            step,
            grid=(documents // BLOCK_D,),
            in_specs=[
                plgpu.BlockSpec((BLOCK_A, BLOCK_D), lambda d: (a, d), transforms=_tiled(jnp.int8)),
                plgpu.BlockSpec((BLOCK_B, BLOCK_D), lambda d: (b, d), transforms=_tiled(jnp.int8)),
            ],
            max_concurrent_steps=STAGES,
        )(lhs.at[q], rhs.at[q])
        return total[...]

    staging[...] = pl.run_scoped(accumulate, plgpu.ACC((BLOCK_A, BLOCK_B), jnp.int32))
    plgpu.commit_smem()
    block = pl.ds(a * BLOCK_A, BLOCK_A), pl.ds(q * columns + b * BLOCK_B, BLOCK_B)
    plgpu.copy_smem_to_gmem(staging, counts.at[block])
    plgpu.wait_smem_to_gmem(0)


def _tiled(dtype: DTypeLike) -> tuple[plgpu.TilingTransform, plgpu.SwizzleTransform]:
    """The shared-memory layout that `wgmma` reads, which is also free of bank conflicts."""
    width = _SWIZZLE // jnp.dtype(dtype).itemsize
    return plgpu.TilingTransform((8, width)), plgpu.SwizzleTransform(_SWIZZLE)  # type: ignore[abstract]
