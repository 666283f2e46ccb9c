"""Where each feature is strongest."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from latent_jax.crosscoder import data
from latent_jax.crosscoder.code import SparseCode, list_capacity
from latent_jax.crosscoder.dictionary import ReluDictionary, Weights
from latent_jax.crosscoder.firings import dense_strengths
from latent_jax.crosscoder.model import Crosscoder
from latent_jax.errors import InputError
from latent_kernels import threshold

_ROWS_FOR_SHARES = 10

TOP_SPANS = 30


def top_activations(
    crosscoder: Crosscoder, activations: data.Activations, documents: data.Documents, k: int
) -> tuple[Float[np.ndarray, "C k"], Int[np.ndarray, "C k"]]:
    """Each feature's k strongest tokens, at most one from a document, strongest first.

    A token's strength is Σ_l h^l, and the earlier token wins a tie.

    Returns:
        Strengths, and rows of `activations`. Where a feature is active in fewer than k
        documents, the rest have strength 0 and row -1.
    """
    documents = data.check_corpus(activations, documents)
    if k < 1:
        raise InputError(f"the number of top activations must be 1 or more, not {k}")
    features = crosscoder.num_features
    values = np.zeros((features, k), np.float32)
    rows = np.full((features, k), -1)
    for chunk in data.document_chunks(crosscoder, activations, documents, "Top spans"):
        x, bits, active = _screen(crosscoder, chunk.residuals)
        capacity = list_capacity(int(np.asarray(active).sum()), active.size, features)
        peaks, places = _peaks(
            crosscoder.dictionary, crosscoder.weights, x, bits, chunk.bounds, capacity
        )
        values = np.hstack([values, np.asarray(peaks).T])
        rows = np.hstack([rows, np.asarray(places, np.int64).T + chunk.first_row])
        best = np.argsort(-values, axis=1, kind="stable")[:, :k]
        values = np.take_along_axis(values, best, 1)
        rows = np.take_along_axis(rows, best, 1)
    return values, rows


@jax.jit
def _screen(
    crosscoder: Crosscoder, residuals: Float[Array, "T L d"]
) -> tuple[Float[Array, "L T d"], UInt32[Array, "L T W"], Int[Array, "L T"]]:
    x = crosscoder.normalisation(residuals)
    bits = threshold.active_bits(x, crosscoder.weights.encoder, crosscoder.weights.bias)
    return x, bits, threshold.count_active(bits)


@functools.partial(jax.jit, static_argnames=("dictionary", "capacity"))
def _peaks(
    dictionary: ReluDictionary,
    weights: Weights,
    x: Float[Array, "L T d"],
    bits: UInt32[Array, "L T W"],
    bounds: Int[Array, " S+1"],
    capacity: int | None,
) -> tuple[Float[Array, "S C"], Int[Array, "S C"]]:
    """Each feature's greatest strength in each document, and the first token that has it."""
    tokens = jnp.arange(x.shape[1])
    documents = len(bounds) - 1
    if capacity is None:
        strength = dense_strengths(dictionary, weights, x)
    else:
        code = SparseCode.encode(dictionary, weights, x, bits, capacity)
        strength = jnp.zeros((len(tokens), weights.bias.shape[1]))
        strength = strength.at[code.tokens, code.features].add(code.values, mode="drop")
    owner = jnp.searchsorted(bounds, tokens, side="right") - 1
    peaks = jax.ops.segment_max(strength, owner, documents)
    candidates = jnp.where(strength == peaks[owner], tokens[:, None], len(tokens))
    return peaks, jax.ops.segment_min(candidates, owner, documents)


def layer_shares(
    crosscoder: Crosscoder, activations: data.Activations, rows: Int[np.ndarray, "C k"]
) -> Float[np.ndarray, "C L"]:
    """How each feature's strength at its first few `rows` divides among the layers."""
    encoder = np.asarray(crosscoder.weights.encoder)
    bias = np.asarray(crosscoder.weights.bias)
    mean, scale = jax.device_get(crosscoder.normalisation)
    rows = rows[:, :_ROWS_FOR_SHARES]
    dtype = np.result_type(activations[np.zeros(0, int)].dtype, encoder.dtype)
    # Zeros stand for the rows that a feature lacks.
    pre_activations = np.zeros((*rows.shape, len(bias)), dtype)
    for feature, own in enumerate(rows):
        x = (activations[np.sort(own[own >= 0])] - mean) / scale[:, None]
        product = np.einsum("tld,ld->tl", x, encoder[:, feature])
        pre_activations[feature, : len(x)] = product + bias[:, feature]
    active = np.asarray(crosscoder.dictionary.activation(pre_activations)) > 0
    totals = pre_activations.sum(axis=1, where=active).astype(np.float64)
    return totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-30)


def top_spans(
    crosscoder: Crosscoder,
    activations: data.Activations,
    documents: data.Documents,
    positions: Int[np.ndarray, " tokens"],
    pieces: Callable[[int], list[str]],
    length: int,
) -> list[dict[str, Any]]:
    """For each feature, the spans that end in its top tokens, and the layers at which it fires.

    Args:
        positions: Each token's index in its document.
        pieces: The text of each token of a document.
        length: The most tokens in a span.
    """
    strengths, rows = top_activations(crosscoder, activations, documents, TOP_SPANS)
    shares = layer_shares(crosscoder, activations, rows)

    def span(row: int) -> list[str]:
        end = positions[row] + 1
        return pieces(documents[row])[max(0, end - length) : end]

    return [
        {
            "feature": feature,
            "spans": [span(row) for row in own[own >= 0]],
            "strengths": strengths[feature][own >= 0].tolist(),
            "layers": shares[feature].tolist(),
        }
        for feature, own in enumerate(rows)
    ]
