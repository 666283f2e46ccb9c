"""Premise-pair counting: how often do two premises both come before each conclusion?"""

import functools
import importlib

import jax
import numpy as np
from jaxtyping import Array, Int, UInt

from latent_kernels.backends import Backend, choose_backend
from latent_kernels.pair_counts.operands import WORD
from latent_kernels.pair_counts.schedule import Schedule, make_schedule

# On a CPU each core has its own tile. Splitting every small step between cores too is slower.
_ONE_CORE = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


@functools.partial(jax.jit, static_argnames="backend", compiler_options=_ONE_CORE)
def pair_counts(
    left: UInt[Array, "documents A"],
    right: UInt[Array, "documents B"],
    support: Int[Array, "A B"],
    limits: Int[Array, "bins supports"],
    schedule: Schedule,
    backend: Backend,
) -> tuple[Int[Array, "A bins"], Int[Array, "A B"]]:
    """Bins joint[a, b, q], the documents where premises a and b both have a higher level than q.

    Comparing with limits stands in for a histogram's scatter, which no platform vectorises.

    Args:
        left: The levels of the first premises.
        right: The levels of the second premises.
        support: The column of `limits` for each pair, or 0 for a pair that is left out.
        limits: What a count must exceed for each bin, 0 or more. Counts must fit this type.
        schedule: The conclusions. It has at least one document to visit.
        backend: The version to use, such as `default_backend()`.

    Returns:
        How many counts of each first premise exceed each limit, and each pair's largest count.
    """
    if len(left) != len(right) or support.shape != (*left.shape[1:], *right.shape[1:]):
        raise ValueError(
            "pair_counts takes [documents, A], [documents, B] and [A, B], "
            f"not {left.shape}, {right.shape} and {support.shape}"
        )
    # Pallas is slow to import, so a version is loaded only where it runs.
    version = importlib.import_module(f"{__name__}.{backend}")
    return version.pair_counts(left, right, support, limits, schedule)


def default_backend() -> Backend:
    """The back end of `pair_counts` that suits this device."""
    return choose_backend("pair_counts", _check)


def _check(backend: Backend) -> None:
    """Against NumPy, which saves compiling a second program."""
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 4, (130, 40), np.uint8)
    support = np.int32([[1, 0], [2, 1]])
    limits = np.int16([[0, 0, 0], [0, 3, 5]])
    schedule = make_schedule(levels, levels > 0, 128, WORD)
    above, peaks = pair_counts(levels[:2].T, levels[2:4].T, support, limits, schedule, backend)
    lowest = np.minimum(levels[:2, None], levels[2:4])[:, :, None]
    joint = ((lowest > levels) & (levels > 0)).sum(axis=3) * (support[..., None] > 0)
    np.testing.assert_array_equal(above.T, (joint > limits[:, support, None]).sum(axis=(2, 3)))
    np.testing.assert_array_equal(peaks, joint.max(axis=2))
