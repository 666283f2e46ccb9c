"""A sample of each feature's firings that covers the whole range of its strength."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from latent_jax.crosscoder import Crosscoder
from latent_jax.crosscoder.firings import Firings, firings
from latent_jax.presence.reading import Reading

BANDS = 8
"""Equal ranges of strength, from 0 to a feature's top. The last also holds anything stronger."""


class FiringSample(NamedTuple):
    """One firing, drawn uniformly, from each group of documents and band of strength.

    Attributes:
        rows: The token, counted on through the texts.
        counts: How many firings it stands for. Where that is 0, the rest mean nothing.
    """

    rows: Int[np.ndarray, "C groups bands"]
    strengths: Float[np.ndarray, "C groups bands"]
    counts: Int[np.ndarray, "C groups bands"]


def sample_firings(
    crosscoder: Crosscoder,
    readings: Sequence[Reading],
    tops: Float[np.ndarray, " C"],
    groups: int,
    seed: int,
) -> FiringSample:
    """Document i of each text is in group i mod `groups`. Memory does not grow with the texts."""
    shape = crosscoder.num_features, groups, BANDS
    sample = FiringSample(np.zeros(shape, int), np.zeros(shape, np.float32), np.zeros(shape, int))
    lowest_draws = np.ones(shape)
    rng = np.random.default_rng(seed)
    for rows_before, reading, found in _all_firings(crosscoder, readings):
        bands = np.minimum(BANDS * found.strengths / tops[found.features], BANDS - 1)
        group = reading.documents[found.rows] % groups
        cells = np.ravel_multi_index((found.features, group, bands.astype(int)), shape)
        draws = rng.random(len(cells))
        np.add.at(sample.counts.ravel(), cells, 1)
        np.minimum.at(lowest_draws.ravel(), cells, draws)
        won = draws == lowest_draws.ravel()[cells]
        sample.rows.ravel()[cells[won]] = rows_before + found.rows[won]
        sample.strengths.ravel()[cells[won]] = found.strengths[won]
    return sample


def help_to_sample(crosscoder: Crosscoder, readings: Sequence[Reading]) -> None:
    """What the other hosts of a job call while one calls `sample_firings`, or `calibrate`."""
    for _ in _all_firings(crosscoder, readings):
        pass


def _all_firings(
    crosscoder: Crosscoder, readings: Sequence[Reading]
) -> Iterator[tuple[int, Reading, Firings]]:
    """Each chunk's, with its text and the number of tokens in the texts before that."""
    floors = np.zeros(crosscoder.num_features, np.float32)
    rows_before = 0
    for reading in readings:
        for found in firings(crosscoder, reading.activations, reading.documents, floors):
            yield rows_before, reading, found
        rows_before += len(reading.documents)
