"""A text as the model read it, and where in it each feature first passes its threshold."""

import dataclasses
import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from latent_jax.crosscoder import data
from latent_jax.crosscoder.encoder import Block, Encoder, Tokens
from latent_jax.crosscoder.model import Crosscoder
from latent_jax.crosscoder.prefetch import one_ahead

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
    """The first token of each document at which each feature is present, or `ABSENT`.

    Every host of a job calls this, and gets the same result.
    """
    documents = data.check_corpus(reading.activations, reading.documents)
    first = np.full((reading.num_documents, crosscoder.num_features), ABSENT, np.int32)
    if not first.size:
        return first
    encoder = Encoder.of(crosscoder)
    floors = encoder.split(np.asarray(thresholds, np.float32))
    chunks = encoder.chunks(reading.activations, documents, "Presence", reading.positions)
    found = ((chunk.ids, encoder.map(_first_in_block, chunk, floors)) for chunk in chunks)
    for ids, positions in one_ahead(found):
        first[ids] = encoder.fetch(positions)[: len(ids)]
    return first


def _first_in_block(block: Block, tokens: Tokens, floors: Float[Array, " B"]) -> Int[Array, "S B"]:
    present = block.code(tokens.x).sum(axis=0) > floors
    return tokens.least(jnp.where(present, tokens.labels[:, None], ABSENT))
