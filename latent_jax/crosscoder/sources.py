"""Where training gets its activations: an array of them all, or a model, through a buffer."""

import hashlib
import itertools
from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np
from jaxtyping import Float, Int

from latent_jax.crosscoder import data
from latent_jax.crosscoder.model import Normalisation
from latent_jax.crosscoder.settings import TrainSettings
from latent_jax.errors import InputError

Rows = Int[np.ndarray, " rows"]

_EMPTY = np.zeros((0, 0, 0))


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

    def batch(self, step: int) -> Float[np.ndarray, "T L d"]: ...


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

    def batch(self, step: int) -> Float[np.ndarray, "T L d"]:
        return self._activations[self._batches[step]]


class ShuffleBuffer:
    """Activations that are computed as they are needed, and shuffled within a bounded buffer.

    Each epoch lays the training documents end to end in a new order. A fill of the buffer is a
    fixed stretch of that line and serves a fixed number of steps, so a run can resume at any step.

    Args:
        read: Gives the ordinary tokens of some documents, a few at a time, as [tokens, L, d].
        lengths: The most ordinary tokens that each document can have.
        tokens: The size of the buffer. A quarter as many again are held out, at most.
        name: Tells one model and corpus from another.
    """

    def __init__(
        self,
        read: Callable[[Int[np.ndarray, " documents"]], Iterable[Float[np.ndarray, "t L d"]]],
        lengths: Int[np.ndarray, " documents"],
        settings: TrainSettings,
        tokens: int,
        name: str,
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
        activations = self._collect(self.held_out_documents)
        self.held_out: tuple[data.Activations, Rows] = activations, np.arange(len(activations))
        self._fill = -1
        self._documents = usable[:0]
        self._buffer: Float[np.ndarray, "t L d"] = _EMPTY
        self._refill(0)
        rows = np.arange(len(self._buffer))
        self.normalisation = data.fit_normalisation(self._buffer, rows, settings.seed)

    def batch(self, step: int) -> Float[np.ndarray, "T L d"]:
        fill, turn = divmod(step, self._steps)
        if fill != self._fill:
            self._refill(fill)
        return self._buffer[self._batches[turn]]

    def _refill(self, fill: int) -> None:
        documents = self._documents_of(fill)
        if not np.array_equal(documents, self._documents):
            self._buffer = _EMPTY  # Two would not fit where one does.
            self._buffer = self._collect(documents)
            self._documents = documents
        rows = np.arange(len(self._buffer))
        seed = self._settings.seed << 32 | fill
        self._batches = data.Batches(rows, self._settings.batch_tokens, seed)
        self._fill = fill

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

    def _collect(self, documents: Int[np.ndarray, " documents"]) -> Float[np.ndarray, "t L d"]:
        pieces = iter(self._read(documents))
        first = next(pieces)
        buffer = np.empty((self._lengths[documents].sum(), *first.shape[1:]), first.dtype)
        filled = 0
        for piece in itertools.chain([first], pieces):
            buffer[filled : filled + len(piece)] = piece
            filled += len(piece)
        if not filled:
            raise InputError(f"{len(documents)} training documents hold no ordinary token")
        return buffer[:filled]
