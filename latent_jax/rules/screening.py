"""A cheap screen for strict rules, which asks no judge and reads nothing that the model wrote.

A strict rule holds in correct text. So rules are ranked by how much more often than by chance the
corpus bears them out.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from latent_jax.rules.order import Levels
from latent_jax.rules.selection import joint_count

# A rule needs both premises if it passes the confidence of either alone by both of these.
_LEAST_GAIN = 0.25
_LEAST_SURPRISE = 4


class _Evidence(NamedTuple):
    surprise: Float[np.ndarray, "sets features"]
    confidence: Float[np.ndarray, "sets features"]
    support: Int[np.ndarray, "sets 1"]


def screen_rules(
    present: Bool[np.ndarray, "documents features"],
    corpus: Levels,
    premises: Int[np.ndarray, "sets 2"],
) -> tuple[Float[np.ndarray, "sets features"], Bool[np.ndarray, "sets features"]]:
    """Each conclusion's standard errors over chance, and whether it needs both premises.

    What follows from one premise follows from both, and one has more documents, so a pair gets
    the best of the three screens. The screen is NaN where the conclusion is a premise.
    """
    features, places = np.unique(premises, return_inverse=True)
    places = places.reshape(-1, 2)
    together = _evidence(present, corpus, premises)
    alone = _evidence(present, corpus, np.stack([features, features], axis=1))
    screen = np.maximum(together.surprise, alone.surprise[places].max(axis=1))
    expected = alone.confidence[places].max(axis=1)
    support = together.support
    surprise = _surprise(together.confidence * support, expected * support, support)
    return screen, (together.confidence - expected > _LEAST_GAIN) & (surprise > _LEAST_SURPRISE)


def _evidence(
    present: Bool[np.ndarray, "documents features"],
    corpus: Levels,
    premises: Int[np.ndarray, "sets 2"],
) -> _Evidence:
    """The surprise is the greater of two: that the conclusion follows, and that it is there."""
    base_rates = present.mean(axis=0)
    levels = np.ascontiguousarray(corpus.by_feature.T)
    by_feature = np.ascontiguousarray(present.T)
    surprise, confidence = np.empty((2, len(premises), present.shape[1]), np.float32)
    supports = np.empty((len(premises), 1), int)
    for row, own in enumerate(premises):
        documents = np.flatnonzero(by_feature[own].all(axis=0))
        support = len(documents)
        found = levels[documents]
        lowest = found[:, own].min(axis=1)
        joint = joint_count(lowest, found.T)
        following = _surprise(joint, corpus.chance_of_all(lowest), support)
        beside = _surprise(present[documents].sum(axis=0), support * base_rates, support)
        surprise[row] = np.maximum(following, beside)
        surprise[row, own] = np.nan
        supports[row] = max(1, np.count_nonzero(lowest))
        confidence[row] = joint / supports[row]
    return _Evidence(surprise, confidence, supports)


def _surprise(
    counts: np.ndarray, chance: Float[np.ndarray, "..."], support: int | np.ndarray
) -> Float[np.ndarray, "..."]:
    """Binomial standard errors over chance. The added 1 keeps one rare meeting from the top."""
    return (counts - chance) / np.sqrt(chance * (1 - chance / support) + 1)
