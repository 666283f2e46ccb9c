"""Fused attention over a lane of packed sequences, with windows, soft caps and shared prefixes.

Axes: s slots, n key-value heads, g query heads for each of those, k a head's size.
"""

import importlib

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from latent_kernels import backends
from latent_kernels.attention.layout import Layout


def can_fuse(slots: int, head_size: int, dtype: DTypeLike) -> bool:
    """Whether this device has a kernel for such a lane, of a model in `dtype`."""
    if jnp.dtype(dtype).itemsize != 2 or head_size not in (64, 128, 256) or slots % 64:
        return False
    return backends.choose_backend("attention", _check, versions=["gpu"]) == "gpu"


def attention(
    q: Float[Array, "s n g k"],
    k: Float[Array, "s n k"],
    v: Float[Array, "s n k"],
    layout: Layout,
    score_cap: float | None,
    dtype: DTypeLike,
    backend: backends.Backend = "gpu",
) -> Float[Array, "s n g k"]:
    """softmax(q kᵀ) v in `dtype`. Rows of padding are finite and mean nothing.

    Args:
        q: Queries, already scaled.
        score_cap: If given, scores are squeezed smoothly into (-score_cap, score_cap).
        backend: "gpu" needs `can_fuse`. "xla" is the reference.
    """
    # Pallas is slow to import, so a version is loaded only where it runs.
    version = importlib.import_module(f"{__name__}.{backend}")
    return version.attention(q, k, v, layout, score_cap, dtype)


def _check(backend: backends.Backend) -> None:
    """On two sequences with a window, which cross the edges of tiles."""
    rng = np.random.default_rng(0)
    q = rng.standard_normal((256, 2, 2, 64), np.float32) / 8
    k, v = rng.standard_normal((2, 256, 2, 64), np.float32)
    positions = np.r_[:200, :56]
    reach = np.r_[200:0:-1, 56:0:-1]
    layout = Layout(positions, reach, 100)  # type: ignore[arg-type]
    run = jax.jit(attention, static_argnums=(4, 5, 6))
    found = run(q, k, v, layout, None, jnp.float16, backend)
    expected = run(q, k, v, layout, None, jnp.float16, "xla")
    np.testing.assert_allclose(found, expected, atol=0.01)
