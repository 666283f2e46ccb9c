"""A text as the model read it, and where in it each feature first passes its threshold."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int

from latent_jax.crosscoder.firings import firings

if TYPE_CHECKING:
    from latent_jax.crosscoder import Crosscoder, data

ABSENT = np.iinfo(np.int32).max


@dataclasses.dataclass(frozen=True)
class Reading:
    """The activations of a text's ordinary tokens, and the way back from each to the text.

    Attributes:
        documents: The document of each token.
        positions: Its index in that document.
        num_documents: Those without an ordinary token included.
        pieces: The text of each token of a document.
    """

    activations: data.Activations
    documents: Int[np.ndarray, " tokens"]
    positions: Int[np.ndarray, " tokens"]
    num_documents: int
    pieces: Callable[[int], list[str]]

    def span(self, row: int, length: int) -> list[str]:
        """The `length` tokens that end in this one."""
        end = self.positions[row] + 1
        return self._pieces(self.documents[row])[max(0, end - length) : end]

    @functools.cached_property
    def _pieces(self) -> Callable[[int], list[str]]:
        return functools.cache(self.pieces)


def first_positions(
    crosscoder: Crosscoder, reading: Reading, thresholds: Float[np.ndarray, " C"]
) -> Int[np.ndarray, "documents C"]:
    """The first token of each document at which each feature is present, or `ABSENT`."""
    first = np.full((reading.num_documents, crosscoder.num_features), ABSENT, np.int32)
    for found in firings(crosscoder, reading.activations, reading.documents, thresholds):
        cells = reading.documents[found.rows], found.features
        np.minimum.at(first, cells, reading.positions[found.rows].astype(np.int32))
    return first
