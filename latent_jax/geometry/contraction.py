"""Transverse contraction (Hypothesis 1, Theorem 6.1), by regressing each layer on the last."""

import dataclasses
import itertools

import numpy as np
from jaxtyping import ArrayLike, Bool, Float, Int

from latent_jax.errors import InputError, UndefinedResult
from latent_jax.geometry.samples import (
    Sample,
    centred,
    finite_layers,
    held_out,
    principal_axes,
    require_defined,
    total_variance,
)

TOKENS_PER_DIMENSION = 16

_POOLED_TOKENS = 8192


def contraction_bound(
    q: float, trace: float, noise: float, dimensions: int, layers: int
) -> Float[np.ndarray, "layers"]:
    """q^(2 (l - l₀)) Tr C⊥(l₀) + (d - k) σ⊥² / (1 - q²) (Eq. 18), for q < 1."""
    return q ** (2 * np.arange(layers)) * trace + dimensions * noise / (1 - q**2)


@dataclasses.dataclass(frozen=True)
class TransverseFlow:
    """The transverse block, in one choice of units. Step i goes from layer i to layer i + 1.

    Attributes:
        q: ‖A⊥‖. Noise in A inflates a norm, so this errs high.
        q_held_out: The held-out gain along the direction that gains most in training. It errs low.
        q_typical: The root mean square gain of the tokens themselves.
        leak: The norm of the lower left block of A, which the hypothesis sets to zero.
        noise: σ⊥², the largest eigenvalue of Σ⊥.
        trace: Tr C⊥, as measured.
        step_bound: q² Tr C⊥ + Tr Σ⊥, for the layer after each step: the trace of Eq. 17.
        bound: Eq. 18 with the largest q and σ⊥². None unless every q is under 1.
    """

    q: Float[np.ndarray, "steps"]
    q_held_out: Float[np.ndarray, "steps"]
    q_typical: Float[np.ndarray, "steps"]
    leak: Float[np.ndarray, "steps"]
    noise: Float[np.ndarray, "steps"]
    trace: Float[np.ndarray, "layers"]
    step_bound: Float[np.ndarray, "steps"]
    bound: Float[np.ndarray, "layers"] | None


@dataclasses.dataclass(frozen=True)
class Contraction:
    """Hypothesis 1 over a range of layers.

    Attributes:
        k: The dimensions of the parallel block.
        dimensions: Those of both blocks together.
        captured: The share of each layer's variance that lies in them.
        held_out_fit: R² of each step's linear map, on documents that it was not fitted to.
        leak_share: The share of the next layer's Tr C⊥ that the lower left block makes.
        raw: In the model's units.
        normalised: With every layer scaled to Tr C = 1, since the stream grows with depth.
    """

    k: int
    dimensions: int
    captured: Float[np.ndarray, "layers"]
    held_out_fit: Float[np.ndarray, "steps"]
    leak_share: Float[np.ndarray, "steps"]
    raw: TransverseFlow
    normalised: TransverseFlow


def transverse_contraction(
    h: Float[ArrayLike, "layers n d"],
    documents: Int[ArrayLike, "n"] | None = None,
    k: int = 8,
    dimensions: int = 64,
    seed: int = 0,
) -> Contraction:
    """Fits Eq. 16 in one basis for all the layers given: their pooled principal axes.

    Args:
        h: The same tokens at consecutive layers l₀ to l₁.
        documents: Each token's document, so that whole ones are held out.
        k: The leading axes that form the parallel block.
        dimensions: All the axes used, at most one for every 16 tokens. What the others add to the
            next layer counts as noise.
        seed: For the held-out half.
    """
    if not 0 < k < dimensions:
        raise InputError(f"contraction needs k from 1 to {dimensions - 1}, not {k}")
    layers = finite_layers(h, "contraction")
    require_defined(layers, "contraction", TOKENS_PER_DIMENSION * (k + 1), layers=2)
    n, d = layers[0].shape
    if d <= k:
        raise UndefinedResult(f"contraction needs a width over k = {k}, not {d}")
    dimensions = min(dimensions, d, n // TOKENS_PER_DIMENSION)
    test = held_out(documents, n, seed)
    rng = np.random.default_rng(seed)
    variances = np.array([total_variance(x) for x in layers])
    rows = rng.permutation(np.flatnonzero(~test))[: max(_POOLED_TOKENS // len(layers), dimensions)]
    pooled = [centred(x[rows]) / float(v) ** 0.5 for x, v in zip(layers, variances, strict=True)]
    axes = principal_axes(np.concatenate(pooled), dimensions)
    z = [(centred(x) @ axes).astype(np.float64) for x in layers]

    steps = [_step(before, after, test, k) for before, after in itertools.pairwise(z)]
    *gains, noise, noise_trace, fit, leak_share = np.transpose(steps)
    trace = np.array([total_variance(x[:, k:]) for x in z])

    def flow(unit: Float[np.ndarray, "layers"]) -> TransverseFlow:
        q, q_held_out, q_typical, leak = gains * np.sqrt(unit[:-1] / unit[1:])
        measured = trace / unit
        sigma = noise / unit[1:]
        step_bound = q**2 * measured[:-1] + noise_trace / unit[1:]
        bound = None
        if q.max() < 1:
            bound = contraction_bound(q.max(), measured[0], sigma.max(), dimensions - k, len(z))
        return TransverseFlow(q, q_held_out, q_typical, leak, sigma, measured, step_bound, bound)

    captured = np.array([total_variance(x) for x in z]) / variances
    return Contraction(
        k, dimensions, captured, fit, leak_share, flow(np.ones(len(z))), flow(variances)
    )


def _step(x: Sample, y: Sample, test: Bool[np.ndarray, "n"], k: int) -> list[float]:
    whole, trained, tested = (_regress(x[rows], y[rows]) for rows in (slice(None), ~test, test))
    left, _, right = np.linalg.svd(trained[k:, k:])
    noise = np.atleast_2d(np.cov((y - x @ whole.T)[:, k:], rowvar=False))
    return [
        float(np.linalg.norm(whole[k:, k:], 2)),
        abs(left[:, 0] @ tested[k:, k:] @ right[0]),
        (total_variance(x[:, k:] @ whole[k:, k:].T) / total_variance(x[:, k:])) ** 0.5,
        float(np.linalg.norm(whole[k:, :k], 2)),
        np.linalg.eigvalsh(noise)[-1],
        float(noise.trace()),
        1 - np.square(y[test] - x[test] @ trained.T).sum() / np.square(y[test]).sum(),
        total_variance(x[:, :k] @ whole[k:, :k].T) / total_variance(y[:, k:]),
    ]


def _regress(x: Sample, y: Sample) -> Float[np.ndarray, "r r"]:
    """The A with y ≈ A x."""
    x = centred(x)
    gram = x.T @ x
    if np.linalg.cond(gram) > 1e10:
        raise UndefinedResult(
            f"contraction needs layers that vary in all {len(gram)} of its dimensions"
        )
    return np.linalg.solve(gram, x.T @ y).T
