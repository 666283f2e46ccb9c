"""The level of each feature in each document: the input of the rule counts (Algorithm 1)."""

import dataclasses
import math
from typing import get_args

import numpy as np
from jaxtyping import Array, Int

from latent_jax.crosscoder import data
from latent_jax.crosscoder.encoder import Block, Encoder, Tokens
from latent_jax.crosscoder.model import Crosscoder
from latent_jax.crosscoder.prefetch import one_ahead
from latent_jax.errors import InputError
from latent_kernels.threshold import LevelKind, levels


def document_levels(
    crosscoder: Crosscoder,
    activations: data.Activations,
    documents: data.Documents,
    num_documents: int,
    threshold: float | tuple[float, ...] = 0.3,
    kind: LevelKind = "layers",
) -> Int[np.ndarray, "*thresholds documents C"]:
    """Levels, in the smallest unsigned type that can hold them. A document without tokens has 0s.

    Every host of a job calls this, and gets the same result.

    Args:
        threshold: T, or several.
        kind: `layers` counts the layers l at which the code so far, Σ_{l' ≤ l} h^l', summed over
            the document's tokens, exceeds `threshold`: a higher level is an earlier onset.
            `tokens` counts the tokens at which Σ_l h^l exceeds it.
    """
    documents = data.check_corpus(activations, documents)
    if kind not in get_args(LevelKind):
        raise InputError(f"the kind of level must be 'layers' or 'tokens', not {kind!r}")
    if not all(0 <= value < math.inf for value in np.ravel(threshold)):
        raise InputError(f"the level threshold must be finite and 0 or more, not {threshold}")
    if len(documents) and documents[-1] >= num_documents:
        raise InputError(f"document {documents[-1]} is past the {num_documents} documents")
    _, lengths = np.unique(documents, return_counts=True)
    highest = activations.shape[1] if kind == "layers" else lengths.max(initial=0)
    shape = (*np.shape(threshold), num_documents, crosscoder.num_features)
    result = np.zeros(shape, np.min_scalar_type(highest))
    if not result.size:
        return result
    encoder = Encoder.of(crosscoder)
    in_block = _Levels(threshold, kind, result.dtype)
    chunks = encoder.chunks(activations, documents, "Levels")
    for ids, counts in one_ahead((chunk.ids, encoder.map(in_block, chunk)) for chunk in chunks):
        result[..., ids, :] = encoder.fetch(counts)[..., : len(ids), :]
    return result


@dataclasses.dataclass(frozen=True)
class _Levels:
    threshold: float | tuple[float, ...]
    kind: LevelKind
    dtype: np.dtype

    def __call__(self, block: Block, tokens: Tokens) -> Int[Array, "*thresholds S B"]:
        found = levels(tokens.x, *block, tokens.bounds, self.threshold, self.kind)
        return found.astype(self.dtype)
