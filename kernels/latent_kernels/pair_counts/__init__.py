"""Premise-pair counting: in how many documents do two premises both hold?"""

import functools
import importlib

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Integer

from latent_kernels.backends import Backend, choose_backend


def pair_counts(
    left: Bool[Array, "Q D A"],
    right: Bool[Array, "Q D B"],
    dtype: DTypeLike = jnp.int32,
    backend: Backend | None = None,
) -> Integer[Array, "A Q B"]:
    """counts[a, q, b] = Σ_d left[q, d, a] ∧ right[q, d, b], a Gram matrix for each conclusion q.

    Args:
        left: Whether premise a comes before conclusion q in the d-th of its documents.
        right: The same for premise b.
        dtype: The integer type of the counts. On a CPU the narrowest one is the fastest.
        backend: Overrides the choice made for this device.
    """
    if left.dtype != bool or right.dtype != bool:
        raise ValueError(f"pair_counts takes boolean arrays, not {left.dtype} and {right.dtype}")
    if left.ndim != 3 or right.ndim != 3 or left.shape[:2] != right.shape[:2]:
        raise ValueError(
            f"pair_counts takes [Q, D, A] and [Q, D, B], not {left.shape} and {right.shape}"
        )
    if left.shape[1] > jnp.iinfo(dtype).max:
        raise ValueError(f"{jnp.dtype(dtype)} cannot count {left.shape[1]} documents")
    if not left.size or not right.size:
        return jnp.zeros((left.shape[2], left.shape[0], right.shape[2]), dtype)
    # Pallas is slow to import, so a version is loaded only where it runs.
    version = importlib.import_module(f"{__name__}.{backend or default_backend()}")
    return version.pair_counts(left, right, dtype)


def default_backend() -> Backend:
    """The back end that `pair_counts` uses on this device."""
    return choose_backend("pair_counts", _check)


def _check(backend: Backend) -> None:
    rng = np.random.default_rng(0)
    left = rng.random((2, 300, 130)) < 0.5
    right = rng.random((2, 300, 520)) < 0.5
    found = jax.jit(functools.partial(pair_counts, backend=backend))(left, right)
    expected = jax.jit(functools.partial(pair_counts, backend="xla"))(left, right)
    np.testing.assert_array_equal(found, expected)
