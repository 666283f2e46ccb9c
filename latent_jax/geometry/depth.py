"""The critical depth, and whether it marks a transition at all."""

import dataclasses

import numpy as np
from jaxtyping import ArrayLike, Float, Int
from scipy import special

from latent_jax.errors import InputError, UndefinedResult
from latent_jax.geometry.estimates import with_gaps

EDGE_BLOCKS = 3
SIGNIFICANCE = 0.05

# Ω is computed in float32, so scatter below this is rounding, and no step is measured against it.
_SMALLEST_NOISE = 1e-6
# Far above χ²'s 3.84, since a fitted trend makes a random walk look as if it returns.
_PERSISTENCE_DEVIANCE = 15.0


@dataclasses.dataclass(frozen=True)
class CriticalDepth:
    """A step in the depth profile of Ω.

    Attributes:
        gamma: `block` / L.
        block: The block that makes the step, counted from 0.
        step: The change in mean Ω, with its sign.
        edge: Whether at most three blocks lie on one side of it. Such a step comes from reading
            the embedding or preparing the output, and is never called a transition.
        p_value: The chance of such a step somewhere on a smooth trend. None at an edge.
        significant: Whether the step is a transition: away from the edges, with p under 0.05.
        interior: If the step is at an edge, the largest one that is not.
    """

    gamma: float
    block: int
    step: float
    edge: bool
    p_value: float | None
    significant: bool
    interior: "CriticalDepth | None" = None


def critical_depth(profile: Float[ArrayLike, "blocks"]) -> CriticalDepth:
    """γ_c = argmax |m(γ + 1/L) - m(γ)| (Definition 7.1), tested against a smooth trend.

    Args:
        profile: Mean Ω of each block's output. Leave layer 0 out. None, for a block without
            tokens, leaves the depth undefined.

    >>> depth = critical_depth([0.3] * 20 + [0.8] * 28)
    >>> depth.block, depth.significant
    (20, True)
    """
    m = with_gaps(profile, "the depth profile")
    if m.ndim != 1:
        raise InputError(f"a depth profile is a vector, not an array of shape {m.shape}")
    if len(m) < 2 or np.isnan(m).any():
        raise UndefinedResult("a depth profile needs two blocks or more, with tokens at each")
    blocks = np.arange(1, len(m))
    interior = blocks[np.minimum(blocks, len(m) - blocks) > EDGE_BLOCKS]

    def largest(candidates: Int[np.ndarray, "candidates"]) -> CriticalDepth:
        sizes = np.abs(m[candidates] - m[candidates - 1])
        block = int(candidates[sizes.argmax()])
        gamma = block / len(m)
        step = float(m[block] - m[block - 1])
        if block not in interior:
            inner = largest(interior) if interior.size else None
            return CriticalDepth(
                gamma, block, step, edge=True, p_value=None, significant=False, interior=inner
            )
        p_value = min(1.0, len(interior) * _step_p_value(m, block))  # Bonferroni, for the search.
        return CriticalDepth(
            gamma, block, step, edge=False, p_value=p_value, significant=p_value < SIGNIFICANCE
        )

    return largest(blocks)


def _step_p_value(m: Float[np.ndarray, "blocks"], block: int) -> float:
    """The two-sided t-test of a level shift at `block`, against a quadratic trend.

    Departures from the trend may stay in one layer or carry over to the next, and a profile that
    wanders makes steps by chance. So the noise is AR(1), and the result is the largest p-value
    over every persistence φ in [0, 1] that the profile does not rule out.
    """
    inner = np.arange(EDGE_BLOCKS - 1, len(m) - EDGE_BLOCKS + 1)  # Edge steps are not noise.
    y = m[inner]
    shift = inner >= block
    trend = np.vander(np.linspace(-1, 1, len(inner) - 1), 3)
    freedom = len(trend) - 4
    if freedom < 1:
        return 1.0

    def fit(phi: float) -> tuple[float, float]:
        """The noise, and the shift's t, at this persistence."""
        design = np.column_stack([shift[1:] - phi * shift[:-1], trend])
        solve = np.linalg.pinv(design)
        innovations = y[1:] - phi * y[:-1]
        residuals = innovations - design @ solve @ innovations
        noise = max(float(np.linalg.norm(residuals)) / freedom**0.5, _SMALLEST_NOISE)
        return noise, solve[0] @ innovations / (noise * np.linalg.norm(solve[0]))

    noise, t = np.transpose([fit(phi) for phi in np.linspace(0, 1, 21)])
    plausible = 2 * freedom * np.log(noise / noise.min()) <= _PERSISTENCE_DEVIANCE
    return float(2 * special.stdtr(freedom, -np.abs(t[plausible]).min()))
