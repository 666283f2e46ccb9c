"""Gathers the statistics of every layer from the pass, for all tokens and for ordinary ones."""

import logging
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Int

from latent_jax import devices, files, geometry
from latent_jax.errors import DamagedFile
from latent_jax.geometry.gram import gram_by_parts, gram_by_strips
from latent_jax.geometry.profiles import depth_profiles, layer_figures
from latent_jax.geometry.statistics import TOKEN_SETS, LayerStatistics, statistics_bytes
from latent_jax.migrations.statistics import upgrade_statistics
from latent_jax.models import LanguageModel
from latent_jax.pipeline.residuals.model_pass import Consumer, Mask, Residuals
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.progress import progress_bar
from latent_jax.text.packing import Chunk, round_up
from latent_kernels import tuning

_log = logging.getLogger(__name__)


class _Attempt(NamedTuple):
    """A chunk that the device was asked to add. It has if the sinks were no more than the room."""

    sinks: Int[Array, ""]
    room: int
    covers: int


def resident_layers(width: int, documents: int, free_bytes: int) -> int:
    """How many layers' statistics a device holds. Those of later layers live on disk."""
    return int(tuning.GEOMETRY().memory_share * free_bytes // statistics_bytes(width, documents))


class StatisticsWriter(Consumer):
    def __init__(self, output: Result, model: LanguageModel, documents: int) -> None:
        self.output = output
        self._layers = model.architecture.blocks + 1
        self._width = model.architecture.width
        self._documents = documents
        self._replicated = NamedSharding(model.mesh, P())
        self._shard = model.forward.shard
        by_parts = tuning.GEOMETRY().tensor_cores and model.dtype == jnp.bfloat16
        self._gram = gram_by_parts if by_parts else gram_by_strips
        free_bytes = devices.device_memory() - model.device_bytes
        self._resident = resident_layers(self._width, documents, free_bytes)
        # Each layer's statistics, and the documents they cover, so that none is added twice.
        self._held: dict[int, tuple[LayerStatistics, int]] = {}
        self._attempts: dict[int, _Attempt] = {}
        self._missed: set[int] = set()
        self._room = 0
        self._chunk: tuple[Chunk, Int[Array, "slots"]] | None = None

    def add(self, chunk: Chunk, layer: int, h: Residuals, ordinary: Mask) -> None:
        before, covered = self._read(layer, at_least=chunk.first)
        if covered > chunk.first:
            return
        if layer not in self._held:  # Nothing says yet how many sinks to expect.
            self._make_room(int(chunk.real.sum() - np.asarray(ordinary).sum()))
        if not self._chunk or self._chunk[0] is not chunk:
            self._chunk = chunk, self._shard(chunk.documents)
        after, sinks = before.add(h, ordinary, self._chunk[1], self._room, self._gram)
        self._held[layer] = after, covered
        self._attempts[layer] = _Attempt(sinks, self._room, chunk.first + len(chunk.slots))
        if layer >= self._resident:
            self.settle()
            self._write(layer)
            del self._held[layer]

    def settle(self) -> bool:
        for layer, attempt in jax.device_get(self._attempts).items():
            if attempt.sinks <= attempt.room:
                self._held[layer] = self._held[layer][0], int(attempt.covers)
                self._missed.discard(layer)
            else:
                self._missed.add(layer)
            self._make_room(int(attempt.sinks))
        self._attempts.clear()
        return not self._missed

    def save(self) -> None:
        for layer in self._held:
            self._write(layer)

    def finish(self) -> Summary:
        rows = []
        with progress_bar("Spectra", self._layers, "layer") as bar:
            for layer in range(self._layers):
                rows.append(self._summarise(layer))
                bar.update()
        self._held.clear()
        summary, arrays = depth_profiles(rows)
        files.write_arrays(self.output.file(".npz"), **arrays)
        zeros = np.array(summary["all"]["tokens"]) - arrays["all_omega_histogram"].sum(1)
        for layer in np.flatnonzero(zeros).tolist():
            _log.warning(
                f"Tokens whose residual is zero have no Ω, and are left out of its figures: "
                f"{zeros[layer]:,} at layer {layer}."
            )
        return summary

    def _make_room(self, sinks: int) -> None:
        """Well ahead of need, since a chunk with too many sinks goes through the model again."""
        if sinks >= 0.75 * self._room:
            self._room = round_up(2 * sinks)

    def _file(self, layer: int) -> Path:
        return self.scratch / f"layer-{layer}.npz"

    def _write(self, layer: int) -> None:
        statistics, covered = self._held[layer]
        files.write_arrays(self._file(layer), **statistics.arrays(), covered=covered)

    def _read(self, layer: int, at_least: int) -> tuple[LayerStatistics, int]:
        """A layer's statistics so far. They must cover every document that the pass is past."""
        if layer in self._held:
            statistics, covered = self._held[layer]
        elif self._file(layer).exists():
            stored = upgrade_statistics(files.read_arrays(self._file(layer)))
            statistics = LayerStatistics.from_arrays(stored, self._replicated)
            covered = int(stored["covered"])
        else:
            statistics = LayerStatistics.empty(self._width, self._documents, self._replicated)
            covered = 0
        if covered < at_least:
            raise DamagedFile(self._file(layer))
        return statistics, covered

    def _summarise(self, layer: int) -> dict[str, Summary]:
        """Spectra are kept as they are found: for a wide model they take as long as the pass."""
        statistics, _ = self._read(layer, at_least=self._documents)
        file = self.scratch / f"spectra-{layer}.npz"
        if not file.exists():
            spectra = {
                name: geometry.covariance_spectrum(covariance)
                for name, covariance in statistics.covariances().items()
            }
            files.write_arrays(file, **spectra)
        spectra = files.read_arrays(file)
        return {name: layer_figures(statistics, name, spectra[name]) for name in TOKEN_SETS}
