"""Scores continuations of prompts, as one tree of sequences that share their prefixes."""

import functools
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from latent_jax.models.forward import Forward
from latent_jax.models.packed_model import PackedModel
from latent_jax.models.parameters import Params
from latent_jax.progress import progress_bar
from latent_jax.text.packing import Tokens, round_up

_ROWS_OF_LOGITS = 128


def log_likelihoods(
    model: PackedModel, prompts: Sequence[Tokens], continuations: Sequence[Tokens]
) -> Float[np.ndarray, "prompts continuations"]:
    """log P(continuation | prompt) for every pair."""
    result = np.zeros((len(prompts), len(continuations)))
    pairs = list(itertools.product(_sorted_order(prompts), _sorted_order(continuations)))
    # A continuation's last token is scored, but nothing is predicted from it.
    sequences = [
        np.concatenate([prompts[row], continuations[column][:-1]]) for row, column in pairs
    ]

    with progress_bar("Scoring", len(pairs), "text") as bar:
        for chunk in model.pack(sequences, share_prefixes=True):
            h = model.last_layer(chunk)
            chunk_pairs = pairs[chunk.first : chunk.first + len(chunk.slots)]
            targets = [continuations[column] for _, column in chunk_pairs]
            predicting = [
                slots[-len(target) :] for slots, target in zip(chunk.slots, targets, strict=True)
            ]
            scores = token_scores(model, h, np.concatenate(predicting), np.concatenate(targets))
            starts = np.cumsum([0, *map(len, targets[:-1])])
            rows, columns = np.transpose(chunk_pairs)
            result[rows, columns] = np.add.reduceat(scores, starts)
            bar.update(len(chunk_pairs))
    return result


def _sorted_order(sequences: Sequence[Tokens]) -> list[int]:
    """The order in which neighbours share the longest prefixes."""
    return sorted(range(len(sequences)), key=lambda index: sequences[index].tolist())


def token_scores(
    model: PackedModel, h: Float[Array, "s d"], slots: Tokens, targets: Tokens
) -> Float[np.ndarray, "length"]:
    """The log-probability of each target after its slot. The head sees each slot once."""
    unique, row = np.unique(slots, return_inverse=True)
    scores = np.zeros(len(slots))
    for start in range(0, len(unique), _ROWS_OF_LOGITS):
        batch = np.resize(unique[start:], _ROWS_OF_LOGITS)  # One shape, so it compiles once.
        table = _log_probabilities(model.forward, model.weights.head, h, batch)
        here = np.flatnonzero((start <= row) & (row < start + _ROWS_OF_LOGITS))
        padded = np.resize(here, max(_ROWS_OF_LOGITS, round_up(len(here))))
        scores[padded] = _entries(table, row[padded] - start, targets[padded])
    return scores


@functools.partial(jax.jit, static_argnums=0)
def _log_probabilities(
    forward: Forward, head: Params, h: Float[Array, "s d"], slots: Int[Array, "t"]
) -> Float[Array, "t v"]:
    return jax.nn.log_softmax(forward.logits(head, jnp.take(h, slots, axis=0)))


@jax.jit
def _entries(
    table: Float[Array, "t v"], rows: Int[Array, "n"], columns: Int[Array, "n"]
) -> Float[Array, "n"]:
    """Picked on the device, as the table is as wide as the vocabulary."""
    return table[rows, columns]
