"""The curvature of a cloud of tokens (Definition 3.1), from its distances alone."""

import dataclasses

import numpy as np
import scipy
from jaxtyping import ArrayLike, Float

from latent_jax.errors import InputError, UndefinedResult
from latent_jax.geometry.estimates import Estimate
from latent_jax.geometry.fisher import Head, fisher_distances
from latent_jax.geometry.samples import centred, checked, distinct, principal_axes

MIN_POINTS = 32
MAX_POINTS = 2048

Distances = Float[np.ndarray, "n n"]


def gromov_delta(distances: Distances, quadruples: int = 20_000, seed: int = 0) -> float:
    """The four-point δ, averaged over random quadruples, over the mean distance. A tree has 0.

    Of the three sums d(a, b) + d(c, e) of a quadruple, δ is half the gap between the two largest.
    The mean is used because the maximum rests on one quadruple.
    """
    d = _checked(distances, 4)
    a, b, c, e = np.random.default_rng(seed).integers(len(d), size=(4, quadruples))
    sums = np.sort([d[a, b] + d[c, e], d[a, c] + d[b, e], d[a, e] + d[b, c]], axis=0)
    return float((sums[2] - sums[1]).mean() / 2 / d.mean())


def ollivier_ricci(distances: Distances, neighbours: int = 8) -> Float[np.ndarray, "n"]:
    """κ = 1 - W₁(μₓ, μᵧ) / d(x, y), from each point x to the farthest y of its neighbours.

    μₓ is uniform on x and its nearest neighbours, so that the exact transport is an assignment.
    """
    d = _checked(distances, neighbours + 2)
    balls = np.argsort(d, axis=1, kind="stable")[:, : neighbours + 1]

    def curvature(x: int, y: int) -> float:
        if not d[x, y] > 0:
            raise UndefinedResult("Ollivier–Ricci curvature is undefined where neighbours coincide")
        cost = d[np.ix_(balls[x], balls[y])]
        transport = cost[scipy.optimize.linear_sum_assignment(cost)].mean()
        return 1 - transport / d[x, y]

    return np.array([curvature(x, y) for x, y in enumerate(balls[:, -1])])


def _checked(distances: Distances, points: int) -> Distances:
    d = np.asarray(distances, np.float64)
    if d.ndim != 2 or d.shape[0] != d.shape[1]:
        raise InputError(f"distances are a square matrix, not one of shape {d.shape}")
    if not np.isfinite(d).all():
        raise InputError("curvature was given distances that are not finite")
    if len(d) < points:
        raise UndefinedResult(f"curvature needs the distances between {points} points or more")
    if not d.any():
        raise UndefinedResult("curvature is undefined when distances are all zero")
    return d


@dataclasses.dataclass(frozen=True)
class Curvature:
    """A cloud beside Gaussian clouds with its mean and covariance.

    Dimension and sampling alone move δ and κ far from zero, so only the excess over the null means
    anything. Below zero, it says that the cloud is more like a tree, or more negatively curved.

    Attributes:
        metric: "euclidean" or "fisher".
        dimensions: Of the principal subspace that all the clouds lie in.
    """

    metric: str
    delta: float
    null_delta: float
    delta_excess: Estimate
    ricci: float
    null_ricci: float
    ricci_excess: Estimate
    points: int
    dimensions: int


def cloud_curvature(
    h: Float[ArrayLike, "n d"],
    head: Head | None = None,
    points: int = 128,
    dimensions: int = 64,
    draws: int | None = None,
    seed: int = 0,
) -> Curvature:
    """Gromov δ and mean Ollivier–Ricci curvature of distinct tokens, in a principal subspace.

    Args:
        h: The sample.
        head: For Fisher distances, at `points` × (`draws` + 1) evaluations. Else Euclidean.
        points: In each cloud.
        dimensions: At most. There is one for every 32 tokens, or the null would inherit the
            sample's noise as structure.
        draws: Of the null. By default 16, or 3 with a head.
        seed: For the choice of tokens and the null.
    """
    if draws is None:
        draws = 16 if head is None else 3
    if not MIN_POINTS <= points <= MAX_POINTS or draws < 2 or dimensions < 2:
        raise InputError(
            f"curvature needs {MIN_POINTS} to {MAX_POINTS} points, two draws and two dimensions"
        )
    fewest = max(points, 64)
    x = distinct(checked(h, "curvature", fewest))
    if len(x) < fewest:
        raise UndefinedResult(f"curvature needs {fewest} distinct tokens, not {len(x)}")
    axes = principal_axes(x, min(dimensions, len(x) // 32))
    scores = centred(x) @ axes
    mean = x.mean(0)

    def measure(cloud: Float[np.ndarray, "points k"]) -> tuple[float, float]:
        """δ and the mean κ."""
        if head is None:
            d = scipy.spatial.distance.cdist(cloud, cloud)
        else:
            d = fisher_distances(head, mean + cloud @ axes.T)
        return gromov_delta(d, seed=seed), float(ollivier_ricci(d).mean())

    rng = np.random.default_rng(seed)
    delta, ricci = measure(rng.choice(scores, points, replace=False))
    gaussians = rng.standard_normal((draws, points, axes.shape[1])) * scores.std(0)
    nulls = np.array([measure(cloud) for cloud in gaussians])
    null_delta, null_ricci = nulls.mean(0).tolist()
    # The error of one more draw's distance from the mean of these.
    delta_error, ricci_error = nulls.std(0, ddof=1) * (1 + 1 / draws) ** 0.5
    return Curvature(
        metric="euclidean" if head is None else "fisher",
        delta=delta,
        null_delta=null_delta,
        delta_excess=Estimate.of(delta - null_delta, delta_error, draws - 1),
        ricci=ricci,
        null_ricci=null_ricci,
        ricci_excess=Estimate.of(ricci - null_ricci, ricci_error, draws - 1),
        points=points,
        dimensions=axes.shape[1],
    )
