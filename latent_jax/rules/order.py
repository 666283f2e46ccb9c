"""Levels by position, and how much more often than by chance a conclusion follows its premises.

Axes: n rules, D documents. Levels are stored by feature here, so that a rule's are rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt

from latent_jax.rules.inputs import by_feature
from latent_jax.rules.selection import joint_count

_BATCH = 2**22  # Array elements handled at once


def position_levels(
    first: Int[np.ndarray, "D features"], prompts: Int[np.ndarray, " D"], window: int
) -> UInt[np.ndarray, "D features"]:
    """Higher is earlier, as for layers. Only the first `window` tokens after a prompt count.

    All of a prompt has the top level, so a conclusion can only follow in the continuation.

    Args:
        first: The first token at which each feature is present. Past the end, if there is none.
        prompts: The length of each prompt.

    >>> position_levels(np.array([[0, 1, 2, 4, 5]]), np.array([2]), window=3).tolist()
    [[4, 4, 3, 1, 0]]
    """
    levels = (window + prompts[:, None]) - first
    return np.clip(levels, 0, window + 1, out=levels).astype(np.min_scalar_type(window + 1))


class Counts(NamedTuple):
    """count(P) and count(P, Q) of some rules.

    Attributes:
        chance: The mean of count(P, Q) over all ways to shuffle Q's levels across documents.
        shuffled: count(P, Q) under some of those shuffles.
    """

    support: Int[np.ndarray, " n"]
    joint: Int[np.ndarray, " n"]
    chance: Float[np.ndarray, " n"]
    shuffled: Int[np.ndarray, "shuffles n"]


def excess(
    joint: Float[np.ndarray, "*n"] | Int[np.ndarray, "*n"],
    chance: Float[np.ndarray, "*#n"],
    support: Int[np.ndarray, "*#n"],
    smoothing: float,
) -> Float[np.ndarray, "*n"]:
    """A rule's confidence, less its mean over shuffled documents. With no support it is 0."""
    return (joint - chance) / np.maximum(support + 2 * smoothing, 1)


class Levels:
    """One table of levels [documents, features], of any kind, ready to count given rules."""

    def __init__(self, levels: Int[np.ndarray, "D features"]) -> None:
        self.by_feature = by_feature(levels)
        self.documents = len(levels)
        # _later[x, q]: the share of documents in which q is present, at a level under x
        self._later = np.zeros((int(levels.max(initial=0)) + 2, levels.shape[1]))
        for feature, own in enumerate(self.by_feature):
            tally = np.bincount(own, minlength=len(self._later) - 1)
            self._later[2:, feature] = np.cumsum(tally[1:]) / self.documents

    def count(
        self,
        premises: Int[np.ndarray, "n 2"],
        conclusions: Int[np.ndarray, " n"],
        shuffles: int = 0,
        seed: int = 0,
    ) -> Counts:
        """A rule with one premise names it twice."""
        rng = np.random.default_rng(seed)
        orders = [rng.permutation(self.documents) for _ in range(shuffles)]
        n = len(conclusions)
        counts = Counts(
            np.zeros(n, int), np.zeros(n, int), np.zeros(n), np.zeros((shuffles, n), int)
        )
        for rules in _batches(n, _BATCH // max(self.documents, 1)):
            lowest = self.by_feature[premises[rules]].min(axis=1)
            # Only the documents that hold a rule's premises can add to its counts.
            rule, document = np.nonzero(lowest)
            level = lowest[rule, document]
            conclusion = conclusions[rules][rule]
            size = len(lowest)
            counts.support[rules] = np.bincount(rule, minlength=size)
            counts.chance[rules] = np.bincount(rule, self._later[level, conclusion], size)
            tallies = [counts.joint, *counts.shuffled]
            for tally, order in zip(tallies, [np.arange(self.documents), *orders], strict=True):
                found = self.by_feature[conclusion, order[document]]
                tally[rules] = np.bincount(rule, joint_count(level[:, None], found[:, None]), size)
        return counts

    def chance_of_all(self, levels: UInt[np.ndarray, " support"]) -> Float[np.ndarray, " features"]:
        """`Counts.chance` of every conclusion, for premises that have these levels."""
        return np.bincount(levels, minlength=len(self._later)) @ self._later


def _batches(n: int, size: int) -> Iterator[slice]:
    size = max(size, 1)
    return (slice(start, start + size) for start in range(0, n, size))
