"""A verdict on each claim of the paper. Give them results for ordinary tokens.

Sequences run over layers 0 to L, with None where a layer's result is undefined or not measured.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Literal

import numpy as np
from jaxtyping import Bool

from latent_jax.geometry.contraction import Contraction
from latent_jax.geometry.curvature import Curvature
from latent_jax.geometry.depth import EDGE_BLOCKS, CriticalDepth
from latent_jax.geometry.phases import Bimodality
from latent_jax.geometry.resampling import Bootstrap
from latent_jax.geometry.thermodynamics import Cooling

Verdict = Literal["supported", "not supported", "inconclusive"]

MIN_JUMP = 0.05  # The paper's are 0.18 and 0.21.
COLLAPSE_RATIO = 0.5
DECLINE_RATIO = 0.8
MIN_ENTROPY_FALL = 0.05
MIN_STEPS = 3
MAX_Q = 0.999  # A block that changes nothing has q = 1 only up to rounding.

_TOO_FEW = "Too few layers away from the edges were measured."


@dataclasses.dataclass(frozen=True)
class Claim:
    """A verdict, the number behind it (None if there is none) with its name, and the reason."""

    name: str
    measure: str
    verdict: Verdict
    value: float | None
    sentence: str


def jump(depth: CriticalDepth | None, bootstrap: Bootstrap | None = None) -> Claim:
    """Mean Ω jumps up at one depth (§9.1)."""
    claim = functools.partial(Claim, "jump in Ω", "largest step away from the edges")
    step = depth
    if depth is not None and depth.edge:
        step = depth.interior
    if step is None:
        return claim("inconclusive", None, "No step lies away from the edges.")
    found = (
        f"The largest step away from the edges is {step.step:+.3f} at γ = {step.gamma:.2f} "
        f"(p = {step.p_value:.2g})"
    )
    verdict: Verdict
    if not step.significant:
        verdict = "not supported"
        reason = "which a smooth trend explains"
    elif step.step < 0:
        verdict = "not supported"
        reason = "a fall where the paper has a rise"
    elif step.step < MIN_JUMP:
        verdict = "inconclusive"
        reason = "real but far smaller than the paper's 0.2"
    elif bootstrap and bootstrap.interior_step_shares[step.block] < 0.8:
        verdict = "inconclusive"
        reason = "but resampling the documents moves it"
    else:
        verdict = "supported"
        reason = "which no smooth trend explains"
    return claim(verdict, step.step, f"{found}, {reason}.")


def bimodality(layers: Sequence[Bimodality | None]) -> Claim:
    """A second mode of Ω emerges above τ_c (Figure 1)."""
    claim = functools.partial(Claim, "bimodality", "layers with a second mode above τ_c")
    inner = _interior(layers)
    if len(inner) < 2:
        return claim("inconclusive", None, _TOO_FEW)
    split = [layer for layer in inner if layer.bimodal]
    solid = sum(layer.modes[-1] > layer.threshold for layer in split)
    sentence = (
        f"Ω has two modes at {len(split)} of {len(inner)} layers away from the edges, and at "
        f"{solid} the upper one lies above τ_c = {inner[0].threshold}."
    )
    return claim(_verdict(solid >= 2, solid == 0), solid, sentence)


def rank_collapse(ordinary: Sequence[float | None], every: Sequence[float | None]) -> Claim:
    """Effective rank falls after some depth and stays low (§9.2).

    Args:
        ordinary: R_eff without sinks.
        every: R_eff of all tokens.
    """
    claim = functools.partial(Claim, "rank collapse", "later over earlier effective rank")
    ranks = _interior(ordinary)
    if len(ranks) < 4:
        return claim("inconclusive", None, _TOO_FEW)
    splits = range(2, len(ranks) - 1)
    ratio = float(min(np.median(ranks[split:]) / np.median(ranks[:split]) for split in splits))
    sentence = (
        f"Without sinks, later layers keep {ratio:.0%} of the earlier effective rank, at the "
        "worst split."
    )
    layer = sink_collapse(ordinary, every) if ratio > COLLAPSE_RATIO else None
    if layer is not None:
        sentence += (
            f" The collapse over all tokens, to {every[layer]:.1f}, is an artefact of sinks: "
            f"without them that layer has {ordinary[layer]:.1f}."
        )
    verdict = _verdict(ratio <= COLLAPSE_RATIO, ratio > DECLINE_RATIO)
    return claim(verdict, ratio, sentence)


def sink_collapse(ordinary: Sequence[float | None], every: Sequence[float | None]) -> int | None:
    """The layer at which sinks lower the effective rank most, if they halve it at any."""
    ratios = []
    for layer, (with_sinks, without) in enumerate(zip(every, ordinary, strict=True)):
        if with_sinks and without:
            ratios.append((with_sinks / without, layer))
    ratio, layer = min(ratios, default=(1, 0))
    return layer if ratio <= COLLAPSE_RATIO else None


def cooling(result: Cooling) -> Claim:
    """With depth, attention's energy scale grows and its entropy falls (§4.2)."""
    scale = result.energy_scale_change
    entropy = result.relative_entropy_change
    sentence = (
        f"From the first block to the last, relative entropy changes by {entropy.value:+.2f} "
        f"({entropy.low:+.2f} to {entropy.high:+.2f}) and the energy scale by {scale.value:+.2f} "
        f"({scale.low:+.2f} to {scale.high:+.2f})."
    )
    cools = scale.low > 0 and entropy.high < 0 and entropy.value <= -MIN_ENTROPY_FALL
    verdict = _verdict(cools, scale.high < 0 or entropy.low > -MIN_ENTROPY_FALL)
    return Claim("cooling", "change in relative entropy", verdict, entropy.value, sentence)


def contraction(result: Contraction) -> Claim:
    """Over three steps or more, a linear map with a small leak has q < 1 (Hypothesis 1)."""
    linear = (result.held_out_fit >= 0.5) & (result.leak_share <= 0.1)

    raw = _longest_run(linear & (result.raw.q < MAX_Q))
    normalised = _longest_run(linear & (result.normalised.q < MAX_Q))
    q = float(np.median(result.raw.q))
    sentence = (
        f"The median q is {q:.2f}, or {np.median(result.normalised.q):.2f} with the stream's "
        f"growth taken out. The longest run of well-fitted steps with q < 1 is {raw}, or "
        f"{normalised}; {MIN_STEPS} are needed."
    )
    possible = np.minimum(result.raw.q_held_out, result.normalised.q_held_out) < MAX_Q
    ruled_out = len(linear) >= MIN_STEPS and max(_longest_run(possible), normalised) < MIN_STEPS
    return Claim("contraction", "median q", _verdict(raw >= MIN_STEPS, ruled_out), q, sentence)


def negative_curvature(layers: Sequence[Curvature | None]) -> Claim:
    """Deep layers are more negatively curved than matched Gaussian clouds (Definition 3.1)."""
    claim = functools.partial(Claim, "negative curvature", "δ over its Gaussian null")
    deep = [layer for layer in layers[len(layers) // 2 :] if layer and layer.null_delta > 0]
    if not deep:
        return claim("inconclusive", None, "No deep layer was measured.")
    ratio = float(np.median([layer.delta / layer.null_delta for layer in deep]))
    thin = sum(layer.delta_excess.high < 0 for layer in deep)
    negative = sum(layer.ricci_excess.high < 0 for layer in deep)
    sentence = (
        f"In the deeper half, {deep[0].metric.capitalize()} δ is {ratio:.2f} of a matched Gaussian "
        f"cloud's. It is clearly lower at {thin} of {len(deep)} layers, and Ricci curvature at "
        f"{negative}."
    )
    # Plain clusters lower δ too, so a low δ is needed but is not enough.
    shown = min(thin, negative) > len(deep) / 2
    ruled_out = thin <= len(deep) / 4 and ratio > 0.9
    return claim(_verdict(shown, ruled_out), ratio, sentence)


def _verdict(shown: bool, ruled_out: bool) -> Verdict:
    if shown:
        return "supported"
    if ruled_out:
        return "not supported"
    return "inconclusive"


def _interior[T](layers: Sequence[T | None]) -> list[T]:
    """Without layer 0 and the outputs of the first two and the last three blocks."""
    inner = layers[EDGE_BLOCKS : len(layers) - EDGE_BLOCKS]
    return [layer for layer in inner if layer is not None]


def _longest_run(flags: Bool[np.ndarray, "steps"]) -> int:
    return max((len(list(run)) for flag, run in itertools.groupby(flags) if flag), default=0)
