"""Residuals on disk: some layers of every token, or every layer of a sample of tokens."""

import collections
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from latent_jax import files
from latent_jax.pipeline.residuals.model_pass import Consumer, Mask, Residuals
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.text.packing import Chunk, Tokens, round_up

# Rows on their way to the host take at most as much memory as this many layers of a chunk.
_LAYERS_IN_FLIGHT = 2


class _Copy(NamedTuple):
    """Rows on their way to the host, with some padding after them."""

    rows: slice
    layer: int
    values: Float[Array, "n d"]
    ordinary: Bool[Array, "n"]


class ActivationWriter(Consumer):
    """Writes each token to its own row, in corpus order. Writing a row twice does no harm.

    Args:
        sample: The size and seed of a sample of tokens, if not all are to be kept.
    """

    def __init__(
        self,
        output: Result,
        documents: Sequence[Tokens],
        layers: list[int],
        width: int,
        dtype: np.dtype,
        sample: tuple[int, int] | None = None,
    ) -> None:
        self.output = output
        self._layers = layers
        self._starts = np.cumsum([0, *map(len, documents)])
        self._kept = np.arange(self._starts[-1])
        if sample:
            size, seed = sample
            self._kept = np.sort(np.random.default_rng(seed).permutation(self._kept)[:size])
        shape = len(self._kept), len(layers), width
        self._values = self._open(".values", dtype, shape)
        self._ordinary = self._open(".ordinary", np.dtype(bool), shape[:2])
        self._copies = collections.deque[_Copy]()

    def add(self, chunk: Chunk, layer: int, h: Residuals, ordinary: Mask) -> None:
        """Rows are written some layers later, so that the device has work in the meantime."""
        if layer not in self._layers:
            return
        bounds = self._starts[[chunk.first, chunk.first + len(chunk.slots)]]
        rows = slice(*np.searchsorted(self._kept, bounds))
        slots = np.flatnonzero(chunk.real)[self._kept[rows] - bounds[0]]
        padded = np.pad(slots, (0, round_up(len(slots)) - len(slots)))  # Few shapes compile.
        taken = _take(h, ordinary, padded, self._values.dtype)
        copy = _Copy(rows, self._layers.index(layer), *jax.copy_to_host_async(taken))
        self._copies.append(copy)
        while sum(copy.values.nbytes for copy in self._copies) > _LAYERS_IN_FLIGHT * h.nbytes:
            self._write(self._copies.popleft())

    def settle(self) -> bool:
        while self._copies:
            self._write(self._copies.popleft())
        return True

    def save(self) -> None:
        self._values.flush()
        self._ordinary.flush()

    def finish(self) -> Summary:
        self.save()
        rows = np.flatnonzero(self._ordinary.all(1))
        documents = np.searchsorted(self._starts, self._kept[rows], side="right") - 1
        positions = self._kept[rows] - self._starts[documents]
        index = {"rows": rows, "documents": documents, "positions": positions}
        files.write_arrays(self.output.file(".npz"), **index)
        return {"shape": self._values.shape, "dtype": self._values.dtype.name}

    def _write(self, copy: _Copy) -> None:
        count = copy.rows.stop - copy.rows.start
        self._values[copy.rows, copy.layer] = np.asarray(copy.values)[:count]
        self._ordinary[copy.rows, copy.layer] = np.asarray(copy.ordinary)[:count]

    def _open(self, suffix: str, dtype: np.dtype, shape: tuple[int, ...]) -> np.memmap:
        """If a file is gone or cut short, so is the pass's saved place."""
        path = self.output.file(suffix)
        size = math.prod(shape) * dtype.itemsize
        if not path.exists() or path.stat().st_size != size:
            self.output.drop_scratch()
            path.unlink(missing_ok=True)
            files.reserve(path, size)
        return np.memmap(path, dtype, "r+", shape=shape)


@functools.partial(jax.jit, static_argnums=3)
def _take(
    h: Residuals, ordinary: Mask, slots: Int[Array, "n"], dtype: np.dtype
) -> tuple[Float[Array, "n d"], Bool[Array, "n"]]:
    return jnp.take(h, slots, axis=0).astype(dtype), jnp.take(ordinary, slots)


class Activations:
    """The tokens that are ordinary at every sampled layer, as a read-only array [tokens, L, d].

    Attributes:
        rows: Each token's place among all that were stored, sinks included.
        documents: The document of each token.
        positions: Its index in that document.
    """

    def __init__(self, stored: Result) -> None:
        summary = stored.summary()
        index = stored.arrays()
        self.dtype = np.dtype(summary["dtype"])
        self.median_norms = summary["median_norm"]
        self.rows = index["rows"]
        self.documents = index["documents"]
        self.positions = index["positions"]
        shape = tuple(summary["shape"])
        self._values = np.memmap(stored.file(".values"), self.dtype, "r", shape=shape)
        self.shape = len(self.rows), *shape[1:]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: slice | Int[np.ndarray, "n"]) -> Float[np.ndarray, "n l d"]:
        return self._values.take(self.rows[index], axis=0)
