"""Pair counts on a TPU: a block of pairs, whose counts never leave vector memory."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jaxtyping import Array, Int, UInt

from latent_kernels.pair_counts.operands import as_words, in_passes
from latent_kernels.pair_counts.schedule import Schedule

BLOCK = 128


def pair_counts(
    left: UInt[Array, "documents A"],
    right: UInt[Array, "documents B"],
    support: Int[Array, "A B"],
    limits: Int[Array, "bins supports"],
    schedule: Schedule,
    interpret: pltpu.InterpretParams | bool = False,
) -> tuple[Int[Array, "A bins"], Int[Array, "A B"]]:
    """The slabs stream past a block, which bins its counts at the end of each group.

    To run it on a CPU, pass `pltpu.InterpretParams()` as `interpret`.
    """
    rows, columns = support.shape
    slabs, group_size, _ = schedule.documents.shape
    padded = jnp.pad(support, ((0, -rows % BLOCK), (0, -columns % BLOCK)))
    pair_limits = in_passes(limits)[:, :, padded]
    passes, bins, *pairs = pair_limits.shape
    closes_group = jnp.isin(jnp.arange(1, slabs + 1), schedule.starts).astype(jnp.int32)
    by_bin = pl.BlockSpec((None, bins, BLOCK, BLOCK), lambda i, a, b, *_: (i, 0, a, b))
    grid = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=1,
        grid=(passes, pairs[0] // BLOCK, pairs[1] // BLOCK, schedule.starts[schedule.groups]),
        in_specs=[
            pl.BlockSpec((None, group_size, BLOCK), lambda i, a, b, slab, _: (slab, 0, a)),
            pl.BlockSpec((None, group_size, BLOCK), lambda i, a, b, slab, _: (slab, 0, b)),
            by_bin,
        ],
        out_specs=[by_bin, pl.BlockSpec((None, BLOCK, BLOCK), lambda i, a, b, *_: (i, a, b))],
        scratch_shapes=[pltpu.VMEM((group_size, BLOCK, BLOCK), jnp.int32)],
    )
    above, peaks = pl.pallas_call(
        _kernel,
        out_shape=[
            jax.ShapeDtypeStruct(pair_limits.shape, jnp.int32),
            jax.ShapeDtypeStruct((passes, *pairs), jnp.int32),
        ],
        grid_spec=grid,
        compiler_params=pltpu.CompilerParams(
            dimension_semantics=("parallel", "parallel", "parallel", "arbitrary")
        ),
        interpret=interpret,
        name="pair_counts",
    )(
        closes_group,
        as_words(left, schedule, BLOCK).view(jnp.int32),
        as_words(right, schedule, BLOCK).view(jnp.int32),
        pair_limits,
    )
    above = jnp.where(support > 0, above.reshape(-1, *pairs)[: len(limits), :rows, :columns], 0)
    peaks = jnp.where(support > 0, peaks[0, :rows, :columns], 0)
    return above.sum(axis=2).T, peaks.astype(limits.dtype)


def _kernel(
    closes_group: jax.Ref,
    left: jax.Ref,
    right: jax.Ref,
    limits: jax.Ref,
    above: jax.Ref,
    peaks: jax.Ref,
    joint: jax.Ref,
) -> None:
    slab = pl.program_id(3)

    @pl.when(slab == 0)
    def _clear() -> None:
        for ref in above, peaks, joint:
            ref[...] = jnp.zeros(ref.shape, ref.dtype)

    joint[...] += lax.population_count(left[...][:, :, None] & right[...][:, None, :])

    @pl.when(closes_group[slab] > 0)
    def _bin() -> None:
        @pl.loop(0, limits.shape[0])
        def _tally(k: Array) -> None:
            above[k] += (joint[...] > limits[k]).astype(jnp.int32).sum(axis=0)

        peaks[...] = jnp.maximum(peaks[...], joint[...].max(axis=0))
        joint[...] = jnp.zeros(joint.shape, joint.dtype)
