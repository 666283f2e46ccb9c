"""Training batches straight from a language model, which all the hosts of a job run in shares."""

import itertools
import math
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from latent_jax import hosts
from latent_jax.crosscoder.buffers import Piece
from latent_jax.crosscoder.settings import TrainSettings
from latent_jax.crosscoder.sources import ShuffleBuffer
from latent_jax.crosscoder.storage_format import storage_dtype
from latent_jax.crosscoder.tap import Tap
from latent_jax.models import LanguageModel
from latent_jax.models.finite import FiniteCheck
from latent_jax.text.packing import Chunk, Tokens, pack, round_up_to_multiple


def from_model(
    model: LanguageModel,
    tap: Tap,
    documents: Sequence[Tokens],
    settings: TrainSettings,
    buffer_tokens: int,
    name: str,
    on_devices: bool = True,
) -> ShuffleBuffer:
    """A source that runs `model` on `documents` as training goes.

    Args:
        name: Tells one model and corpus from another, so that a checkpoint resumes on its own.
        on_devices: Whether the buffer is there, or on the host. The batches are the same.
    """
    dtype = storage_dtype(model.dtype)
    lengths = np.array([len(ids) - 1 for ids in documents])

    def in_turn(chunks: Sequence[Chunk], check: FiniteCheck) -> Piece:
        """A chunk for each host. One that has none left runs the last again, and keeps nothing."""
        own = min(hosts.index(), len(chunks) - 1)
        residuals, ordinary = tap.read_on_devices(model, chunks[own], dtype, check)
        if own != hosts.index():
            ordinary = jnp.logical_and(ordinary, False)
        return jax.tree.map(hosts.concatenate, Piece(residuals, ordinary))

    def read(ids: Int[np.ndarray, " n"]) -> Iterator[Piece]:
        check = FiniteCheck(model.name)
        for turn in _turns(model, [documents[index] for index in ids]):
            yield in_turn(turn, check)
        check.confirm()

    return ShuffleBuffer(read, lengths, settings, buffer_tokens, name, on_devices)


def _turns(model: LanguageModel, documents: Sequence[Tokens]) -> Iterator[Sequence[Chunk]]:
    """A chunk for each host at a time. The last ones are cut down, as padding also takes time."""
    for turn in itertools.batched(model.pack(documents), hosts.count()):
        is_last = turn[-1].first + len(turn[-1].slots) == len(documents)
        yield _shortest(model, documents[turn[0].first :], turn) if is_last else turn


def _shortest(
    model: LanguageModel, documents: Sequence[Tokens], turn: Sequence[Chunk]
) -> Sequence[Chunk]:
    """The same documents, in the shortest lanes with which one turn holds them."""
    lanes = model.forward.lanes
    multiple = model.forward.tuned.lane_multiple
    least = math.ceil(sum(map(len, documents)) / (lanes * hosts.count()))
    full = len(turn[0].tokens) // lanes
    for capacity in range(round_up_to_multiple(least, multiple), full, multiple):
        chunks = list(pack(documents, capacity, lanes))
        if len(chunks) <= hosts.count():
            return chunks
    return turn
