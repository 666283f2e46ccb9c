"""Uncertainty over documents, from each document's Σ 1, Σ Ω and Σ Ω² at layers 0 to L."""

import dataclasses

import numpy as np
from jaxtyping import ArrayLike, Float, Int

from latent_jax.errors import InputError, UndefinedResult
from latent_jax.geometry.depth import EDGE_BLOCKS, SIGNIFICANCE, CriticalDepth, critical_depth
from latent_jax.geometry.estimates import Estimate, with_gaps

MIN_DOCUMENTS = 10

Sums = Float[ArrayLike, "layers documents 3"]


@dataclasses.dataclass(frozen=True)
class Bootstrap:
    """95% intervals. Depths are (block counted from 0) / L, as in `critical_depth`.

    Attributes:
        omega_mean: Of m at each layer.
        omega_var: Of χ at each layer.
        critical_depth: Of the depth of the largest step.
        interior_depth: Of the largest step away from the edges. None if all are at an edge.
        susceptibility_peak: Of the depth of the largest χ.
        step_shares: For each block, the share of draws in which it makes the largest step.
        interior_step_shares: The same, among the steps away from the edges.
    """

    documents: int
    omega_mean: Float[np.ndarray, "layers 2"]
    omega_var: Float[np.ndarray, "layers 2"]
    critical_depth: tuple[float, float]
    interior_depth: tuple[float, float] | None
    susceptibility_peak: tuple[float, float]
    step_shares: Float[np.ndarray, "blocks"]
    interior_step_shares: Float[np.ndarray, "blocks"]


def bootstrap_profile(sums: Sums, draws: int = 1000, seed: int = 0) -> Bootstrap:
    """Reweights whole documents, alike at every layer.

    The weights are exponential (the Bayesian bootstrap), so that no draw leaves a layer empty.
    """
    totals = _checked(sums, draws)
    _require_defined(totals)
    rng = np.random.default_rng(seed)
    documents = totals.shape[1]
    blocks = len(totals) - 1
    drawn = np.stack([rng.standard_exponential((documents,)) @ totals for _ in range(draws)])
    mean, variance = _mean_and_variance(drawn)

    def depths(winners: Int[np.ndarray, "draws"]) -> tuple[float, float]:
        low, high = np.quantile(winners, [0.025, 0.975], method="nearest") / blocks
        return float(low), float(high)

    steps = np.abs(np.diff(mean[:, 1:]))
    makers = np.arange(1, blocks)  # The block that makes each step.
    inner = np.minimum(makers, blocks - makers) > EDGE_BLOCKS
    largest = makers[steps.argmax(1)]
    interior = makers[inner][steps[:, inner].argmax(1)] if inner.any() else makers[:0]
    return Bootstrap(
        documents=int(totals[..., 0].any(0).sum()),
        omega_mean=np.quantile(mean, [0.025, 0.975], axis=0).T,
        omega_var=np.quantile(variance, [0.025, 0.975], axis=0).T,
        critical_depth=depths(largest),
        interior_depth=depths(interior) if inner.any() else None,
        susceptibility_peak=depths(variance[:, 1:].argmax(1)),
        step_shares=np.bincount(largest, minlength=blocks) / draws,
        interior_step_shares=np.bincount(interior, minlength=blocks) / draws,
    )


@dataclasses.dataclass(frozen=True)
class PairedShift:
    """What a prompt does to the same problems, as prompted minus plain (§10.3).

    Attributes:
        documents: The pairs with tokens on both sides at every layer. Each weighs the same.
        shift: Of mean Ω, at each layer.
        interval: Its 95% interval, for each layer on its own.
        p_value: By flipping the signs of whole pairs, corrected for looking at every layer.
        significant: Whether any layer has p under 0.05.
        variance_shift: Of χ.
    """

    documents: int
    shift: Float[np.ndarray, "layers"]
    interval: Float[np.ndarray, "layers 2"]
    p_value: Float[np.ndarray, "layers"]
    significant: bool
    variance_shift: Float[np.ndarray, "layers"]
    plain_depth: CriticalDepth
    prompted_depth: CriticalDepth


def paired_shift(plain: Sums, prompted: Sums, draws: int = 999, seed: int = 0) -> PairedShift:
    """Chain of thought as a field. Document i must be the same problem on both sides."""
    plain = _checked(plain, draws)
    prompted = _checked(prompted, draws)
    if plain.shape != prompted.shape:
        raise InputError("a paired comparison needs the same layers and documents on both sides")
    _require_defined(plain)
    _require_defined(prompted)
    both = np.stack([plain, prompted])
    has_tokens = both[..., 0].all((0, 1))
    both = both[:, :, has_tokens]
    n = both.shape[2]
    if n < MIN_DOCUMENTS:
        raise UndefinedResult(f"a paired comparison needs {MIN_DOCUMENTS} pairs or more, not {n}")
    document_means, _ = _mean_and_variance(both)
    differences = document_means[1] - document_means[0]
    differences[np.abs(differences) < 1e-6] = 0  # Float32 rounding is no effect of the prompt.
    shift = differences.mean(1)
    error = differences.std(1, ddof=1) / n**0.5

    p_value = _sign_flip_p_values(differences, draws, seed)
    means, variances = _mean_and_variance(both.sum(2))
    estimates = [Estimate.of(*pair, n - 1) for pair in zip(shift, error, strict=True)]
    return PairedShift(
        documents=n,
        shift=shift,
        interval=np.array([(estimate.low, estimate.high) for estimate in estimates]),
        p_value=p_value,
        significant=bool(p_value.min() < SIGNIFICANCE),
        variance_shift=variances[1] - variances[0],
        plain_depth=critical_depth(means[0, 1:]),
        prompted_depth=critical_depth(means[1, 1:]),
    )


def _sign_flip_p_values(
    differences: Float[np.ndarray, "layers pairs"], draws: int, seed: int
) -> Float[np.ndarray, "layers"]:
    """How often random signs give any layer a shift as clear as each layer's own."""
    # Sign flips keep this norm, so the statistic orders them as Student's t does.
    unit = differences / np.maximum(np.linalg.norm(differences, axis=1, keepdims=True), 1e-6)
    rng = np.random.default_rng(seed)
    signs = (rng.choice([-1.0, 1.0], unit.shape[1]) for _ in range(draws))
    by_chance = np.array([np.abs(unit @ flips).max() for flips in signs])
    observed = np.abs(unit.sum(1))
    as_clear = (by_chance >= observed[:, None] - 1e-9).sum(1)
    return (1 + as_clear) / (1 + draws)


def _mean_and_variance(
    sums: Float[np.ndarray, "... 3"],
) -> tuple[Float[np.ndarray, "..."], Float[np.ndarray, "..."]]:
    """m and χ (Eq. 8)."""
    mean = sums[..., 1] / sums[..., 0]
    return mean, np.maximum(sums[..., 2] / sums[..., 0] - mean**2, 0)


def _checked(sums: Sums, draws: int) -> Float[np.ndarray, "layers documents 3"]:
    if draws < 40:
        raise InputError(f"a 95% interval needs 40 draws or more, not {draws}")
    totals = with_gaps(sums, "the array of sums of Ω")
    if totals.ndim != 3 or totals.shape[2] != 3:
        raise InputError(f"sums of Ω are an array [layers, documents, 3], not {totals.shape}")
    return totals


def _require_defined(totals: Float[np.ndarray, "layers documents 3"]) -> None:
    if len(totals) < 3 or np.isnan(totals).any():
        raise UndefinedResult("resampling needs 3 layers or more, with tokens at each")
    fewest = (totals[..., 0] > 0).sum(1).min()
    if fewest < MIN_DOCUMENTS:
        raise UndefinedResult(f"resampling needs {MIN_DOCUMENTS} documents or more, not {fewest}")
