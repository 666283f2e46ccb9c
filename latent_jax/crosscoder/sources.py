"""Where training gets its activations: an array of them all, or a model, through a buffer."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from latent_jax.crosscoder import data
from latent_jax.crosscoder.buffers import DeviceBuffer, HostBuffer, Piece
from latent_jax.crosscoder.data import Rows
from latent_jax.crosscoder.model import Normalisation
from latent_jax.crosscoder.prefetch import prefetch
from latent_jax.crosscoder.settings import TrainSettings
from latent_jax.errors import InputError


class Source(Protocol):
    """Batches that are a function of the seed and the step, and tokens that are in none of them.

    Attributes:
        fingerprint: Tells sources apart, so that a checkpoint resumes only on its own.
        held_out: An array of activations, and the rows of it that are held out.
        held_out_documents: The documents of those rows.
    """

    fingerprint: str
    normalisation: Normalisation
    held_out: tuple[data.Activations, Rows]
    held_out_documents: Int[np.ndarray, " documents"]

    def batches(self, steps: range, mesh: Mesh) -> Iterator[Float[Array, "T L d"]]:
        """The batch of each step, whole on every device of `mesh`."""


class Stored:
    """Activations in memory or in a memory map, shuffled over the whole corpus.

    Args:
        activations: Raw residuals of ordinary tokens, in corpus order.
        documents: Each token's document, never decreasing.
    """

    def __init__(
        self, activations: data.Activations, documents: data.Documents, settings: TrainSettings
    ) -> None:
        documents = data.check_corpus(activations, documents)
        rows, held = data.split_documents(documents, settings.held_out_fraction, settings.seed)
        self.normalisation = data.fit_normalisation(activations, rows, settings.seed)
        self.held_out = (activations, held)
        self.held_out_documents = np.unique(documents[held])
        self._activations = activations
        self._batches = data.Batches(rows, settings.batch_tokens, settings.seed)
        spread = activations[np.linspace(0, len(documents) - 1, 64).astype(int)]
        digest = hashlib.sha256(documents.astype(np.int64).tobytes())
        digest.update(spread.astype(np.float32).tobytes())
        self.fingerprint = digest.hexdigest()

    def batches(self, steps: range, mesh: Mesh) -> Iterator[Float[Array, "T L d"]]:
        return prefetch(self._activations, (self._batches[step] for step in steps), mesh)


class ShuffleBuffer:
    """Activations that are computed as they are needed, and shuffled within a bounded buffer.

    Each epoch lays the training documents end to end in a new order. A fill of the buffer is a
    fixed stretch of that line and serves a fixed number of steps, so a run can resume at any step.

    Args:
        read: Gives the tokens of some documents in order, a few at a time.
        lengths: The most ordinary tokens that each document can have.
        tokens: The size of the buffer. A quarter as many again are held out, at most.
        name: Tells one model and corpus from another.
        on_devices: Whether the buffer is there, or on the host. Held-out tokens are on the host.
    """

    def __init__(
        self,
        read: Callable[[Int[np.ndarray, " documents"]], Iterable[Piece]],
        lengths: Int[np.ndarray, " documents"],
        settings: TrainSettings,
        tokens: int,
        name: str,
        on_devices: bool = True,
    ) -> None:
        self._read = read
        self._lengths = lengths
        self._settings = settings
        self._steps = max(1, tokens // settings.batch_tokens)
        self.fingerprint = f"{name}:{tokens}"
        usable = np.flatnonzero(lengths)
        training, held = data.split_documents(usable, settings.held_out_fraction, settings.seed)
        self._training = usable[training]
        candidates = np.random.default_rng(settings.seed).permutation(usable[held])
        tokens_before = lengths[candidates].cumsum() - lengths[candidates]
        self.held_out_documents = np.sort(candidates[tokens_before <= tokens // 4])
        held_out = HostBuffer(int(lengths[self.held_out_documents].sum()))
        self._collect(held_out, self.held_out_documents)
        self.held_out: tuple[data.Activations, Rows] = held_out, np.arange(held_out.shape[0])
        # A fill's first and last documents reach out of its stretch.
        most = self._steps * settings.batch_tokens + 2 * lengths.max()
        capacity = int(min(most, lengths[self._training].sum()))
        self._buffer = DeviceBuffer(capacity) if on_devices else HostBuffer(capacity)
        self._documents = usable[:0]
        self.normalisation = data.fit_normalisation(self._buffer, self._refill(0), settings.seed)

    def batches(self, steps: range, mesh: Mesh) -> Iterator[Float[Array, "T L d"]]:
        for fill, served in itertools.groupby(steps, lambda step: step // self._steps):
            seed = self._settings.seed << 32 | fill
            shuffled = data.Batches(self._refill(fill), self._settings.batch_tokens, seed)
            yield from self._buffer.batches((shuffled[step % self._steps] for step in served), mesh)

    def _refill(self, fill: int) -> Rows:
        """Returns the rows that the buffer then has."""
        documents = self._documents_of(fill)
        if not np.array_equal(documents, self._documents):
            self._collect(self._buffer, documents)
            self._documents = documents
        return np.arange(self._buffer.shape[0])

    def _documents_of(self, fill: int) -> Int[np.ndarray, " documents"]:
        """Those that overlap this fill's stretch of the line."""
        size = self._steps * self._settings.batch_tokens
        start = fill * size
        stop = start + size
        epoch_tokens = int(self._lengths[self._training].sum())
        wanted = []
        for epoch in range(start // epoch_tokens, (stop - 1) // epoch_tokens + 1):
            order = np.random.default_rng([self._settings.seed, epoch]).permutation(self._training)
            ends = epoch * epoch_tokens + self._lengths[order].cumsum()
            starts = ends - self._lengths[order]
            wanted.append(order[(ends > start) & (starts < stop)])
        return np.unique(np.concatenate(wanted))

    def _collect(
        self, buffer: DeviceBuffer | HostBuffer, documents: Int[np.ndarray, " documents"]
    ) -> None:
        buffer.fill(self._read(documents))
        if not buffer.shape[0]:
            raise InputError(f"{len(documents)} training documents hold no ordinary token")
