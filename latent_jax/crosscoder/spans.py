"""Where each feature is strongest."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from latent_jax.crosscoder import data
from latent_jax.crosscoder.encoder import Block, Encoder, Tokens
from latent_jax.crosscoder.model import Crosscoder
from latent_jax.errors import InputError

_ROWS_FOR_SHARES = 10

TOP_SPANS = 30


class _Ranking(NamedTuple):
    """The strongest tokens of each feature, and its code at each: on the host, or in a block."""

    strengths: Float[Any, "k features"]
    rows: Int[Any, "k features"]
    code: Float[Any, "L k features"]


def top_activations(
    crosscoder: Crosscoder, activations: data.Activations, documents: data.Documents, k: int
) -> tuple[Float[np.ndarray, "C k"], Int[np.ndarray, "C k"]]:
    """Each feature's k strongest tokens, at most one from a document, strongest first.

    A token's strength is Σ_l h^l, and the earlier token wins a tie. Every host of a job calls
    this, and gets the same result.

    Returns:
        Strengths, and rows of `activations`. Where a feature is active in fewer than k
        documents, the rest have strength 0 and row -1.
    """
    ranking = _rank(crosscoder, activations, documents, k)
    return ranking.strengths.T, ranking.rows.T.astype(int)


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
    ranking = _rank(crosscoder, activations, documents, TOP_SPANS)
    totals = ranking.code[:, :_ROWS_FOR_SHARES].sum(axis=1, dtype=np.float64)
    shares = totals / np.maximum(totals.sum(axis=0), 1e-30)

    @functools.cache
    def span(row: int) -> list[str]:
        end = positions[row] + 1
        return pieces(documents[row])[max(0, end - length) : end]

    counts = np.count_nonzero(ranking.rows >= 0, axis=0)
    return [
        {
            "feature": feature,
            "spans": list(map(span, ranking.rows[:count, feature].tolist())),
            "strengths": ranking.strengths[:count, feature].tolist(),
            "layers": shares[:, feature].tolist(),
        }
        for feature, count in enumerate(counts)
    ]


def _rank(
    crosscoder: Crosscoder, activations: data.Activations, documents: data.Documents, k: int
) -> _Ranking:
    """The ranking stays on the devices until the corpus ends."""
    documents = data.check_corpus(activations, documents)
    if k < 1:
        raise InputError(f"the number of top activations must be 1 or more, not {k}")
    layers, features = crosscoder.weights.bias.shape
    empty = _Ranking(
        strengths=np.zeros((k, features), np.float32),
        rows=np.full((k, features), -1, np.int32),
        code=np.zeros((layers, k, features), np.float32),
    )
    encoder = Encoder.of(crosscoder)
    ranking = jax.tree.map(encoder.split, empty)
    for chunk in encoder.chunks(activations, documents, "Top spans"):
        previous = ranking
        ranking = encoder.map(_rank_in_block, chunk, previous)
        jax.block_until_ready(previous)  # Or chunks would pile up on devices that lag behind.
    return jax.tree.map(encoder.fetch, ranking)


def _rank_in_block(block: Block, tokens: Tokens, before: _Ranking) -> _Ranking:
    """Takes in each feature's peak in each document, at the first token that has it."""
    code = block.code(tokens.x)
    strengths = code.sum(axis=0)
    peaks = -tokens.least(-strengths)
    at_peak = strengths == peaks[tokens.owners]
    last = len(strengths) - 1
    places = tokens.least(jnp.where(at_peak, jnp.arange(len(strengths))[:, None], last))
    places = jnp.minimum(places, last)
    new = _Ranking(peaks, tokens.labels[places], jnp.take_along_axis(code, places[None], axis=1))
    both = jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=-2), before, new)
    best = jnp.argsort(-both.strengths, axis=0, stable=True)[: len(before.strengths)]
    return jax.tree.map(lambda array: array[..., best, jnp.arange(best.shape[1])], both)
