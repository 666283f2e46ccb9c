"""The Marchenko–Pastur bulk and the spikes above it (§5)."""

import dataclasses

import numpy as np
from jaxtyping import ArrayLike, Float

from latent_jax.errors import InputError, UndefinedResult
from latent_jax.geometry.samples import checked, sample_spectrum
from latent_jax.geometry.spectrum import resolved

MIN_EIGENVALUES = 16

_TRACY_WIDOM_99 = 2.0234  # The 99th percentile of the law for real matrices.


def marchenko_pastur_edges(variance: float, ratio: float) -> tuple[float, float]:
    """λ± = σ² (1 ± √c)² (Eq. 14), where c = d / T."""
    return variance * (1 - ratio**0.5) ** 2, variance * (1 + ratio**0.5) ** 2


def marchenko_pastur_density(
    eigenvalues: Float[ArrayLike, "..."], variance: float, ratio: float
) -> Float[np.ndarray, "..."]:
    """ρ_MP (Eq. 14). For c > 1 it holds a mass of 1 / c, and the rest lies at zero."""
    x = np.asarray(eigenvalues, np.float64)
    low, high = marchenko_pastur_edges(variance, ratio)
    root = np.sqrt(np.maximum((high - x) * (x - low), 0))
    return root / (2 * np.pi * variance * ratio * np.where(root > 0, x, 1))


def bbp_threshold(variance: float, ratio: float) -> float:
    """σ² √c: the weakest θ of Eq. 15 that leaves the bulk (Remark 2)."""
    return variance * ratio**0.5


def spike_strength(
    eigenvalues: Float[np.ndarray, "k"], variance: float, ratio: float
) -> Float[np.ndarray, "k"]:
    """The θ behind a sample eigenvalue above the edge: solves λ = (σ² + θ)(1 + c σ² / θ)."""
    excess = eigenvalues - variance * (1 + ratio)
    return (excess + np.sqrt(np.maximum(excess**2 - 4 * ratio * variance**2, 0))) / 2


@dataclasses.dataclass(frozen=True)
class BulkFit:
    """A spectrum as noise plus spikes.

    Attributes:
        variance: σ².
        ratio: c = d / (T - 1), since centring costs one token.
        lower_edge: λ₋.
        upper_edge: λ₊.
        threshold: λ₊ with a Tracy–Widom margin. White noise passes it once in 100 draws.
        bbp_threshold: σ² √c.
        spikes: How many eigenvalues pass `threshold`.
        strengths: θ of each spike.
        distance: Kolmogorov–Smirnov distance between the other eigenvalues and the law.
        fits: Whether the law describes the bulk. If not, `spikes` counts no separate signals.
        gap_rank: The i with the largest λᵢ / λᵢ₊₁, in the upper half of the spectrum, from 1.
        gap_ratio: That ratio.
        edge_gap: The smallest spike over λ₊, or None without spikes.
    """

    variance: float
    ratio: float
    lower_edge: float
    upper_edge: float
    threshold: float
    bbp_threshold: float
    spikes: int
    strengths: Float[np.ndarray, "spikes"]
    distance: float
    fits: bool
    gap_rank: int
    gap_ratio: float
    edge_gap: float | None


def fit_marchenko_pastur(spectrum: Float[ArrayLike, "d"], tokens: int) -> BulkFit:
    """Matches the middle half of the spectrum to the law's quantiles, which spikes barely move.

    Args:
        spectrum: All d eigenvalues of a centred, unbiased covariance, zeros included.
        tokens: How many tokens it came from. They may be fewer than d.
    """
    values = resolved(spectrum, tokens)
    d = np.size(spectrum)
    n = tokens - 1
    rank = min(d, n)
    if rank < MIN_EIGENVALUES:
        raise UndefinedResult(
            f"a bulk needs over {MIN_EIGENVALUES} tokens and dimensions to be fitted"
        )
    if len(values) < 0.75 * rank:
        raise UndefinedResult(
            f"the spectrum has no bulk: {rank - len(values)} of {rank} values are zero"
        )
    values = np.pad(values, (0, rank - len(values)))

    spikes = 0
    # Refitting until nothing changed would peel a power law down to its last eigenvalue.
    for _ in range(2):
        aside = min(spikes, rank // 4)
        grid, cdf = _wishart_cdf(d - aside, n - aside)
        bulk = values[aside:][::-1]
        quantiles = np.interp((np.arange(len(bulk)) + 0.5) / len(bulk), cdf, grid / n)
        middle = slice(len(bulk) // 4, len(bulk) - len(bulk) // 4)
        variance = float(bulk[middle].sum() / quantiles[middle].sum())
        threshold = variance * _largest_by_chance(d, n) / n
        spikes = int((values > threshold).sum())

    bulk = values[spikes:][::-1]
    expected = np.interp(bulk, variance * grid / n, cdf)
    rank_errors = np.abs(expected * len(bulk) - np.arange(len(bulk)) - 0.5)
    distance = (rank_errors.max() + 0.5) / len(bulk)
    gaps = values[: rank // 2] / values[1 : rank // 2 + 1]
    lower, upper = marchenko_pastur_edges(variance, d / n)
    return BulkFit(
        variance=variance,
        ratio=d / n,
        lower_edge=lower,
        upper_edge=upper,
        threshold=threshold,
        bbp_threshold=bbp_threshold(variance, d / n),
        spikes=spikes,
        strengths=spike_strength(values[:spikes], variance, d / n),
        distance=float(distance),
        fits=bool(distance < 0.05 + 2 / len(bulk) and spikes <= rank // 4),
        gap_rank=int(gaps.argmax()) + 1,
        gap_ratio=float(gaps.max()),
        edge_gap=float(values[spikes - 1] / upper) if spikes else None,
    )


def _wishart_cdf(d: int, n: int) -> tuple[Float[np.ndarray, "grid"], Float[np.ndarray, "grid"]]:
    """The law of the positive eigenvalues of XᵀX, for X [n, d] of unit variance, on a grid."""
    ratio = min(d, n) / max(d, n)
    low, high = marchenko_pastur_edges(max(d, n), ratio)
    # Cosine spacing resolves both edges, and the pole at zero when d = n.
    points = low + (high - low) * (1 - np.cos(np.linspace(0, np.pi, 2049))) / 2
    mass = marchenko_pastur_density(points[1::2], max(d, n), ratio) * np.diff(points[::2])
    return points[::2], np.append(0, mass.cumsum()) / mass.sum()


def _largest_by_chance(d: int, n: int) -> float:
    """The 99th percentile of the largest eigenvalue of that XᵀX."""
    a = (d - 0.5) ** 0.5
    b = (n - 0.5) ** 0.5
    return (a + b) ** 2 + _TRACY_WIDOM_99 * (a + b) * (1 / a + 1 / b) ** (1 / 3)


@dataclasses.dataclass(frozen=True)
class ShuffledNull:
    """A sample's spikes, beside those of features that keep their values and lose their relations.

    Attributes:
        spikes: By `fit_marchenko_pastur`, in the sample.
        shuffled_spikes: The same, averaged over shuffles. Unequal variances alone make these.
        threshold: The largest shuffled eigenvalue, with a margin for its own scatter.
        beyond_null: How many of the sample's eigenvalues pass it. These need correlations.
        spectrum: The sample's.
        shuffled_spectrum: The mean over shuffles.
    """

    spikes: int
    shuffled_spikes: float
    threshold: float
    beyond_null: int
    spectrum: Float[np.ndarray, "d"]
    shuffled_spectrum: Float[np.ndarray, "d"]


def shuffled_null(h: Float[ArrayLike, "n d"], draws: int = 1, seed: int = 0) -> ShuffledNull:
    """Permutes each feature across tokens, on its own (Horn's parallel analysis)."""
    if draws < 1:
        raise InputError(f"the shuffled null needs one draw or more, not {draws}")
    x = checked(h, "the shuffled null", 2 * MIN_EIGENVALUES)
    rng = np.random.default_rng(seed)
    spectrum = sample_spectrum(x)
    features = np.ascontiguousarray(x.T)
    spikes = fit_marchenko_pastur(spectrum, len(x)).spikes
    nulls = np.stack([sample_spectrum(rng.permuted(features, axis=1).T) for _ in range(draws)])
    # The largest eigenvalue of independent features scatters by less than 1 / √n of itself.
    threshold = float(nulls.max() * (1 + 2 / len(x) ** 0.5))
    shuffled_spikes = [fit_marchenko_pastur(null, len(x)).spikes for null in nulls]
    return ShuffledNull(
        spikes=spikes,
        shuffled_spikes=float(np.mean(shuffled_spikes)),
        threshold=threshold,
        beyond_null=int((spectrum > threshold).sum()),
        spectrum=spectrum,
        shuffled_spectrum=nulls.mean(0),
    )
