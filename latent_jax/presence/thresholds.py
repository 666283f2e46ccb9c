"""The strength at which a feature's description stops holding, and how well it holds above."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float


class Evidence(NamedTuple):
    """Sampled firings of one feature. Each stands for as many as its weight."""

    strengths: Float[np.ndarray, " n"]
    weights: Float[np.ndarray, " n"]
    holds: Bool[np.ndarray, " n"]


def fit_threshold(evidence: Evidence, precision: float) -> float | None:
    """The threshold above which Σ weight · (holds − `precision`) is greatest, if that is above 0.

    So a range of strengths is taken in only if the description holds often enough within it, and
    strong firings cannot cover for weak ones.

    >>> holds = np.array([True, True, False, True, False])
    >>> fit_threshold(Evidence(np.array([5.0, 4, 3, 2, 1]), np.ones(5), holds), 0.9)
    3.5
    """
    strengths, place = np.unique(evidence.strengths, return_inverse=True)
    gains = np.bincount(place, evidence.weights * (evidence.holds - precision))
    from_here_up = np.cumsum(gains[::-1])[::-1]
    if not np.any(from_here_up > 0):
        return None
    weakest = np.argmax(from_here_up)
    below = strengths[weakest - 1] if weakest else 0.0
    return float(below + strengths[weakest]) / 2


def precision_above(evidence: Evidence, threshold: float) -> float | None:
    """The share of the firings above the threshold at which the description holds."""
    above = evidence.strengths > threshold
    if not above.any():
        return None
    return float(np.average(evidence.holds[above], weights=evidence.weights[above]))


def recall(evidence: Evidence, threshold: float, occurrences: float) -> float:
    """The share of a description's occurrences at which its feature is above the threshold."""
    found = evidence.weights[evidence.holds & (evidence.strengths > threshold)].sum()
    return float(min(1, found / max(occurrences, 1)))
