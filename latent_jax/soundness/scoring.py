"""The score: how far a model follows strict rules in its own text, relative to the corpus.

A rule's excess is its confidence, less what shuffled documents would give. In either text, the gap
is the mean excess of strict rules less that of noise. The score is the ratio of the two gaps.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Shaped
from scipy import special

from latent_jax.soundness.clusters import Features, clustered_variance
from latent_jax.soundness.level import LABELS

MIN_INDEPENDENT_RULES = 4
_Z_95 = 1.96


class ScoredRules(NamedTuple):
    """Labelled rules.

    Attributes:
        labels: A rule with an empty one is not strict, and counts for neither other class.
        weights: How many rules each stands for.
        own: Each one's excess in the model's own text.
        corpus: Its excess in the corpus's continuations of the same prompts.
        eligible: Whether it would count if it were labelled strict. All strict ones must.
        drawn: Its chance of being in the sample. By default, the sample is a tiny part of all.
    """

    features: Features
    labels: Shaped[np.ndarray, " rules"]
    weights: Float[np.ndarray, " rules"]
    own: Float[np.ndarray, " rules"]
    corpus: Float[np.ndarray, " rules"]
    eligible: Bool[np.ndarray, " rules"] | bool = True
    drawn: Float[np.ndarray, " rules"] | float = 0.0


class Rate(NamedTuple):
    """A share, and the upper end of its 95% interval."""

    value: float = 0.0
    most: float = 0.0


@dataclasses.dataclass(frozen=True)
class ScoreResult:
    """The score in plain Python values. If it is undefined, `reason` says why.

    Attributes:
        class_counts: The number of rules with each label.
        excess: For `own` text and the `corpus`, the mean excess of each class.
        value: 1 is as sound as the corpus, 0 is chance, and under 0 the model avoids strict rules.
        interval: Its 95% interval. It covers the sample of rules, the choice of features, and
            the judge's false strict labels.
        sampling_width: The width of the part of that interval that more labels would shrink.
        independent_rules: How many unrelated, equally weighted rules the corpus's gap is worth.
    """

    class_counts: dict[str, int]
    excess: dict[str, dict[str, float | None]]
    value: float | None = None
    interval: tuple[float, float] | None = None
    sampling_width: float | None = None
    independent_rules: float | None = None
    reason: str | None = None


def score(rules: ScoredRules, false_strict: Rate | None = None) -> ScoreResult:
    """The score and its interval.

    A rule that the corpus never spells out adds nothing to either gap, so the score is blind to
    it. For the same reason, noise that was wrongly labelled strict does not dilute it.

    Args:
        false_strict: The share of other rules that the judge labels strict. By default, none.
    """
    false_strict = false_strict or Rate()
    class_counts = {label: int(np.count_nonzero(rules.labels == label)) for label in LABELS}
    excess = {
        text: {label: _mean(values, rules.weights * (rules.labels == label)) for label in LABELS}
        for text, values in {"own": rules.own, "corpus": rules.corpus}.items()
    }
    if empty := [label for label in ("strict", "noise") if not class_counts[label]]:
        reason = f"The score is undefined, because no rule that it can use was judged {empty[0]}."
        return ScoreResult(class_counts, excess, reason=reason)

    rates = false_strict.value, 0.0, false_strict.most
    own = [_gap_terms(rules, rules.own, rate) for rate in rates]
    corpus = [_gap_terms(rules, rules.corpus, rate) for rate in rates]
    gap = corpus[0].sum()
    independent = gap**2 / clustered_variance(corpus[0], rules.features) if gap > 0 else 0.0
    if independent < MIN_INDEPENDENT_RULES:
        reason = (
            "The score is undefined, because the strict rules that the corpus bears out are too "
            f"few, too faint or too alike: they are worth {independent:.1f} unrelated ones, and "
            f"it needs {MIN_INDEPENDENT_RULES}."
        )
        return ScoreResult(class_counts, excess, independent_rules=independent, reason=reason)
    if any(terms.sum() <= 0 for terms in corpus):
        reason = (
            f"The score is undefined, because the judge may call {false_strict.most:.1%} of other "
            "rules strict, which could account for the corpus's whole gap."
        )
        return ScoreResult(class_counts, excess, independent_rules=independent, reason=reason)

    values = [above.sum() / below.sum() for above, below in zip(own, corpus, strict=True)]
    influence = (own[0] - values[0] * corpus[0]) / gap
    # Student's t. Features hold unequal shares of the gap and the largest decide the variance, so
    # it rests on fewer rules than the value does. In simulation, half as many is about right.
    freedom = independent / 2
    variance = clustered_variance(influence, rules.features) * freedom / (freedom - 1)
    # A sample that has missed the heavy rules errs, and shows too little variance as well. So the
    # interval allows for one more rule, as heavy as the heaviest, that goes wholly the other way.
    heaviest = np.max(np.sqrt(1 - rules.drawn) * corpus[0] * (rules.labels == "strict")) / gap
    margin = special.stdtrit(freedom, 0.975) * math.sqrt(variance + heaviest**2)
    # More labels add nothing in a stratum that is all labelled, but they narrow the judge's rate.
    sampling_error = math.sqrt(np.sum((1 - rules.drawn) * np.square(influence)))
    return ScoreResult(
        class_counts,
        excess,
        value=float(values[0]),
        interval=(float(min(values) - margin), float(max(values) + margin)),
        sampling_width=float(max(2 * _Z_95 * sampling_error, heaviest) + max(values) - min(values)),
        independent_rules=float(independent),
    )


def _gap_terms(
    rules: ScoredRules, excess: Float[np.ndarray, " rules"], false_strict: float
) -> Float[np.ndarray, " rules"]:
    """What each rule adds to the strict rules' total excess over noise.

    The terms of noise add up to 0. They carry the uncertainty of its mean.
    """
    strict = rules.labels == "strict"
    noise = rules.weights * (rules.labels == "noise")
    # For each rule that is rightly labelled otherwise, this many are wrongly labelled strict.
    wrongly_strict = false_strict / (1 - false_strict)
    weights = rules.weights * np.where(strict, 1, -wrongly_strict * rules.eligible)
    above_noise = excess - np.average(excess, weights=noise)
    return (weights - noise * weights.sum() / noise.sum()) * above_noise


def _mean(
    values: Float[np.ndarray, " rules"], weights: Float[np.ndarray, " rules"]
) -> float | None:
    return float(np.average(values, weights=weights)) if weights.any() else None


def share(hits: Bool[np.ndarray, " rules"], weights: Float[np.ndarray, " rules"]) -> Rate:
    """A weighted share, with Jeffreys's interval for the sample's effective size.

    Both are capped at one half, which is also what no rules give as the upper end.
    """
    if not weights.any():
        return Rate(0.0, 0.5)
    value = float(np.average(hits, weights=weights))
    size = weights.sum() ** 2 / np.square(weights).sum()
    most = special.betaincinv(size * value + 0.5, size * (1 - value) + 0.5, 0.975)
    return Rate(min(value, 0.5), min(float(most), 0.5))
