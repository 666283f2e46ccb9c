"""The form in which the Pallas kernels take their inputs."""

import jax.numpy as jnp
from jaxtyping import Array, Int, UInt, UInt32

from latent_kernels.pair_counts.gram import pack
from latent_kernels.pair_counts.schedule import Schedule

WORD = 32
"""The documents of a slab, one for each bit."""

MOST_BINS = 32  # Tallies that a kernel holds at once. It counts again for more.


def as_words(
    levels: UInt[Array, "documents P"], schedule: Schedule, block: int
) -> UInt32[Array, "slabs Q padded"]:
    """Whether each premise comes before each conclusion, in each document of a slab.

    The premises are padded to a multiple of `block`.
    """
    slabs, group_size, slab_size = schedule.documents.shape
    if slab_size != WORD:
        raise ValueError(f"a Pallas kernel takes slabs of {WORD} documents, not {slab_size}")
    levels = jnp.pad(levels, ((0, 0), (0, -levels.shape[1] % block)))
    visited = levels.at[schedule.documents].get(mode="promise_in_bounds")
    leads = visited > schedule.levels[..., None]
    words = pack(leads.reshape(slabs * group_size, WORD, -1), jnp.uint32)
    return words.reshape(slabs, group_size, -1)


def in_passes(limits: Int[Array, "bins supports"]) -> Int[Array, "passes some supports"]:
    """The limits as int32, with the bins padded and shared evenly among passes."""
    bins, supports = limits.shape
    passes = -(-bins // MOST_BINS)
    limits = jnp.pad(limits.astype(jnp.int32), ((0, -bins % passes), (0, 0)))
    return limits.reshape(passes, -1, supports)
