"""Sparse products in plain XLA.

Rows are cut into segments of a few entries. XLA fuses a segment's gathers and multiplications
into one vectorised pass, which is several times as fast as scattering each entry. The loops stop
at the last segment, so their cost follows the number of entries, not the room reserved for them.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from latent_kernels import tuning
from latent_kernels.sparse.pattern import Pattern

type _Sums = tuple[Float[Array, "L R d"], Float[Array, "L R"]]


def add_product(
    total: Float[Array, "L R d"] | None,
    pattern: Pattern,
    values: Float[Array, " N"],
    table: Float[Array, "L M d"],
) -> _Sums:
    def add(carry: _Sums, tile: _Tile) -> _Sums:
        total, sums = carry
        scale = jnp.where(tile.real, _take(values, tile.entries), 0)
        terms = (
            scale[:, slot, None] * _take(table, tile.columns[:, slot])
            for slot in range(scale.shape[1])
        )
        # Flattening `total` instead would stop XLA from updating it in place.
        rows = jnp.divmod(tile.rows, total.shape[1])
        total = total.at[rows].add(sum(terms), mode="promise_in_bounds")
        return total, sums.at[rows].add(scale.sum(axis=1), mode="promise_in_bounds")

    sums = jnp.zeros(pattern.starts.shape, jnp.float32)
    if total is None:
        total = jnp.zeros((*sums.shape, table.shape[2]), jnp.float32)
    return _fold(add, (total, sums), pattern, table.shape)


def sample_product(
    pattern: Pattern, left: Float[Array, "L R d"], right: Float[Array, "L M d"]
) -> Float[Array, " N"]:
    parts = math.gcd(right.shape[2], tuning.SPARSE().folds)

    def add(total: Float[Array, " N"], tile: _Tile) -> Float[Array, " N"]:
        products = sum(
            _take(left, tile.rows * parts + part, parts)[:, None]
            * _take(right, tile.columns * parts + part, parts)
            for part in range(parts)
        )
        if parts == 1:
            dots = jnp.sum(products, axis=-1)
        else:
            dots = jnp.dot(products, jnp.ones(right.shape[2] // parts), precision="highest")
        return total.at[tile.entries].add(jnp.where(tile.real, dots, 0), mode="promise_in_bounds")

    return _fold(add, jnp.zeros(len(pattern.columns)), pattern, right.shape)


class _Tile(NamedTuple):
    """Some segments. Rows and columns are numbered on through the layers."""

    rows: Int[Array, " S"]
    entries: Int[Array, "S K"]
    columns: Int[Array, "S K"]
    real: Bool[Array, "S K"]


def _fold[Total](
    add: Callable[[Total, _Tile], Total],
    total: Total,
    pattern: Pattern,
    table_shape: tuple[int, ...],
) -> Total:
    """Folds `add` over the pattern's segments, a tile at a time."""
    layers, columns, width = table_shape
    length = tuning.SPARSE().segment
    rows_per_layer = pattern.starts.shape[1]
    starts = pattern.starts.ravel()
    ends = pattern.ends.ravel()
    segments = (ends - starts + length - 1) // length
    first_segment = segments.cumsum() - segments
    most_segments = layers * (len(pattern.columns) // length + rows_per_layer)
    size = max(1, min(len(starts), tuning.SPARSE().tile_elements // width))
    rows_begun = jnp.zeros(most_segments + size, jnp.int32).at[first_segment].add(1)
    row_of_segment = rows_begun.cumsum() - 1

    def add_tile(index: Array, total: Total) -> Total:
        rows = lax.dynamic_slice_in_dim(row_of_segment, index * size, size)
        within = index * size + jnp.arange(size) - _take(first_segment, rows)
        entries = (_take(starts, rows) + within * length)[:, None] + jnp.arange(length)
        real = entries < _take(ends, rows)[:, None]
        entries = jnp.where(real, entries, 0)
        offset = rows[:, None] // rows_per_layer * columns
        picked = offset + jnp.where(real, _take(pattern.columns, entries), 0)
        return add(total, _Tile(rows, entries, picked, real))

    tiles = (segments.sum() + size - 1) // size
    return lax.fori_loop(0, tiles, add_tile, total)


def _take(table: Array, indices: Array, parts: int = 1) -> Array:
    """Items of a vector, or float32 rows of a stack of matrices, each cut into `parts`."""
    flat = table if table.ndim == 1 else table.reshape(-1, table.shape[2] // parts)
    taken = flat.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return taken if table.ndim == 1 else taken.astype(jnp.float32)
