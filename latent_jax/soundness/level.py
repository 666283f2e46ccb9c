"""The Soundness-Aware Level: how far apart the confidences of the three classes of rule lie."""

import dataclasses
import math

import numpy as np
from jaxtyping import Float, Int, Shaped
from numpy.typing import ArrayLike

from latent_jax.errors import InputError

LABELS = ("strict", "plausible", "noise")
MAX_SAL = math.log(len(LABELS))
MAX_BINS = 1000
Z_95 = 1.96


@dataclasses.dataclass(frozen=True)
class SalResult:
    """SAL in nats, in plain Python values. If it is undefined, `reason` says why.

    Attributes:
        class_counts: The number of rules with each label.
        histograms: For each label, the number of rules in each bin of confidence.
        value: The jackknife estimate, clipped to [0, ln 3]: the figure to report, rank and fit.
        plug_in: Eq. 4 on the histograms as they are, which is biased upwards.
        interval: The 95% interval of `value`. It covers the sampling of rules only.
        null_p_value: How often shuffled labels give a plug-in value as high as this one.
        null_mean: The mean plug-in value under shuffled labels.
    """

    class_counts: dict[str, int]
    histograms: dict[str, list[int]]
    value: float | None = None
    plug_in: float | None = None
    interval: tuple[float, float] | None = None
    null_p_value: float | None = None
    null_mean: float | None = None
    reason: str | None = None


def jensen_shannon(counts: Float[np.ndarray, "*batch classes bins"]) -> Float[np.ndarray, "*batch"]:
    """Eq. 4: JSD = mean_y KL(ρ_y ‖ m) = H(m) − mean_y H(ρ_y), where m = mean_y ρ_y."""
    densities = counts / counts.sum(-1, keepdims=True)
    return _entropy(densities.mean(-2)) - _entropy(densities).mean(-1)


def sal(
    confidences: ArrayLike,
    labels: ArrayLike,
    bins: int = 20,
    kinds: ArrayLike | None = None,
    permutations: int = 1999,
    seed: int = 0,
) -> SalResult:
    """The Soundness-Aware Level (Eq. 4) of judged rules, with its interval and its null.

    Args:
        confidences: Each rule's p̂, in [0, 1].
        labels: Each rule's class: "strict", "plausible" or "noise".
        bins: Equal bins on [0, 1]. An edge belongs to the upper bin, and 1 to the last.
        kinds: Each rule's kind, such as its number of premises. The null shuffles labels within
            a kind, so that a difference between kinds is not taken for soundness.
        permutations: The number of shuffles.
        seed: Seeds the shuffles.
    """
    if not 2 <= bins <= MAX_BINS:
        raise InputError(f"bins must be between 2 and {MAX_BINS}, not {bins}")
    if permutations < 1:
        raise InputError(f"permutations must be 1 or more, not {permutations}")
    by_kind = _count(np.asarray(confidences), np.asarray(labels), kinds, bins)
    counts = by_kind.sum(0)
    class_counts = dict(zip(LABELS, counts.sum(1).tolist(), strict=True))
    histograms = dict(zip(LABELS, counts.tolist(), strict=True))
    empty = [label for label, count in class_counts.items() if count == 0]
    if empty:
        reason = f"SAL is undefined, because no rule was judged {' or '.join(empty)}."
        return SalResult(class_counts, histograms, reason=reason)

    plug_in = jensen_shannon(counts)
    value, error = _jackknife(counts)
    rng = np.random.default_rng(seed)
    shuffled = [_shuffle(table, permutations, rng) for table in by_kind]
    null = jensen_shannon(np.sum(shuffled, axis=0))
    as_high = np.count_nonzero(null >= plug_in - 1e-12)  # Ties count, whatever their rounding.
    return SalResult(
        class_counts,
        histograms,
        value=_clip(value),
        plug_in=_clip(plug_in),
        interval=(_clip(value - Z_95 * error), _clip(value + Z_95 * error)),
        null_p_value=float(as_high + 1) / (permutations + 1),
        null_mean=_clip(null.mean()),
    )


def _count(
    confidences: Float[np.ndarray, " rules"],
    labels: Shaped[np.ndarray, " rules"],
    kinds: ArrayLike | None,
    bins: int,
) -> Int[np.ndarray, "kinds classes bins"]:
    kinds = np.zeros(labels.shape, int) if kinds is None else np.asarray(kinds)
    if confidences.ndim != 1 or not confidences.shape == labels.shape == kinds.shape:
        raise InputError(
            "confidences, labels and kinds need one entry for each rule, but their shapes are "
            f"{confidences.shape}, {labels.shape} and {kinds.shape}"
        )
    unknown = set(labels.tolist()) - set(LABELS)
    if unknown:
        raise InputError(f"labels must be among {LABELS}, not {min(unknown, key=str)!r}")
    # An edge such as 0.35 has no exact float, and may have been rounded to just below itself.
    slack = 2 * float(np.finfo(np.float32 if confidences.dtype == np.float32 else float).eps)
    values = confidences.astype(float)
    outside = values[~((values >= 0) & (values <= 1))]
    if outside.size:
        raise InputError(f"confidences must lie in [0, 1], not {outside[0]}")
    bin_of = np.minimum(((values + slack) * bins).astype(int), bins - 1)
    class_of = np.array([LABELS.index(label) for label in labels.tolist()], int)
    names, kind_of = np.unique(kinds, return_inverse=True)
    counts = np.zeros((len(names), len(LABELS), bins), int)
    np.add.at(counts, (kind_of, class_of, bin_of), 1)
    return counts


def _jackknife(counts: Int[np.ndarray, "classes bins"]) -> tuple[float, float]:
    """The within-class delete-one estimate and its standard error.

    With θ_yi the JSD without rule i of class y, and θ_y their mean over the class's n_y rules:
    estimate = θ − Σ_y (n_y − 1)(θ_y − θ), and variance = Σ_y (n_y − 1) mean_i (θ_yi − θ_y)².
    """
    plug_in = float(jensen_shannon(counts))
    bias = 0.0
    variance = 0.0
    for y, histogram in enumerate(counts):
        size = histogram.sum()
        if size == 1:  # One rule says nothing about the spread of its class.
            variance = math.inf
            continue
        (occupied,) = histogram.nonzero()  # All the rules of a bin give the same θ_yi.
        reduced = np.tile(counts, (len(occupied), 1, 1))
        reduced[np.arange(len(occupied)), y, occupied] -= 1
        deleted = jensen_shannon(reduced)
        weights = histogram[occupied] / size
        mean = weights @ deleted
        bias += (size - 1) * (mean - plug_in)
        variance += (size - 1) * (weights @ (deleted - mean) ** 2)
    return plug_in - bias, math.sqrt(variance)


def _shuffle(
    counts: Int[np.ndarray, "classes bins"], permutations: int, rng: np.random.Generator
) -> Int[np.ndarray, "permutations classes bins"]:
    """The histograms under shuffled labels, at a cost that does not grow with the rules.

    Each class draws its rules without replacement from those left, one bin after another.
    """
    tables = np.zeros((permutations, *counts.shape), int)
    left = np.tile(counts.sum(0), (permutations, 1))
    for y, size in enumerate(counts.sum(1)):
        to_draw = np.full(permutations, size)
        in_later_bins = left.sum(1)
        for column in range(counts.shape[1]):
            in_later_bins -= left[:, column]
            tables[:, y, column] = rng.hypergeometric(left[:, column], in_later_bins, to_draw)
            to_draw -= tables[:, y, column]
        left -= tables[:, y]
    return tables


def _entropy(p: Float[np.ndarray, "*batch bins"]) -> Float[np.ndarray, "*batch"]:
    return -(p * np.log(np.where(p > 0, p, 1))).sum(-1)


def _clip(value: float | Float[np.ndarray, ""]) -> float:
    return min(max(0.0, float(value)), MAX_SAL)
