"""Products with a stack of sparse matrices, one for each layer.

Dense operands are gathered in their own dtype. Products and sums are float32.
"""

import importlib
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from latent_kernels.backends import Backend, choose_backend
from latent_kernels.sparse import xla
from latent_kernels.sparse.pattern import Pattern

__all__ = ["Pattern", "add_product", "sample_product"]


def add_product(
    total: Float[Array, "L R d"] | None,
    pattern: Pattern,
    values: Float[Array, " N"],
    table: Float[Array, "L M d"],
) -> tuple[Float[Array, "L R d"], Float[Array, "L R"]]:
    """Sums over the entries n of each row r of each layer l.

    Args:
        total: Is updated in place under `jit`. None stands for zeros.

    Returns:
        total[l, r] + Σ values[n] table[l, columns[n]], and Σ values[n].
    """
    return _chosen(table.shape[2]).add_product(total, pattern, values, table)


def sample_product(
    pattern: Pattern, left: Float[Array, "L R d"], right: Float[Array, "L M d"]
) -> Float[Array, " N"]:
    """Σ left[l, r] · right[l, columns[n]] for each entry n, over the rows (l, r) that hold it."""
    return _chosen(right.shape[2]).sample_product(pattern, left, right)


def _chosen(width: int) -> ModuleType:
    """The GPU's version shares a row out evenly among the 128 threads of a warpgroup."""
    if width % 128:
        return xla
    return _module(choose_backend("sparse", _check, versions=["gpu"]))


def _module(backend: Backend) -> ModuleType:
    return importlib.import_module(f"{__name__}.{backend}")


def _check(backend: Backend) -> None:
    """Compares with XLA on small integers, whose products are exact at any precision."""
    rng = np.random.default_rng(0)
    counts = np.array([[3, 0, 5000, 17], [1, 0, 9, 30]])
    columns = rng.integers(0, 4, counts.sum())
    pattern = Pattern.from_counts(jnp.asarray(counts), jnp.asarray(columns)).cumulative()
    values = jnp.asarray(rng.integers(-2, 3, len(columns)), jnp.float32)
    total, table = jnp.asarray(rng.integers(-2, 3, (2, 2, 4, 1024)), jnp.float32)

    def products(version: ModuleType) -> tuple:
        added = jax.jit(version.add_product)(total, pattern, values, table)
        return added, jax.jit(version.sample_product)(pattern, total, table)

    jax.tree.map(np.testing.assert_array_equal, products(_module(backend)), products(xla))
