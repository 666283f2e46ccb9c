"""The order in which a count visits conclusions and their documents."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Int, UInt


class Schedule(NamedTuple):
    """The documents to visit for each conclusion: only those in which it follows a premise.

    Conclusions are taken in groups of Q, and a group's documents in slabs of D.

    Attributes:
        documents: The documents of each slab.
        levels: The conclusion's level in each. Padding has the highest level, which none exceeds.
        starts: The slabs of group g are `starts[g]:starts[g + 1]`.
        groups: How many groups there are.
    """

    documents: Int[Array, "slabs Q D"]
    levels: UInt[Array, "slabs Q D"]
    starts: Int[Array, " slabs+1"]
    groups: Int[Array, ""]


def padded_size(size: int, least: int) -> int:
    """The power of two, `least` or more, that holds `size`, so that few shapes are compiled."""
    return max(least, 1 << (size - 1).bit_length())


def make_schedule(
    levels: UInt[np.ndarray, "conclusions documents"],
    follows: Bool[np.ndarray, "conclusions documents"],
    group_size: int,
    slab_size: int,
    least_slabs: int = 1,
) -> Schedule:
    """Lays out conclusions in the order given. Sorted by frequency, they need the least padding."""
    firsts = np.arange(0, len(levels), group_size)
    longest = np.maximum.reduceat(np.count_nonzero(follows, axis=1), firsts)
    slab_counts = (longest + slab_size - 1) // slab_size
    starts = np.cumsum([0, *slab_counts])
    shape = (padded_size(int(starts[-1]), least_slabs), group_size, slab_size)
    documents = np.zeros(shape, np.int32)
    slab_levels = np.full(shape, np.iinfo(levels.dtype).max, levels.dtype)
    for conclusion, row in enumerate(follows):
        group, member = divmod(conclusion, group_size)
        visited = np.flatnonzero(row)
        slabs = slice(starts[group], starts[group + 1])
        documents[slabs, member].flat[: len(visited)] = visited
        slab_levels[slabs, member].flat[: len(visited)] = levels[conclusion, visited]
    starts = np.pad(starts, (0, shape[0] + 1 - len(starts))).astype(np.int32)
    return Schedule(documents, slab_levels, starts, np.int32(len(firsts)))  # type: ignore[arg-type]
