"""Fused thresholding: h = ReLU(x Eᵀ + b), reduced before it leaves the chip or the cache.

`active_bits` keeps one bit of each activation, and `compact` turns those bits into lists.
`levels` keeps one count for each document and feature.
"""

import functools
import importlib
from types import ModuleType
from typing import Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from latent_kernels.backends import Backend, choose_backend
from latent_kernels.threshold.layout import compact, count_active

__all__ = ["MOST_DOCUMENTS", "LevelKind", "active_bits", "compact", "count_active", "levels"]

LevelKind = Literal["layers", "tokens"]
# In one call of `levels`: a TPU keeps a sum for each document on the chip.
MOST_DOCUMENTS = 256


def active_bits(
    x: Float[Array, "L T d"], weights: Float[Array, "L C d"], bias: Float[Array, "L C"]
) -> UInt32[Array, "L T W"]:
    """Where x Eᵀ + b > 0, packed as `layout` describes. W is C / 32, rounded up to whole tiles."""
    return _chosen().active_bits(x, weights, bias)


def levels(
    x: Float[Array, "L T d"],
    weights: Float[Array, "L C d"],
    bias: Float[Array, "L C"],
    bounds: Int[Array, " S+1"],
    threshold: float | tuple[float, ...],
    kind: LevelKind = "layers",
) -> Int[Array, "*thresholds S C"]:
    """The level of each feature in each document.

    Args:
        bounds: Document s is tokens bounds[s] up to bounds[s + 1]. Other tokens are ignored.
        threshold: Zero or more. In XLA, several share one product.
        kind: `layers` counts the l at which Σ_{l' ≤ l} Σ_t h exceeds the threshold.
            `tokens` counts the t at which Σ_l h does.
    """
    if kind not in get_args(LevelKind):
        raise ValueError(f"the kind of level must be 'layers' or 'tokens', not {kind!r}")
    if not 1 <= len(bounds) - 1 <= MOST_DOCUMENTS:
        raise ValueError(f"one call takes 1 to {MOST_DOCUMENTS} documents, not {len(bounds) - 1}")
    levels_at = functools.partial(_chosen().levels, x, weights, bias, bounds, kind=kind)
    if not isinstance(threshold, tuple):
        return levels_at(threshold)
    if _chosen() is _module("xla"):
        return jax.vmap(levels_at)(jnp.array(threshold))
    return jnp.stack([levels_at(value) for value in threshold])


def _chosen() -> ModuleType:
    return _module(choose_backend("threshold", _check))


def _module(backend: Backend) -> ModuleType:
    return importlib.import_module(f"{__name__}.{backend}")


def _check(backend: Backend) -> None:
    """Compares with XLA on small integers, whose products are exact at any precision."""
    draw = functools.partial(np.random.default_rng(0).integers, -2, 3)
    x = jnp.asarray(draw((2, 200, 192)), jnp.float32)
    weights = jnp.asarray(draw((2, 4096, 192)), jnp.float32)
    bias = jnp.asarray(draw((2, 4096)), jnp.float32)
    inputs = x, weights, bias - 50
    bounds = jnp.array([0, 7, 7, 150, 190])
    kernel = _module(backend)
    reference = _module("xla")
    np.testing.assert_array_equal(kernel.active_bits(*inputs), reference.active_bits(*inputs))
    for kind in get_args(LevelKind):
        np.testing.assert_array_equal(
            kernel.levels(*inputs, bounds, 9.5, kind), reference.levels(*inputs, bounds, 9.5, kind)
        )
