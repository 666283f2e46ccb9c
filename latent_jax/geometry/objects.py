"""Transient Class Objects (Definition 10.1).

A candidate is the region nearest to one prototype of one layer. It stays fixed while the layers,
each centred and scaled to Tr C = 1, pass through it. Training tokens choose the regions and their
depth intervals, and held-out tokens give the scores.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Bool, Float, Int

from latent_jax.errors import InputError, UndefinedResult
from latent_jax.geometry.prototypes import MAX_CLUSTERS, MIN_TOKENS, find_clusters, nearest
from latent_jax.geometry.samples import (
    Sample,
    centred,
    finite_layers,
    held_out,
    principal_axes,
    require_defined,
    total_variance,
)

MIN_LAYERS = 3
MIN_MEMBERS = 16

# A region with more of the tokens than this is the background, which has nowhere else to go.
_BACKGROUND_SHARE = 2 / 3


@dataclasses.dataclass(frozen=True)
class ClassObject:
    """One candidate, with a score for each of the three conditions.

    Attributes:
        first: l_a, as an index into the layers given.
        last: l_b.
        invariance: The share of its tokens that are in the region at every layer of the interval.
        contraction: The typical factor by which a token's distance from the members' mean changes
            in one layer, leaving out the k directions in which they spread most.
        stability: The share of its tokens whose class a perturbed input changes at no layer of the
            interval. None without perturbed residuals.
        radius: The ε around the prototype that holds 1 - δ of its tokens throughout, in units of
            the layers' own root mean square spread.
        holds: Whether both shares reach 1 - δ and contraction is under 1 by two standard errors.
            None if that depends on the missing stability.
        held_out: How many tokens the scores rest on.
        members: The rows of the sample that stay in the region throughout.
    """

    first: int
    last: int
    invariance: float
    contraction: float
    stability: float | None
    radius: float
    holds: bool | None
    held_out: int
    members: Int[np.ndarray, "members"]


@dataclasses.dataclass(frozen=True)
class ClassObjects:
    """The candidates, in order of depth, and how many clusters each layer has."""

    objects: tuple[ClassObject, ...]
    clusters: Int[np.ndarray, "layers"]
    delta: float


def transient_class_objects(
    h: Float[ArrayLike, "layers n d"],
    documents: Int[ArrayLike, "n"] | None = None,
    perturbed: Float[ArrayLike, "layers n d"] | None = None,
    delta: float = 0.1,
    k: int = 2,
    max_clusters: int = MAX_CLUSTERS,
    seed: int = 0,
) -> ClassObjects:
    """Finds the clusters that last three layers or more, and scores them.

    Args:
        h: The same tokens at consecutive layers.
        documents: Each token's document, so that whole ones are held out.
        perturbed: The same tokens and layers, after a small change to the input.
        delta: δ, the share of tokens that may leave an object or change class.
        k: The directions that need not contract.
        max_clusters: At one layer.
        seed: For the held-out half.
    """
    if not 0 < delta < 1 or not 0 < k < MIN_MEMBERS:
        raise InputError(f"objects need δ between 0 and 1, and k from 1 to {MIN_MEMBERS - 1}")
    if perturbed is not None and np.shape(perturbed) != np.shape(h):
        raise InputError("perturbed residuals must be of the same layers and tokens")
    layers = finite_layers(h, "the search for objects")
    perturbed_layers = [] if perturbed is None else finite_layers(perturbed, "stability")
    require_defined(layers, "the search for objects", MIN_TOKENS, MIN_LAYERS)
    require_defined(perturbed_layers, "stability", MIN_TOKENS, layers=0)
    if layers[0].shape[1] <= k:
        raise UndefinedResult(f"objects need a width over k = {k}, not {layers[0].shape[1]}")
    test = held_out(documents, len(layers[0]), seed)
    means = [x.mean(0) for x in layers]
    spreads = [total_variance(x) ** 0.5 for x in layers]

    def scaled(layer: int, x: Sample) -> Sample:
        return (x - means[layer]) / spreads[layer]

    prototypes = [
        find_clusters(scaled(layer, x), test, max_clusters, seed).centres
        for layer, x in enumerate(layers)
    ]

    def classify(stream: list[Sample]) -> Int[np.ndarray, "origins layers n"]:
        """Each token's class at each layer, by the prototypes of each layer of origin."""
        units = (scaled(layer, x) for layer, x in enumerate(stream))
        return np.stack([[nearest(x, centres) for centres in prototypes] for x in units], axis=1)

    labels = classify(layers)
    unchanged = None
    if perturbed is not None:
        unchanged = labels == classify(perturbed_layers)

    def score(candidate: _Candidate) -> ClassObject:
        origin, cluster, span, _ = candidate
        inside = labels[origin] == cluster
        rows = inside[origin]
        stays = inside[span].all(0)
        paths = np.stack([scaled(layer, layers[layer][rows]) for layer in span])
        offsets = paths[:, test[rows]] - prototypes[origin][cluster]
        reach = np.linalg.norm(offsets, axis=-1).max(0)
        contraction, contracts = _contraction(paths, test[rows], k)
        invariance = float(stays[rows & test].mean())
        stability = None
        if unchanged is not None:
            stability = float(unchanged[origin, span].all(0)[rows & test].mean())
        return ClassObject(
            first=span[0],
            last=span[-1],
            invariance=invariance,
            contraction=contraction,
            stability=stability,
            radius=float(np.quantile(reach, 1 - delta)),
            holds=_holds(contracts, invariance, stability, delta),
            held_out=len(reach),
            members=np.flatnonzero(stays),
        )

    objects = [score(candidate) for candidate in _candidates(labels, test, delta)]
    objects.sort(key=lambda found: (found.first, found.last))
    clusters = np.array([len(centres) for centres in prototypes])
    return ClassObjects(tuple(objects), clusters, delta)


def _holds(
    contracts: bool, invariance: float, stability: float | None, delta: float
) -> bool | None:
    if not contracts or invariance < 1 - delta:
        return False
    if stability is None:
        return None
    return stability >= 1 - delta


class _Candidate(NamedTuple):
    """A cluster of the layer `origin`, the layers that it lasts, and its training tokens."""

    origin: int
    cluster: int
    span: range
    members: Bool[np.ndarray, "n"]

    def repeats(self, other: "_Candidate") -> bool:
        """Whether the two share a layer, and most of their tokens."""
        if set(self.span).isdisjoint(other.span):
            return False
        return (self.members & other.members).sum() > (self.members | other.members).sum() / 2


def _candidates(
    labels: Int[np.ndarray, "origins layers n"], test: Bool[np.ndarray, "n"], delta: float
) -> list[_Candidate]:
    """The clusters that last. Of those that repeat each other, the longest."""
    found = []
    for origin, classes in enumerate(labels):
        for cluster in np.unique(classes[origin]):
            rows = classes[origin] == cluster
            members = rows & ~test
            fewest = min((rows & test).sum(), members.sum())
            if fewest >= MIN_MEMBERS and rows.mean() <= _BACKGROUND_SHARE:
                # Half of δ, or an interval grown to the limit would fail on new tokens by design.
                span = _interval(classes[:, members] == cluster, origin, 1 - delta / 2)
                found.append(_Candidate(origin, int(cluster), span, members))

    kept: list[_Candidate] = []
    for candidate in sorted(found, key=lambda candidate: -len(candidate.span)):
        is_new = not any(candidate.repeats(other) for other in kept)
        if len(candidate.span) >= MIN_LAYERS and is_new:
            kept.append(candidate)
    return kept


def _interval(inside: Bool[np.ndarray, "layers members"], origin: int, share: float) -> range:
    """Grows from `origin`, on the side that loses fewer tokens, while `share` of them stay."""
    span = range(origin, origin + 1)
    stays = inside[origin]
    while True:
        sides = [layer for layer in (span.start - 1, span.stop) if 0 <= layer < len(inside)]
        choices = [((stays & inside[side]).mean(), side) for side in sides]
        kept, layer = max(choices, default=(0, 0))
        if kept < share:
            return span
        span = range(min(span.start, layer), max(span.stop, layer + 1))
        stays = stays & inside[layer]


def _contraction(
    paths: Float[np.ndarray, "layers members d"], test: Bool[np.ndarray, "members"], k: int
) -> tuple[float, bool]:
    """The geometric mean gain in one layer, and whether it is clearly under 1."""
    ends = paths[[0, -1]]
    ends = ends - ends[:, ~test].mean(1, keepdims=True)
    axes = principal_axes(np.concatenate([centred(end[~test]) for end in ends]), k)
    offsets = ends[:, test]
    transverse = offsets - offsets @ axes @ axes.T
    # The floor is float32 rounding: copies of one token have no spread to lose.
    before, after = np.maximum(np.linalg.norm(transverse, axis=-1), 1e-4)
    gains = np.log(after / before) / (len(paths) - 1)
    upper = gains.mean() + 2 * gains.std(ddof=1) / len(gains) ** 0.5
    return float(np.exp(gains.mean())), bool(upper < -1e-4)
