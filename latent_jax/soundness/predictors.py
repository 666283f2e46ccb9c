"""Which measure predicts accuracy after reinforcement learning best.

All get the same fit. That is the scaling law, unless a value of 0 or less, or an accuracy of 0 or
100%, has no logarithm for it: then it is a straight line.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import scipy
from jaxtyping import Float, Shaped

from latent_jax.soundness.outcomes import Outcome
from latent_jax.soundness.predictor_names import PREDICTORS
from latent_jax.soundness.scaling import MIN_TRAINING_POINTS, r_squared

Fit = Literal["law", "line"]
_Points = Float[np.ndarray, " models"]
_FOR_A_HELD_OUT_SCORE = MIN_TRAINING_POINTS + 1


def compare_predictors(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """How well each predictor does.

    Returns:
        `each`: For each predictor that three models have, its `models`, `spearman`,
            `held_out_r_squared` and `family_r_squared`, on all of its own models.
        `shared`: The same, on the models that all of them have. While those are too few to hold
            one out, the predictor with the fewest models is left out.
        `best`: The keys of those with the highest held-out R² in `shared`, if it is above 0.
        `fit`: `law` or `line`.
    """
    known = [row for row in outcomes if row.accuracy is not None]
    rows = {key: _having(known, [key]) for key in PREDICTORS}
    rows = {key: own for key, own in rows.items() if len(own) >= MIN_TRAINING_POINTS}
    points = [(row.measured[key], row.accuracy) for key, own in rows.items() for row in own]
    fit: Fit = "law" if all(x > 0 and accuracy not in (0, 1) for x, accuracy in points) else "line"
    each = {key: _skill(own, key, fit) for key, own in rows.items()}
    rivals = [key for key, skill in each.items() if skill["held_out_r_squared"] is not None]
    while rivals and len(_having(known, rivals)) < _FOR_A_HELD_OUT_SCORE:
        rivals.remove(min(reversed(rivals), key=lambda key: len(rows[key])))
    shared = {key: _skill(_having(known, rivals), key, fit) for key in rivals}
    scores = {key: skill["held_out_r_squared"] or 0 for key, skill in shared.items()}
    top = max(scores.values(), default=0)
    best = [key for key, score in scores.items() if score > 0 and np.isclose(score, top)]
    return {"each": each, "shared": shared, "best": best, "fit": fit}


def _having(outcomes: list[Outcome], keys: list[str]) -> list[Outcome]:
    return [row for row in outcomes if row.measured.keys() >= set(keys)]


def _skill(outcomes: list[Outcome], key: str, fit: Fit) -> dict[str, Any]:
    x = np.array([row.measured[key] for row in outcomes])
    accuracy = np.array([row.accuracy for row in outcomes])
    families = np.array([row.family.casefold() for row in outcomes])
    varied = np.ptp(x) > 0 and np.ptp(accuracy) > 0
    return {
        "models": len(x),
        "spearman": float(scipy.stats.spearmanr(x, accuracy).statistic) if varied else None,
        "held_out_r_squared": _held_out(x, accuracy, np.arange(len(x)), fit),
        "family_r_squared": _held_out(x, accuracy, families, fit),
    }


def _held_out(
    values: _Points, accuracy: _Points, groups: Shaped[np.ndarray, " models"], fit: Fit
) -> float | None:
    """R², with each group predicted by a fit to the others: a flat one if they have one value."""
    x = np.log(values) if fit == "law" else values
    y = np.log(-np.log1p(-accuracy)) if fit == "law" else accuracy
    predicted = np.empty(len(x))
    for group in np.unique(groups):
        kept = groups != group
        if kept.sum() < MIN_TRAINING_POINTS:
            return None
        centred = x - x[kept].mean()
        slope = 0
        if np.ptp(x[kept]) > 0:
            slope = np.mean(centred[kept] * y[kept]) / x[kept].var()
        predicted[~kept] = y[kept].mean() + slope * centred[~kept]
    if fit == "law":
        with np.errstate(over="ignore"):  # An infinite exponent is an accuracy of 1.
            predicted = -np.expm1(-np.exp(predicted))
    return r_squared(accuracy, predicted)
