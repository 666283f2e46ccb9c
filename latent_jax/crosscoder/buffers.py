"""Where a shuffle buffer keeps its tokens: spread over the devices, or in the host's memory.

On the devices, a token is one row of L · d columns, and each device has some of the columns. So
all are equally full, whichever of them ran the model on the token.
"""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Bool, Float, Int

from latent_jax import hosts
from latent_jax.crosscoder.data import Rows
from latent_jax.crosscoder.mesh import FEATURES, training_mesh
from latent_jax.crosscoder.prefetch import prefetch

_COLUMNS = P(None, FEATURES)
_FETCHED_TOKENS = 2**12


class Piece(NamedTuple):
    """Some of the model's output, anywhere on the devices. Only its ordinary tokens are kept."""

    residuals: Float[Array, "slots L d"]
    ordinary: Bool[Array, " slots"]


def device_share(layers: int, width: int) -> float:
    """How much of a `DeviceBuffer` each device holds."""
    return 1 / training_mesh(layers * width).shape[FEATURES]


class DeviceBuffer:
    """Room for `capacity` tokens, on the devices of all hosts. It can be indexed by rows."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._table: Float[Array, "capacity columns"] | None = None
        self.shape: tuple[int, ...] = (0, 0, 0)

    def fill(self, pieces: Iterable[Piece]) -> None:
        """Replaces what it holds. The host waits once, to learn how many tokens that is."""
        filled = None
        for piece in pieces:
            _, layers, width = piece.residuals.shape
            mesh = training_mesh(layers * width)
            if self._table is None:
                self._table = _zeros(self._capacity, layers * width, piece.residuals.dtype, mesh)
            if filled is None:
                filled = hosts.replicate(np.int32(0), mesh)
            self._table, filled = _append(self._table, filled, piece, mesh)
            del piece  # Or it would still be held while the next one is made.
        assert filled is not None
        self.shape = int(hosts.fetch(filled)), layers, width

    def batches(self, batches: Iterable[Rows], mesh: Mesh) -> Iterator[Float[Array, "T L d"]]:
        """Each batch of rows, whole on every device of `mesh`."""
        for rows in batches:
            yield jax.device_put(self._take(rows), NamedSharding(mesh, P()))

    def __getitem__(self, rows: Rows) -> Float[np.ndarray, "n L d"]:
        return hosts.fetch(self._take(rows))

    def _take(self, rows: Rows) -> Float[Array, "n L d"]:
        _, layers, width = self.shape
        mesh = training_mesh(layers * width)
        return _take(self._table, hosts.replicate(rows.astype(np.int32), mesh), layers, mesh)


class HostBuffer:
    """The same, in the memory of every host."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._table: Float[np.ndarray, "capacity L d"] = np.zeros((0, 0, 0))
        self.shape: tuple[int, ...] = (0, 0, 0)

    def fill(self, pieces: Iterable[Piece]) -> None:
        filled = 0
        for piece in pieces:
            for part in _fetch_ordinary(piece):
                if not self._table.size:
                    self._table = np.empty((self._capacity, *part.shape[1:]), part.dtype)
                self._table[filled : filled + len(part)] = part
                filled += len(part)
            del piece
        self.shape = filled, *self._table.shape[1:]

    def batches(self, batches: Iterable[Rows], mesh: Mesh) -> Iterator[Float[Array, "T L d"]]:
        return prefetch(self, batches, mesh)

    def __getitem__(self, rows: Rows) -> Float[np.ndarray, "n L d"]:
        return self._table[rows]


def _fetch_ordinary(piece: Piece) -> Iterator[Float[np.ndarray, "t L d"]]:
    """A few at a time, because they pass through every device."""
    slots, layers, width = piece.residuals.shape
    mesh = training_mesh(layers * width)
    table = _by_columns(piece.residuals, mesh)
    rows = np.flatnonzero(hosts.fetch(piece.ordinary)).astype(np.int32)
    size = min(slots, _FETCHED_TOKENS)
    for index in range(math.ceil(len(rows) / size)):
        some = rows[index * size : (index + 1) * size]
        yield hosts.fetch(_take(table, np.resize(some, size), layers, mesh))[: len(some)]


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _zeros(rows: int, columns: int, dtype: np.dtype, mesh: Mesh) -> Float[Array, "rows columns"]:
    return _by_columns(jnp.zeros((rows, 1, columns), dtype), mesh)


@functools.partial(jax.jit, static_argnames="mesh")
def _by_columns(residuals: Float[Array, "slots L d"], mesh: Mesh) -> Float[Array, "slots columns"]:
    table = residuals.reshape(len(residuals), -1)
    return jax.lax.with_sharding_constraint(table, NamedSharding(mesh, _COLUMNS))


@functools.partial(jax.jit, static_argnames="mesh", donate_argnames="table")
def _append(
    table: Float[Array, "capacity columns"], filled: Int[Array, ""], piece: Piece, mesh: Mesh
) -> tuple[Float[Array, "capacity columns"], Int[Array, ""]]:
    @jax.shard_map(mesh=mesh, in_specs=(_COLUMNS, P(), _COLUMNS, P()), out_specs=(_COLUMNS, P()))
    def on_device(
        table: Float[Array, "capacity own"],
        filled: Int[Array, ""],
        new: Float[Array, "slots own"],
        ordinary: Bool[Array, " slots"],
    ) -> tuple[Float[Array, "capacity own"], Int[Array, ""]]:
        ends = filled + ordinary.cumsum(dtype=jnp.int32)
        rows = jnp.where(ordinary, ends - 1, len(table) + jnp.arange(len(new)))
        return table.at[rows].set(new, mode="drop", unique_indices=True), ends[-1]

    return on_device(table, filled, _by_columns(piece.residuals, mesh), piece.ordinary)


@functools.partial(jax.jit, static_argnames=("layers", "mesh"))
def _take(
    table: Float[Array, "capacity columns"], rows: Int[Array, " n"], layers: int, mesh: Mesh
) -> Float[Array, "n L d"]:
    @jax.shard_map(mesh=mesh, in_specs=(_COLUMNS, P()), out_specs=_COLUMNS)
    def on_device(
        table: Float[Array, "capacity own"], rows: Int[Array, " n"]
    ) -> Float[Array, "n own"]:
        return table.at[rows].get(mode="promise_in_bounds")

    whole = jax.lax.with_sharding_constraint(on_device(table, rows), NamedSharding(mesh, P()))
    return whole.reshape(len(rows), layers, -1)
