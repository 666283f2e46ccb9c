"""Pair counts on a GPU: a block for each pair, whose counts never leave its registers."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxtyping import Array, Int, UInt, UInt32

from latent_kernels.pair_counts.operands import as_words, in_passes
from latent_kernels.pair_counts.schedule import Schedule

THREADS = 128
BAND = 16  # Rows whose blocks run side by side, and so find each other's words in the L2 cache.

type Ref = Any  # Mosaic GPU exports no type for its references.


def pair_counts(
    left: UInt[Array, "documents A"],
    right: UInt[Array, "documents B"],
    support: Int[Array, "A B"],
    limits: Int[Array, "bins supports"],
    schedule: Schedule,
    interpret: Any = False,
) -> tuple[Int[Array, "A bins"], Int[Array, "A B"]]:
    """The threads of a block share a group of conclusions, which must be a multiple of 128.

    Binning costs more than the product does, so tensor cores would save little. Counting bits
    instead lets the kernel skip the places of a tile that hold no pair, which are most of them.

    To run it on a CPU, pass `plgpu.InterpretGPUParams()` as `interpret`.
    """
    rows, columns = support.shape
    passes = in_passes(limits)
    above, peaks = plgpu.kernel(
        _kernel,
        out_type=(
            jax.ShapeDtypeStruct((rows, columns, *passes.shape[:2]), jnp.int32),
            jax.ShapeDtypeStruct((rows, columns, len(passes)), jnp.int32),
        ),
        grid=(rows * columns,),
        grid_names=("pair",),
        compiler_params=plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane),
        interpret=interpret,
    )(
        _by_premise(left, schedule),
        _by_premise(right, schedule),
        support,
        passes,
        schedule.starts,
        schedule.groups[None],
    )
    # Nothing was written where there is no pair.
    above = jnp.where(support[..., None] > 0, above.reshape(rows, columns, -1), 0)
    peaks = jnp.where(support > 0, peaks[..., 0], 0)
    return above.sum(axis=1)[:, : len(limits)], peaks.astype(limits.dtype)


def _by_premise(
    levels: UInt[Array, "documents P"], schedule: Schedule
) -> UInt32[Array, "P slabs Q"]:
    """If XLA fused the transpose, neighbouring threads would gather from different documents."""
    return lax.optimization_barrier(as_words(levels, schedule, 1)).transpose(2, 0, 1)


def _kernel(
    left: Ref,
    right: Ref,
    support: Ref,
    limits: Ref,
    starts: Ref,
    groups: Ref,
    above: Ref,
    peaks: Ref,
) -> None:
    rows, columns = support.shape
    passes, bins, _ = limits.shape
    group_size = left.shape[2]
    if group_size % THREADS:
        raise ValueError(f"the GPU takes groups of a multiple of {THREADS}, not of {group_size}")
    band = math.gcd(rows, BAND)
    pair = lax.axis_index("pair")
    a = lax.div(pair, band * columns) * band + lax.rem(pair, band)
    b = lax.rem(lax.div(pair, band), columns)
    pair_support = support[a, b]
    layout = plgpu.Layout.WG_STRIDED((group_size,), vec_size=group_size // THREADS)
    load = functools.partial(plgpu.load, layout=layout, optimized=False)

    def zeros() -> Array:
        return plgpu.layout_cast(jnp.zeros(group_size, jnp.int32), layout)

    def add_slab(slab: Array, joint: Array) -> Array:
        both = load(left.at[a, slab]) & load(right.at[b, slab])
        return joint + _population_count(both)

    def count(index: Array) -> None:
        pair_limits = [limits[index, k, pair_support] for k in range(bins)]

        def add_group(group: Array, state: tuple[list[Array], Array]) -> tuple[list[Array], Array]:
            tallies, peak = state
            joint = lax.fori_loop(starts[group], starts[group + 1], add_slab, zeros())
            tallies = [
                jnp.where(joint > limit, tally + 1, tally)
                for tally, limit in zip(tallies, pair_limits, strict=True)
            ]
            return tallies, jnp.maximum(peak, joint)

        tallies, peak = lax.fori_loop(0, groups[0], add_group, ([zeros()] * bins, zeros()))
        for k, tally in enumerate(tallies):
            above[a, b, index, k] = tally.sum()
        peaks[a, b, index] = peak.max()

    @pl.when(pair_support > 0)
    def _count_pair() -> None:
        pl.loop(0, passes)(count)


def _population_count(words: UInt32[Array, " Q"]) -> Int[Array, " Q"]:
    """Pallas has no rule for `lax.population_count` here. LLVM makes one instruction of this."""
    words -= (words >> 1) & 0x55555555
    words = (words & 0x33333333) + ((words >> 2) & 0x33333333)
    words = (words + (words >> 4)) & 0x0F0F0F0F
    return ((words * 0x01010101) >> 24).astype(jnp.int32)
