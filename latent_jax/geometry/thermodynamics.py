"""Attention as a Gibbs distribution (§4), and its cooling with depth."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import ArrayLike, Float
from scipy import special

from latent_jax.errors import InputError, UndefinedResult
from latent_jax.geometry.estimates import Estimate, trend

MIN_BLOCKS = 4


def free_energy(
    p: Float[np.ndarray, "... keys"], energies: Float[np.ndarray, "... keys"], beta: float
) -> Float[np.ndarray, "..."]:
    """F(p) = Σ pⱼ Eⱼ + Σ pⱼ log pⱼ / β (Eq. 12). Attention's weights minimise it."""
    return (p * energies).sum(-1) - special.entr(p).sum(-1) / beta


@dataclasses.dataclass(frozen=True)
class Thermodynamics:
    """Each head of one block, averaged over the queries that see two keys or more.

    Attributes:
        energy: Σ aⱼ Eⱼ, where Eⱼ = -score / β.
        entropy: In nats.
        free_energy: energy - entropy / β = -log Z / β.
        energy_scale: The standard deviation of β Eⱼ over the visible keys. A shift of all energies
            moves the two figures above but no weight, so this is what measures cooling.
        relative_entropy: Entropy over that of uniform attention, from 0 to 1.
        first_key_weight: The weight on a document's first token, before any is dropped.
    """

    energy: Float[np.ndarray, "heads"]
    entropy: Float[np.ndarray, "heads"]
    free_energy: Float[np.ndarray, "heads"]
    energy_scale: Float[np.ndarray, "heads"]
    relative_entropy: Float[np.ndarray, "heads"]
    first_key_weight: Float[np.ndarray, "heads"]
    queries: int


def attention_thermodynamics(
    scores: Iterable[Float[ArrayLike, "heads t t"]], beta: float, drop_first: bool = False
) -> Thermodynamics:
    """The terms of Proposition 4.1 for one block.

    Args:
        scores: For each document, what goes into the softmax: scaled, capped, -inf where masked.
        beta: The model's own scale, which is 1 / √d_k in the paper.
        drop_first: Whether to leave out the first key. Heads park their weight on this sink, which
            looks like sharp attention.
    """
    if not 0 < beta < np.inf:
        raise InputError(f"the attention scale β must be positive, not {beta}")
    terms = [_terms(np.asarray(document), beta, int(drop_first)) for document in scores]
    queries = sum(document.shape[-1] for document in terms)
    if not queries:
        raise UndefinedResult("attention has no entropy to measure: no query sees two keys")
    totals = sum(document.sum(-1) for document in terms)
    energy, entropy, free, scale, relative, first = totals / queries
    return Thermodynamics(energy, entropy, free, scale, relative, first, queries)


def _terms(
    scores: Float[np.ndarray, "heads t t"], beta: float, skip: int
) -> Float[np.ndarray, "6 heads queries"]:
    """The six arrays of `Thermodynamics` for each query, without the first `skip` keys."""
    if scores.ndim != 3 or not (scores < np.inf).all():
        raise InputError("attention scores are an array [heads, queries, keys], -inf where masked")
    visible_keys = np.isfinite(scores[..., skip:]).sum(-1)
    rows = (visible_keys >= 2).all(0)

    def head(whole: Float[np.ndarray, "queries keys"]) -> list[Float[np.ndarray, "queries"]]:
        visible = np.isfinite(whole[:, skip:])
        weights = special.softmax(whole[:, skip:], -1)
        energies = np.where(visible, -whole[:, skip:] / beta, 0)
        entropy = special.entr(weights).sum(-1)
        return [
            (weights * energies).sum(-1),
            entropy,
            free_energy(weights, energies, beta),
            beta * energies.std(-1, where=visible),
            entropy / np.log(visible.sum(-1)),
            special.softmax(whole, -1)[:, 0],
        ]

    if not rows.any():
        return np.zeros((6, len(scores), 0))
    return np.stack([head(own[rows].astype(np.float64)) for own in scores], axis=1)


@dataclasses.dataclass(frozen=True)
class Cooling:
    """The mean over heads at each block, and its fitted change from the first block to the last."""

    energy_scale: Float[np.ndarray, "blocks"]
    relative_entropy: Float[np.ndarray, "blocks"]
    free_energy: Float[np.ndarray, "blocks"]
    energy_scale_change: Estimate
    relative_entropy_change: Estimate
    free_energy_change: Estimate


def cooling(blocks: Sequence[Thermodynamics]) -> Cooling:
    """§4.2: does the energy scale grow, and entropy fall, over evenly spaced blocks?"""
    if len(blocks) < MIN_BLOCKS:
        raise UndefinedResult(f"a trend needs {MIN_BLOCKS} blocks or more, not {len(blocks)}")
    scale = np.array([block.energy_scale.mean() for block in blocks])
    entropy = np.array([block.relative_entropy.mean() for block in blocks])
    free = np.array([block.free_energy.mean() for block in blocks])
    return Cooling(scale, entropy, free, trend(scale), trend(entropy), trend(free))
