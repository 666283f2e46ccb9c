"""Checks and times the XLA and the Pallas version of each kernel, on the same input."""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import harness
import jax
import jax.numpy as jnp
import numpy as np

from latent_jax.devices import resolve_dtype
from latent_kernels.backends import native_backend
from latent_kernels.sparse import Pattern

_LAYERS = 8
_ACTIVE = 20

type Call = Callable[[ModuleType], Callable[[], Any]]


def measure(small: bool) -> dict[str, float]:
    """On small integers, whose products are exact, so that every version must give the same."""
    seconds = {}
    for (operation, name), call in _calls(small).items():
        outputs = []
        pallas = native_backend() if operation != "sparse" or native_backend() == "gpu" else "xla"
        for backend in dict.fromkeys(["xla", pallas]):
            run = call(importlib.import_module(f"latent_kernels.{operation}.{backend}"))
            outputs.append(run())
            best = harness.fastest(lambda run=run: jax.block_until_ready(run()))
            seconds[f"{name}_{backend}_seconds"] = best
        if not jax.tree.all(jax.tree.map(jnp.array_equal, outputs[0], outputs[-1])):
            raise AssertionError(f"the versions of {name} differ")
    return seconds


def _calls(small: bool) -> dict[tuple[str, str], Call]:
    tokens, features, width = (256, 4096, 128) if small else (8192, 2**15, 1536)
    dtype = resolve_dtype("auto")
    draw = functools.partial(jax.random.randint, jax.random.key(0))
    x, weights = (draw((_LAYERS, n, width), -2, 3).astype(dtype) for n in (tokens, features))
    weights = weights[:, ::-1]
    bias = jnp.full((_LAYERS, features), -6.4 * width**0.5)
    bounds = jnp.arange(0, tokens + 1, tokens // 8)
    counts = np.full((_LAYERS, tokens), _ACTIVE)
    columns = draw((counts.sum(),), 0, features)
    pattern = Pattern.from_counts(jnp.asarray(counts), columns).cumulative()
    values = draw(columns.shape, -2, 3).astype(jnp.float32)

    def compiled(function: Callable, *arguments: Any, **options: Any) -> Callable[[], Any]:
        return functools.partial(jax.jit(functools.partial(function, **options)), *arguments)

    return {
        ("threshold", "active_bits"): lambda own: compiled(own.active_bits, x, weights, bias),
        ("threshold", "levels"): lambda own: compiled(
            own.levels, x, weights, bias, bounds, threshold=9.5, kind="layers"
        ),
        ("sparse", "add_product"): lambda own: compiled(
            own.add_product, None, pattern, values, weights
        ),
        ("sparse", "sample_product"): lambda own: compiled(own.sample_product, pattern, x, weights),
    }
