"""Training batches straight from a language model, which all the hosts of a job run in shares."""

from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jaxtyping import Float, Int

from latent_jax import hosts
from latent_jax.crosscoder.settings import TrainSettings
from latent_jax.crosscoder.sources import ShuffleBuffer
from latent_jax.crosscoder.storage_format import storage_dtype
from latent_jax.crosscoder.tap import Tap
from latent_jax.models import LanguageModel
from latent_jax.text.packing import Tokens

_COPIED_TOKENS = 2**12
_SHARED_TOKENS = 2**17


def from_model(
    model: LanguageModel,
    tap: Tap,
    documents: Sequence[Tokens],
    settings: TrainSettings,
    buffer_tokens: int,
    name: str,
) -> ShuffleBuffer:
    """`name` tells one model and corpus from another, so that a checkpoint resumes on its own."""
    count = jax.process_count()
    dtype = storage_dtype(model.dtype)
    lengths = np.array([len(ids) - 1 for ids in documents])

    def own(ids: Int[np.ndarray, " n"]) -> Iterator[Float[np.ndarray, "t L d"]]:
        yield np.zeros((0, len(tap.layers), model.architecture.width), dtype)
        for chunk in model.pack([documents[index] for index in ids]):
            residuals, ordinary = tap.read(model, chunk, dtype)
            for start in range(0, len(ordinary), _COPIED_TOKENS):
                part = slice(start, start + _COPIED_TOKENS)
                yield residuals[part][ordinary[part]]

    def shared(ids: Int[np.ndarray, " n"]) -> Iterator[Float[np.ndarray, "t L d"]]:
        """Each host runs the model on its own part of the documents, a few at a time."""
        for some in np.array_split(ids, 1 + lengths[ids].sum() // _SHARED_TOKENS):
            part = np.array_split(some, count)[jax.process_index()]
            yield from hosts.gather(np.concatenate(list(own(part))))

    return ShuffleBuffer(own if count == 1 else shared, lengths, settings, buffer_tokens, name)
