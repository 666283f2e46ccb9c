"""Sums over pairs of rules that share a feature. Such rules are not independent of each other."""

import itertools

import numpy as np
from jaxtyping import Float, Int

Features = Int[np.ndarray, "rules 3"]
"""Each rule's two premises and its conclusion. A rule with one premise names it twice."""


def shared_sum(values: Float[np.ndarray, " rules"], features: Features) -> float:
    """Σ values[r] · values[s], over all r and s with a feature in common, r = s included.

    By inclusion and exclusion, it adds the squared total of each feature, takes away that of each
    pair of features, and adds that of each triple. No pair of rules is listed.

    >>> shared_sum(np.array([1.0, 2, 4]), np.array([[0, 0, 1], [0, 1, 2], [3, 3, 4]]))
    25.0
    """
    ordered = np.sort(features, axis=1)
    is_new = np.diff(ordered, axis=1, prepend=-1) > 0
    total = 0.0
    for size in 1, 2, 3:
        keys = []
        weights = []
        for places in map(list, itertools.combinations(range(3), size)):
            distinct = is_new[:, places].all(axis=1)
            dimensions = [int(features.max(initial=0)) + 1] * size
            keys.append(np.ravel_multi_index(tuple(ordered[distinct][:, places].T), dimensions))
            weights.append(values[distinct])
        _, groups = np.unique(np.concatenate(keys), return_inverse=True)
        total -= (-1) ** size * np.square(np.bincount(groups, np.concatenate(weights))).sum()
    return float(total)


def clustered_variance(influence: Float[np.ndarray, " rules"], features: Features) -> float:
    """The variance of a sum of influences, and never less than if the rules were independent."""
    return max(shared_sum(influence, features), float(np.square(influence).sum()))
