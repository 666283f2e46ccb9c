"""The level of each feature in each document: the input of the rule counts (Algorithm 1)."""

import functools
import math
from typing import get_args

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from latent_jax.crosscoder import data
from latent_jax.crosscoder.model import Crosscoder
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
    for chunk in data.document_chunks(crosscoder, activations, documents, "Levels"):
        counts = _chunk_levels(crosscoder, chunk.residuals, chunk.bounds, threshold, kind)
        result[..., chunk.ids, :] = np.asarray(counts)[..., : len(chunk.ids), :]
    return result


@functools.partial(jax.jit, static_argnames=("threshold", "kind"))
def _chunk_levels(
    crosscoder: Crosscoder,
    residuals: Float[Array, "T L d"],
    bounds: Int[Array, " S+1"],
    threshold: float | tuple[float, ...],
    kind: LevelKind,
) -> Int[Array, "*thresholds S C"]:
    weights = crosscoder.weights
    x = crosscoder.normalisation(residuals)
    return levels(x, weights.encoder, weights.bias, bounds, threshold, kind)
