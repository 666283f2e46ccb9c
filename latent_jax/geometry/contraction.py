"""Transverse contraction (Hypothesis 1, Theorem 6.1), by regressing each layer on the last."""

import dataclasses
import itertools
from typing import Any, NamedTuple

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

type _PerStep = Any  # A float for one step, or an array [steps] for all of them.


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
    variances = np.array([total_variance(x) for x in layers])

    training = np.random.default_rng(seed).permutation(np.flatnonzero(~test))
    rows = training[: max(_POOLED_TOKENS // len(layers), dimensions)]
    pooled = [
        centred(x[rows]) / float(variance) ** 0.5
        for x, variance in zip(layers, variances, strict=True)
    ]
    axes = principal_axes(np.concatenate(pooled), dimensions)
    projected = [(centred(x) @ axes).astype(np.float64) for x in layers]

    fits = [_fit_step(before, after, test, k) for before, after in itertools.pairwise(projected)]
    steps = _Steps(*np.transpose(fits))
    trace = np.array([total_variance(x[:, k:]) for x in projected])
    return Contraction(
        k=k,
        dimensions=dimensions,
        captured=np.array([total_variance(x) for x in projected]) / variances,
        held_out_fit=steps.held_out_fit,
        leak_share=steps.leak_share,
        raw=_flow(steps, trace, np.ones(len(layers)), dimensions - k),
        normalised=_flow(steps, trace, variances, dimensions - k),
    )


class _Steps(NamedTuple):
    """What is fitted for one step, or for each, in the model's units. `noise_trace` is Tr Σ⊥."""

    q: _PerStep
    q_held_out: _PerStep
    q_typical: _PerStep
    leak: _PerStep
    noise: _PerStep
    noise_trace: _PerStep
    held_out_fit: _PerStep
    leak_share: _PerStep


def _fit_step(x: Sample, y: Sample, test: Bool[np.ndarray, "n"], k: int) -> _Steps:
    """Eq. 16, from layer x to layer y. Their first k coordinates are the parallel block."""
    whole = _regress(x, y)
    trained = _regress(x[~test], y[~test])
    tested = _regress(x[test], y[test])
    transverse = whole[k:, k:]
    leak = whole[k:, :k]
    left, _, right = np.linalg.svd(trained[k:, k:])
    residuals = y - x @ whole.T
    noise = np.atleast_2d(np.cov(residuals[:, k:], rowvar=False))
    held_out_error = np.square(y[test] - x[test] @ trained.T).sum()
    return _Steps(
        q=np.linalg.norm(transverse, 2),
        q_held_out=abs(left[:, 0] @ tested[k:, k:] @ right[0]),
        q_typical=(total_variance(x[:, k:] @ transverse.T) / total_variance(x[:, k:])) ** 0.5,
        leak=np.linalg.norm(leak, 2),
        noise=np.linalg.eigvalsh(noise)[-1],
        noise_trace=noise.trace(),
        held_out_fit=1 - held_out_error / np.square(y[test]).sum(),
        leak_share=total_variance(x[:, :k] @ leak.T) / total_variance(y[:, k:]),
    )


def _flow(
    steps: _Steps,
    trace: Float[np.ndarray, "layers"],
    unit: Float[np.ndarray, "layers"],
    transverse_dimensions: int,
) -> TransverseFlow:
    """The steps and Tr C⊥, with each layer's variance measured in its own `unit`."""
    gain = np.sqrt(unit[:-1] / unit[1:])
    q = steps.q * gain
    noise = steps.noise / unit[1:]
    trace = trace / unit
    bound = None
    if q.max() < 1:
        bound = contraction_bound(q.max(), trace[0], noise.max(), transverse_dimensions, len(trace))
    return TransverseFlow(
        q=q,
        q_held_out=steps.q_held_out * gain,
        q_typical=steps.q_typical * gain,
        leak=steps.leak * gain,
        noise=noise,
        trace=trace,
        step_bound=q**2 * trace[:-1] + steps.noise_trace / unit[1:],
        bound=bound,
    )


def _regress(x: Sample, y: Sample) -> Float[np.ndarray, "r r"]:
    """The A with y ≈ A x."""
    x = centred(x)
    gram = x.T @ x
    if np.linalg.cond(gram) > 1e10:
        raise UndefinedResult(
            f"contraction needs layers that vary in all {len(gram)} of its dimensions"
        )
    return np.linalg.solve(gram, x.T @ y).T
