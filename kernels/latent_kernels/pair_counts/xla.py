"""Pair counts in plain XLA: a compiled loop that takes a tile past every conclusion."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int, UInt

from latent_kernels.pair_counts.gram import gram
from latent_kernels.pair_counts.schedule import Schedule


def pair_counts(
    left: UInt[Array, "documents A"],
    right: UInt[Array, "documents B"],
    support: Int[Array, "A B"],
    limits: Int[Array, "bins supports"],
    schedule: Schedule,
) -> tuple[Int[Array, "A bins"], Int[Array, "A B"]]:
    """The counts of one group of conclusions are held at a time.

    On a CPU the time goes with the width of the integers, so sums run in narrow ones, and are
    carried over to wide ones before they can overflow.
    """
    _, group_size, slab_size = schedule.documents.shape
    shape = (left.shape[1], group_size, right.shape[1])
    dtype = limits.dtype
    limits = limits.at[:, 0].set(jnp.iinfo(dtype).max)
    limits = limits.at[:, support].get(mode="promise_in_bounds").swapaxes(0, 1)
    tally_dtype = jnp.dtype(f"uint{jnp.iinfo(dtype).bits}")

    def add_slab(slab: Array, joint: Array) -> Array:
        documents = schedule.documents[slab]
        levels = schedule.levels[slab][..., None]
        left_leads = left.at[documents].get(mode="promise_in_bounds") > levels
        right_leads = right.at[documents].get(mode="promise_in_bounds") > levels
        return joint + gram(left_leads, right_leads, joint.dtype)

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
    return total.sum(axis=2), jnp.where(support > 0, peak, 0)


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
