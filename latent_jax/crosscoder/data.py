"""Reading activations: the held-out split, their normalisation, and shuffled batches."""

import math
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float, Int

from latent_jax.crosscoder.model import Normalisation
from latent_jax.errors import InputError


class Activations(Protocol):
    """Raw residuals [tokens, L, d] in corpus order: an array, or a memory map larger than RAM."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Any, /) -> Float[np.ndarray, "n L d"]: ...


Documents = Int[np.ndarray, " tokens"]
Rows = Int[np.ndarray, " rows"]

_READ_TOKENS = 1024
_NORMALISATION_TOKENS = 16_384

# Each use of the seed has its own stream of random numbers.
_SPLIT = 0
_SAMPLE = 1
_SHUFFLE = 2


def check_corpus(activations: Activations, documents: Documents) -> Documents:
    """Returns `documents` as an array, once it is known to describe `activations`."""
    documents = np.asarray(documents)
    shape = activations.shape
    if len(shape) != 3 or 0 in shape[1:]:
        raise InputError(f"activations must have the shape [tokens, layers, width], not {shape}")
    if documents.shape != shape[:1] or documents.dtype.kind not in "iu":
        raise InputError(f"documents must hold one integer for each of the {shape[0]} tokens")
    if np.any(documents[:1] < 0) or np.any(documents[1:] < documents[:-1]):
        raise InputError("document ids must be 0 or more, and must never decrease")
    return documents


def split_documents(
    documents: Documents, fraction: float, seed: int
) -> tuple[Int[np.ndarray, " train"], Int[np.ndarray, " held_out"]]:
    """The rows to train on, and those of a seeded choice of whole documents."""
    ids = np.unique(documents)
    if len(ids) < 2:
        raise InputError(f"training needs 2 or more documents with tokens, but got {len(ids)}")
    count = min(len(ids) - 1, math.ceil(fraction * len(ids)))
    chosen = np.random.default_rng([seed, _SPLIT]).permutation(ids)[:count]
    held = np.isin(documents, chosen)
    return np.flatnonzero(~held), np.flatnonzero(held)


def sample_rows(rows: Int[np.ndarray, " N"], most: int, seed: int) -> Int[np.ndarray, " n"]:
    """A seeded choice of at most `most` of `rows`, in order."""
    rng = np.random.default_rng([seed, _SAMPLE])
    return np.sort(rng.choice(rows, min(most, len(rows)), replace=False))


def fit_normalisation(
    activations: Activations, rows: Int[np.ndarray, " N"], seed: int
) -> Normalisation:
    """Each layer's mean and root mean squared distance from it, over a sample of `rows`."""
    rows = sample_rows(rows, _NORMALISATION_TOKENS, seed)
    # Sums about a token of the data keep their precision, however large the mean.
    origin = activations[rows[:1]][0].astype(np.float32)
    total = np.zeros(origin.shape)
    squares = np.zeros(len(origin))
    for part in np.array_split(rows, math.ceil(len(rows) / _READ_TOKENS)):
        offsets = activations[part].astype(np.float32, copy=False) - origin
        total += offsets.sum(axis=0, dtype=np.float64)
        squares += np.einsum("tld,tld->tl", offsets, offsets).sum(axis=0, dtype=np.float64)
    shift = total / len(rows)
    variance = squares / len(rows) - np.square(shift).sum(axis=1)
    if not np.isfinite(variance).all():
        raise InputError("the activations hold values that are not finite")
    if (variance <= 0).any():
        raise InputError(f"the activations of sampled layer {variance.argmin()} never vary")
    return Normalisation((origin + shift).astype(np.float32), np.sqrt(variance).astype(np.float32))


class Batches:
    """Shuffles row numbers, never activations. Each epoch visits every row once."""

    def __init__(self, rows: Int[np.ndarray, " N"], size: int, seed: int) -> None:
        self._rows = rows
        self._size = size
        self._seed = seed
        self._epoch = -1
        self._order = rows

    def __getitem__(self, step: int) -> Int[np.ndarray, " size"]:
        """The rows of a step, sorted so that a memory map is read in one direction."""
        batch = np.empty(self._size, self._rows.dtype)
        filled = 0
        while filled < self._size:
            epoch, place = divmod(step * self._size + filled, len(self._rows))
            part = self._shuffled(epoch)[place : place + self._size - filled]
            batch[filled : filled + len(part)] = part
            filled += len(part)
        batch.sort()
        return batch

    def _shuffled(self, epoch: int) -> Int[np.ndarray, " N"]:
        if epoch != self._epoch:
            rng = np.random.default_rng([self._seed, _SHUFFLE, epoch])
            self._order = rng.permutation(self._rows)
            self._epoch = epoch
        return self._order
