"""Every token at which each feature fires, a chunk at a time. A strength is Σ_l h^l."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from latent_jax.crosscoder import data
from latent_jax.crosscoder.dictionary import ReluDictionary, Weights
from latent_jax.crosscoder.model import Crosscoder


class Firings(NamedTuple):
    """In the order of the tokens, which go by their rows among the activations."""

    rows: Int[np.ndarray, " n"]
    features: Int[np.ndarray, " n"]
    strengths: Float[np.ndarray, " n"]


def dense_strengths(
    dictionary: ReluDictionary, weights: Weights, x: Float[Array, "L T d"]
) -> Float[Array, "T C"]:
    """Only one layer's code exists at a time."""

    def add_layer(
        total: Float[Array, "T C"], layer: tuple[Weights, Float[Array, "T d"]]
    ) -> tuple[Float[Array, "T C"], None]:
        return total + dictionary.encode(*layer), None

    zeros = jnp.zeros((x.shape[1], weights.bias.shape[1]))
    strengths, _ = jax.lax.scan(add_layer, zeros, (weights, x))
    return strengths


def firings(
    crosscoder: Crosscoder,
    activations: data.Activations,
    documents: data.Documents,
    floors: Float[np.ndarray, " C"],
) -> Iterator[Firings]:
    """The tokens at which a feature's strength exceeds its floor. A chunk has whole documents."""
    documents = data.check_corpus(activations, documents)
    if not crosscoder.num_features:
        return
    for chunk in data.document_chunks(crosscoder, activations, documents, "Firings"):
        strengths = np.asarray(_strengths(crosscoder, chunk.residuals))[: chunk.bounds[-1]]
        tokens, features = np.nonzero(strengths > floors)
        yield Firings(chunk.first_row + tokens, features, strengths[tokens, features])


@jax.jit
def _strengths(crosscoder: Crosscoder, residuals: Float[Array, "T L d"]) -> Float[Array, "T C"]:
    x = crosscoder.normalisation(residuals)
    return dense_strengths(crosscoder.dictionary, crosscoder.weights, x)
