"""The compiled loop that takes one tile of premise pairs past every conclusion."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, UInt

from latent_kernels.backends import Backend
from latent_kernels.pair_counts import pair_counts

# On a CPU each core has its own tile. Splitting every small step between cores too is slower.
_ONE_CORE = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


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


def padded_size(size: int) -> int:
    """The first of 1,024, 2,048, … that holds `size`, so that few shapes are compiled."""
    return max(1024, 1 << (size - 1).bit_length())


def make_schedule(
    levels: UInt[np.ndarray, "conclusions documents"],
    follows: Bool[np.ndarray, "conclusions documents"],
    group_size: int,
    slab_size: int,
) -> Schedule:
    """Lays out conclusions in the order given. Sorted by frequency, they need the least padding."""
    firsts = np.arange(0, len(levels), group_size)
    longest = np.maximum.reduceat(np.count_nonzero(follows, axis=1), firsts)
    slab_counts = (longest + slab_size - 1) // slab_size
    starts = np.cumsum([0, *slab_counts])
    shape = (padded_size(int(starts[-1])), group_size, slab_size)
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


@functools.partial(jax.jit, static_argnames="backend", compiler_options=_ONE_CORE)
def sweep(
    left: UInt[Array, "documents A"],
    right: UInt[Array, "documents B"],
    limits: Int[Array, "A bins B"],
    schedule: Schedule,
    backend: Backend,
) -> tuple[Int[Array, "A bins"], Int[Array, "A B"]]:
    """How many count(P, Q) of each row exceed each limit, and the largest count of each pair.

    Comparing with limits stands in for a histogram's scatter, which no platform vectorises. On a
    CPU the time goes with the width of the integers, so sums run in narrow ones, and are carried
    over to wide ones before they can overflow.

    Args:
        left: The levels of the first premises.
        right: The levels of the second premises.
        limits: The `bin_limits` of each pair. count(P, Q) takes this type, and must fit it.
        schedule: The conclusions.
        backend: The version of `pair_counts` to use.
    """
    _, group_size, slab_size = schedule.documents.shape
    shape = (left.shape[1], group_size, right.shape[1])
    dtype = limits.dtype
    tally_dtype = jnp.dtype(f"uint{jnp.iinfo(dtype).bits}")

    def add_slab(slab: Array, joint: Array) -> Array:
        documents = schedule.documents[slab]
        levels = schedule.levels[slab][..., None]
        left_leads = left.at[documents].get(mode="promise_in_bounds") > levels
        right_leads = right.at[documents].get(mode="promise_in_bounds") > levels
        return joint + pair_counts(left_leads, right_leads, joint.dtype, backend)

    def add_slabs(first: Array, last: Array, joint: Array) -> Array:
        part = lax.fori_loop(first, last, add_slab, jnp.zeros(shape, jnp.uint8))
        return joint + part.astype(dtype)

    def add_group(group: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        tally, peak = state
        first = schedule.starts[group]
        last = schedule.starts[group + 1]
        lap = 255 // slab_size  # Slabs whose counts fit a byte together.
        if lap > 0 and dtype != jnp.int8:
            joint = _in_laps(first, last, lap, add_slabs, jnp.zeros(shape, dtype))
        else:
            joint = lax.fori_loop(first, last, add_slab, jnp.zeros(shape, dtype))
        tally += (joint[:, None] > limits[:, :, None]).sum(axis=2, dtype=tally_dtype)
        # A CPU would hand `joint.max` to a library's thread pool, and wait for it.
        largest = lax.reduce(joint, dtype.type(0), _larger, (1,))
        return tally, jnp.maximum(peak, largest)

    def add_groups(first: Array, last: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        total, peak = state
        tally = jnp.zeros(limits.shape, tally_dtype)
        tally, peak = lax.fori_loop(first, last, add_group, (tally, peak))
        return total + tally.astype(jnp.int32), peak

    state = jnp.zeros(limits.shape, jnp.int32), jnp.zeros_like(limits[:, 0])
    lap = min(jnp.iinfo(tally_dtype).max, 2**16) // group_size
    total, peak = _in_laps(jnp.int32(0), schedule.groups, lap, add_groups, state)
    return total.sum(axis=2), peak


def _larger(first: Int[Array, ""], second: Int[Array, ""]) -> Int[Array, ""]:
    return jnp.where(first > second, first, second)


def _in_laps[State](
    start: Array, stop: Array, lap: int, body: Callable[[Array, Array, State], State], state: State
) -> State:
    """Folds `body(first, last, state)` over start..stop, cut into ranges no longer than `lap`."""

    def step(carry: tuple[Array, State]) -> tuple[Array, State]:
        first, state = carry
        last = jnp.minimum(first + lap, stop)
        return last, body(first, last, state)

    _, state = lax.while_loop(lambda carry: carry[0] < stop, step, (start, state))
    return state
