"""Gathers the statistics of every layer from the pass, for all tokens and for ordinary ones."""

from pathlib import Path
from typing import Any

from latent_jax import devices, files, geometry
from latent_jax.errors import DamagedFile
from latent_jax.geometry.profiles import depth_profiles, layer_figures, moment_bytes
from latent_jax.geometry.statistics import TOKEN_SETS, LayerStatistics
from latent_jax.pipeline.residuals.model_pass import Consumer, Mask, Residuals
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.progress import progress_bar
from latent_jax.text.packing import Chunk

# Moments that would take more of a device's memory than this live on disk.
MEMORY_SHARE_FOR_MOMENTS = 0.05


class StatisticsWriter(Consumer):
    def __init__(self, output: Result, layers: int, width: int, documents: int) -> None:
        self.output = output
        self._layers = layers
        self._documents = documents
        # Each layer's statistics, and the documents they cover, so that none is added twice.
        self._held: dict[int, tuple[LayerStatistics, int]] = {}
        room = MEMORY_SHARE_FOR_MOMENTS * devices.device_memory()
        self._on_disk = moment_bytes(layers, width) > room

    def add(self, chunk: Chunk, layer: int, h: Residuals, ordinary: Mask) -> None:
        before, covered = self._read(layer, at_least=chunk.first)
        if covered > chunk.first:
            return
        new = LayerStatistics.of(h, ordinary, chunk.documents, self._documents)
        self._held[layer] = before + new if before else new, chunk.first + len(chunk.slots)
        if self._on_disk:
            self.save()
            self._held.clear()

    def save(self) -> None:
        for layer, (statistics, covered) in self._held.items():
            files.write_arrays(self._file(layer), **vars(statistics), covered=covered)

    def finish(self) -> Summary:
        rows = []
        with progress_bar("Spectra", self._layers, "layer") as bar:
            for layer in range(self._layers):
                rows.append(self._summarise(layer))
                bar.update()
        summary, arrays = depth_profiles(rows)
        files.write_arrays(self.output.file(".npz"), **arrays)
        return summary

    def _file(self, layer: int) -> Path:
        return self.scratch / f"layer-{layer}.npz"

    def _read(self, layer: int, at_least: int) -> tuple[LayerStatistics | None, int]:
        """A layer's statistics so far. They must cover every document that the pass is past."""
        statistics, covered = self._held.get(layer, (None, 0))
        if statistics is None and self._file(layer).exists():
            stored: dict[str, Any] = files.read_arrays(self._file(layer))
            covered = int(stored.pop("covered"))
            statistics = LayerStatistics(**stored)
        if covered < at_least:
            raise DamagedFile(self._file(layer))
        return statistics, covered

    def _summarise(self, layer: int) -> dict[str, Summary]:
        """Spectra are kept as they are found: for a wide model they take as long as the pass."""
        statistics, _ = self._read(layer, at_least=self._documents)
        assert statistics
        file = self.scratch / f"spectra-{layer}.npz"
        if not file.exists():
            spectra = {
                n: geometry.covariance_spectrum(statistics.covariance(n)) for n in TOKEN_SETS
            }
            files.write_arrays(file, **spectra)
        spectra = files.read_arrays(file)
        return {name: layer_figures(statistics, name, spectra[name]) for name in TOKEN_SETS}
