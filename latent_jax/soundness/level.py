"""The Soundness-Aware Level: how far apart the confidences of the three classes of rule lie."""

import dataclasses
import math

import numpy as np
import scipy  # Loads `special` on first use, so that the command line starts without it.
from jaxtyping import Float, Int, Shaped
from numpy.typing import ArrayLike

from latent_jax.errors import InputError
from latent_jax.soundness.clusters import Features, clustered_variance

LABELS = ("strict", "plausible", "noise")
MAX_SAL = math.log(len(LABELS))
MAX_BINS = 1000
_BATCH = 2**22  # Array elements handled at once


@dataclasses.dataclass(frozen=True)
class SalResult:
    """SAL in nats, in plain Python values. If it is undefined, `reason` says why.

    Attributes:
        class_counts: The number of rules with each label.
        histograms: For each label, the number or the weight of rules in each bin of confidence.
        value: The jackknife estimate, clipped to [0, ln 3]: the figure to report, rank and fit.
        plug_in: Eq. 4 on the histograms as they are, which is biased upwards.
        interval: The 95% interval of `value`. It covers the sample of rules and, if their
            features are given, the choice of features.
        null_p_value: How often shuffled labels give a plug-in value as high as this one.
            Weighted rules have none, as their labels cannot be exchanged.
        null_mean: The mean plug-in value under shuffled labels.
    """

    class_counts: dict[str, int]
    histograms: dict[str, list[float]]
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
    *,
    weights: ArrayLike | None = None,
    features: Features | None = None,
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
        weights: How many rules each stands for, if the sample is not uniform.
        features: Those of each rule. Rules that share one are then not taken as independent.
    """
    if not 2 <= bins <= MAX_BINS:
        raise InputError(f"bins must be between 2 and {MAX_BINS}, not {bins}")
    if permutations < 1:
        raise InputError(f"permutations must be 1 or more, not {permutations}")
    labels = np.asarray(labels)
    kinds = np.zeros(labels.shape, int) if kinds is None else np.asarray(kinds)
    mass = np.ones(labels.shape, int) if weights is None else np.asarray(weights, float)
    confidences = np.asarray(confidences)
    if confidences.ndim != 1 or not confidences.shape == labels.shape == kinds.shape == mass.shape:
        raise InputError(
            "confidences, labels, kinds and weights need one entry for each rule, but their "
            f"shapes are {confidences.shape}, {labels.shape}, {kinds.shape} and {mass.shape}"
        )
    if not np.all((mass > 0) & np.isfinite(mass)):
        raise InputError("weights must be finite and above 0")
    class_of = _classes(labels)
    bin_of = _bins(confidences, bins)
    names, kind_of = np.unique(kinds, return_inverse=True)
    by_kind = np.zeros((len(names), len(LABELS), bins), mass.dtype)
    np.add.at(by_kind, (kind_of, class_of, bin_of), mass)
    counts = by_kind.sum(0)
    sizes = np.bincount(class_of, minlength=len(LABELS))
    class_counts = dict(zip(LABELS, sizes.tolist(), strict=True))
    histograms = dict(zip(LABELS, counts.tolist(), strict=True))
    empty = [label for label, count in class_counts.items() if count == 0]
    if empty:
        reason = f"SAL is undefined, because no rule was judged {' or '.join(empty)}."
        return SalResult(class_counts, histograms, reason=reason)

    plug_in = float(jensen_shannon(counts))
    bias, error = _jackknife(counts, class_of, bin_of, mass, features)
    value = plug_in - bias
    margin = _student(class_of, mass) * math.hypot(error, _one_more_rule(counts, class_of, mass))
    interval = _clip(value - margin), _clip(value + margin)
    result = SalResult(class_counts, histograms, _clip(value), _clip(plug_in), interval)
    if weights is not None:
        return result
    rng = np.random.default_rng(seed)
    shuffled = [_shuffle(table, permutations, rng) for table in by_kind]
    return with_null(result, jensen_shannon(np.sum(shuffled, axis=0)))


def with_null(result: SalResult, null: Float[np.ndarray, " draws"]) -> SalResult:
    """The result, set against plug-in values from data in which there is nothing to find."""
    assert result.plug_in is not None
    as_high = np.count_nonzero(null >= result.plug_in - 1e-12)  # Ties count, however they round.
    p_value = float(as_high + 1) / (len(null) + 1)
    return dataclasses.replace(result, null_p_value=p_value, null_mean=_clip(null.mean()))


def _classes(labels: Shaped[np.ndarray, " rules"]) -> Int[np.ndarray, " rules"]:
    unknown = set(labels.tolist()) - set(LABELS)
    if unknown:
        raise InputError(f"labels must be among {LABELS}, not {min(unknown, key=str)!r}")
    return np.array([LABELS.index(label) for label in labels.tolist()], int)


def _bins(confidences: Float[np.ndarray, " rules"], bins: int) -> Int[np.ndarray, " rules"]:
    # An edge such as 0.35 has no exact float, and may have been rounded to just below itself.
    slack = 2 * float(np.finfo(np.float32 if confidences.dtype == np.float32 else float).eps)
    values = confidences.astype(float)
    outside = values[~((values >= 0) & (values <= 1))]
    if outside.size:
        raise InputError(f"confidences must lie in [0, 1], not {outside[0]}")
    return np.minimum(((values + slack) * bins).astype(int), bins - 1)


def _jackknife(
    counts: Float[np.ndarray, "classes bins"],
    class_of: Int[np.ndarray, " rules"],
    bin_of: Int[np.ndarray, " rules"],
    weights: Float[np.ndarray, " rules"],
    features: Features | None,
) -> tuple[float, float]:
    """The within-class delete-one estimates of the plug-in value's bias and standard error.

    With θ_yi the JSD without rule i of class y, and θ_y their mean over the class's n_y rules:
    bias = Σ_y (n_y − 1)(θ_y − θ), and variance = Σ_y (n_y − 1) mean_i (θ_yi − θ_y)².
    """
    sizes = np.bincount(class_of)
    # All the rules of one class, bin and weight give the same θ_yi.
    distinct, weight_of = np.unique(weights, return_inverse=True)
    shape = *counts.shape, len(distinct)
    flat = np.ravel_multi_index((class_of, bin_of, weight_of), shape)
    cells, cell_of = np.unique(flat, return_inverse=True)
    deleted = []
    for some in np.array_split(cells, 1 + len(cells) * counts.size // _BATCH):
        y, column, weight = np.unravel_index(some, shape)
        reduced = np.tile(counts, (len(some), 1, 1))
        reduced[np.arange(len(some)), y, column] -= distinct[weight] * (sizes[y] > 1)
        deleted.append(jensen_shannon(np.maximum(reduced, 0)))
    without_each = np.concatenate(deleted)[cell_of]
    means = np.bincount(class_of, without_each) / sizes
    bias = float((sizes - 1) @ (means - jensen_shannon(counts)))
    if sizes.min() == 1:  # One rule says nothing about the spread of its class.
        return bias, math.inf
    influence = (without_each - means[class_of]) * np.sqrt(1 - 1 / sizes)[class_of]
    if features is None:
        return bias, float(np.linalg.norm(influence))
    return bias, math.sqrt(clustered_variance(influence, features))


def _student(class_of: Int[np.ndarray, " rules"], weights: Float[np.ndarray, " rules"]) -> float:
    """The 97.5% point of Student's t, for the effective size of the smallest class."""
    sizes = np.bincount(class_of, weights) ** 2 / np.bincount(class_of, np.square(weights))
    return float(scipy.special.stdtrit(max(sizes.min() - 1, 1), 0.975))


def _one_more_rule(
    counts: Float[np.ndarray, "classes bins"],
    class_of: Int[np.ndarray, " rules"],
    weights: Float[np.ndarray, " rules"],
) -> float:
    """How far one more rule could lower the plug-in value, added over the classes in quadrature.

    The jackknife knows only the bins in which a class has rules, and the empty ones would move the
    value most. The new rule weighs as much as the heaviest of its class.
    """
    bins = np.arange(counts.shape[1])
    changes = []
    for y in range(len(counts)):
        grown = np.tile(counts, (len(bins), 1, 1))
        grown[bins, y, bins] += weights[class_of == y].max()
        changes.append(jensen_shannon(grown).min() - jensen_shannon(counts))
    return math.hypot(*changes)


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
