"""Training batches straight from a language model, which all the hosts of a job run in shares."""

import itertools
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
from latent_jax.text.packing import Chunk, Tokens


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
        chunks = model.pack([documents[index] for index in ids])
        while turn := list(itertools.islice(chunks, hosts.count())):
            yield in_turn(turn, check)
        check.confirm()

    return ShuffleBuffer(read, lengths, settings, buffer_tokens, name, on_devices)
