"""Residuals on disk: some layers of every token, or every layer of a sample of tokens."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from latent_jax import files, geometry
from latent_jax.pipeline.residuals.model_pass import Consumer, Mask, Residuals
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.text.packing import Chunk, Tokens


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

    def add(self, chunk: Chunk, layer: int, h: Residuals, ordinary: Mask) -> None:
        if layer in self._layers:
            bounds = self._starts[[chunk.first, chunk.first + len(chunk.slots)]]
            rows = slice(*np.searchsorted(self._kept, bounds))
            slots = np.flatnonzero(chunk.real)[self._kept[rows] - bounds[0]]
            self._values[rows, self._layers.index(layer)] = geometry.take_rows(h, slots)
            self._ordinary[rows, self._layers.index(layer)] = ordinary[slots]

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

    def _open(self, suffix: str, dtype: np.dtype, shape: tuple[int, ...]) -> np.memmap:
        """If a file is gone or cut short, so is the pass's saved place."""
        path = self.output.file(suffix)
        size = math.prod(shape) * dtype.itemsize
        if not path.exists() or path.stat().st_size != size:
            self.output.drop_scratch()
            path.unlink(missing_ok=True)
            files.reserve(path, size)
        return np.memmap(path, dtype, "r+", shape=shape)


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
