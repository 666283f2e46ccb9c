"""Pair counts on a TPU: int8 products on the matrix unit, summed in int32."""

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Integer

from latent_kernels.pair_counts.operands import as_operand

BLOCK_A = 512
BLOCK_B = 512
BLOCK_D = 256


def pair_counts(
    left: Bool[Array, "Q D A"],
    right: Bool[Array, "Q D B"],
    dtype: DTypeLike,
    interpret: pltpu.InterpretParams | bool = False,
) -> Integer[Array, "A Q B"]:
    """One [A, B] block stays in vector memory while the documents stream past it.

    To run it on a CPU, pass `pltpu.InterpretParams()` as `interpret`.
    """
    lhs = as_operand(left, BLOCK_A, BLOCK_D)
    rhs = as_operand(right, BLOCK_B, BLOCK_D)
    conclusions, rows, documents = lhs.shape
    columns = rhs.shape[1]
    column_blocks = columns // BLOCK_B
    counts = pl.pallas_call(
        _kernel,
        out_shape=jax.ShapeDtypeStruct((rows, conclusions * columns), jnp.int32),
        grid=(conclusions, rows // BLOCK_A, column_blocks, documents // BLOCK_D),
        in_specs=[
            pl.BlockSpec((None, BLOCK_A, BLOCK_D), lambda q, a, b, d: (q, a, d)),
            pl.BlockSpec((None, BLOCK_B, BLOCK_D), lambda q, a, b, d: (q, b, d)),
        ],
        out_specs=pl.BlockSpec((BLOCK_A, BLOCK_B), lambda q, a, b, d: (a, q * column_blocks + b)),
        compiler_params=pltpu.CompilerParams(
            dimension_semantics=("parallel", "parallel", "parallel", "arbitrary")
        ),
        interpret=interpret,
        name="pair_counts",
    )(lhs, rhs)
    counts = counts.reshape(rows, conclusions, columns)
    return counts[: left.shape[2], :, : right.shape[2]].astype(dtype)


def _kernel(lhs: jax.Ref, rhs: jax.Ref, counts: jax.Ref) -> None:
    @pl.when(pl.program_id(3) == 0)
    def _clear() -> None:
        counts[...] = jnp.zeros(counts.shape, counts.dtype)

    counts[...] += jnp.einsum("AD,BD->AB", lhs[...], rhs[...], preferred_element_type=jnp.int32)
