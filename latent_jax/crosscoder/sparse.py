"""Products with a stack of sparse matrices, one for each layer.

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

from latent_kernels.threshold import tile_elements

_SEGMENT = 8


class Pattern(NamedTuple):
    """Row r of layer l holds the entries from starts[l, r] up to ends[l, r].

    Layers may share entries: that is how a code is decoded at every later layer without a copy.
    """

    starts: Int[Array, "L R"]
    ends: Int[Array, "L R"]
    columns: Int[Array, " N"]

    @classmethod
    def from_counts(cls, counts: Int[Array, "L R"], columns: Int[Array, " N"]) -> "Pattern":
        """The pattern of entries that are ordered by row, and then by layer."""
        ends = counts.T.ravel().cumsum().reshape(counts.T.shape).T
        return cls(ends - counts, ends, columns)

    def cumulative(self) -> "Pattern":
        """Each layer also holds the entries of all the layers before it."""
        return self._replace(starts=jnp.broadcast_to(self.starts[0], self.starts.shape))


def add_product(
    total: Float[Array, "L R d"],
    pattern: Pattern,
    values: Float[Array, " N"],
    table: Float[Array, "L M d"],
) -> Float[Array, "L R d"]:
    """total[l, r] + Σ values[n] table[l, columns[n]], over the entries n of row r of layer l."""

    def add(total: Float[Array, "L R d"], tile: _Tile) -> Float[Array, "L R d"]:
        scale = jnp.where(tile.real, _take(values, tile.entries), 0)
        terms = (
            scale[:, slot, None] * _take(table, tile.columns[:, slot]) for slot in range(_SEGMENT)
        )
        # Flattening `total` instead would stop XLA from updating it in place.
        rows = jnp.divmod(tile.rows, total.shape[1])
        return total.at[rows].add(sum(terms), mode="promise_in_bounds")

    return _fold(add, total, pattern, table.shape)


def sample_product(
    pattern: Pattern, left: Float[Array, "L R d"], right: Float[Array, "L M d"]
) -> Float[Array, " N"]:
    """Σ left[l, r] · right[l, columns[n]] for each entry n, over the rows (l, r) that hold it."""
    # XLA writes the products out before it sums them, so each row is first folded on itself.
    parts = math.gcd(right.shape[2], 4)

    def add(total: Float[Array, " N"], tile: _Tile) -> Float[Array, " N"]:
        products = sum(
            _take(left, tile.rows * parts + part, parts)[:, None]
            * _take(right, tile.columns * parts + part, parts)
            for part in range(parts)
        )
        dots = jnp.dot(products, jnp.ones(right.shape[2] // parts), precision="highest")
        return total.at[tile.entries].add(jnp.where(tile.real, dots, 0), mode="promise_in_bounds")

    return _fold(add, jnp.zeros(len(pattern.columns)), pattern, right.shape)


class _Tile(NamedTuple):
    """Some segments. Rows and columns are numbered on through the layers."""

    rows: Int[Array, " S"]
    entries: Int[Array, "S K"]
    columns: Int[Array, "S K"]
    real: Bool[Array, "S K"]


def _fold(
    add: Callable[[Array, _Tile], Array],
    total: Array,
    pattern: Pattern,
    table_shape: tuple[int, ...],
) -> Array:
    """Folds `add` over the pattern's segments, a tile at a time."""
    layers, columns, width = table_shape
    rows_per_layer = pattern.starts.shape[1]
    starts = pattern.starts.ravel()
    ends = pattern.ends.ravel()
    segments = (ends - starts + _SEGMENT - 1) // _SEGMENT
    first_segment = segments.cumsum() - segments
    most_segments = layers * (len(pattern.columns) // _SEGMENT + rows_per_layer)
    size = max(1, min(len(starts), tile_elements() // (4 * width)))
    rows_begun = jnp.zeros(most_segments + size, jnp.int32).at[first_segment].add(1)
    row_of_segment = rows_begun.cumsum() - 1

    def add_tile(index: Array, total: Array) -> Array:
        rows = lax.dynamic_slice_in_dim(row_of_segment, index * size, size)
        within = index * size + jnp.arange(size) - _take(first_segment, rows)
        entries = (_take(starts, rows) + within * _SEGMENT)[:, None] + jnp.arange(_SEGMENT)
        real = entries < _take(ends, rows)[:, None]
        entries = jnp.where(real, entries, 0)
        offset = rows[:, None] // rows_per_layer * columns
        picked = offset + jnp.where(real, _take(pattern.columns, entries), 0)
        return add(total, _Tile(rows, entries, picked, real))

    tiles = (segments.sum() + size - 1) // size
    return lax.fori_loop(0, tiles, add_tile, total)


def _take(table: Array, indices: Array, parts: int = 1) -> Array:
    """Items of a vector, or rows of a stack of matrices, with each row cut into `parts`."""
    flat = table if table.ndim == 1 else table.reshape(-1, table.shape[2] // parts)
    return flat.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
