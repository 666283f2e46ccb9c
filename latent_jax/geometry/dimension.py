"""Intrinsic dimension from nearest neighbours, which a curved manifold does not inflate."""

import dataclasses

import numpy as np
from jaxtyping import ArrayLike, Float

from latent_jax.errors import UndefinedResult
from latent_jax.geometry.samples import Sample, centred, checked, distinct, row_norms

MIN_TOKENS = 50
MAX_TOKENS = 4096


@dataclasses.dataclass(frozen=True)
class IntrinsicDimension:
    """The estimate, its sampling error, and how many distinct tokens it rests on."""

    dimension: float
    error: float
    tokens: int


def two_nn(h: Float[ArrayLike, "n d"]) -> IntrinsicDimension:
    """TwoNN: the ratio μ of the distances to the two nearest neighbours has P(μ > x) = x^-dim.

    The slope is fitted without the largest tenth of the ratios. Repeated tokens count once, and a
    sample of over 4,096 is thinned evenly.
    """
    x = checked(h, "TwoNN", MIN_TOKENS)
    if len(x) > MAX_TOKENS:
        x = x[np.linspace(0, len(x) - 1, MAX_TOKENS).astype(int)]
    x = distinct(x)
    n = len(x)
    if n < MIN_TOKENS:
        raise UndefinedResult(f"TwoNN needs {MIN_TOKENS} distinct tokens or more, not {n}")
    first, second = _neighbour_distances(x)
    log_ratios = np.abs(np.log(second / first, dtype=np.float64))
    log_ratios = np.sort(log_ratios)[: int(0.9 * n)]
    if np.median(log_ratios) < 1e-6:
        raise UndefinedResult("TwoNN is undefined when neighbours are equally far, as on a lattice")
    log_survival = np.log1p(-np.arange(1, len(log_ratios) + 1) / n)
    dimension = float(-log_survival @ log_ratios / (log_ratios @ log_ratios))
    # 1 / √n for independent ratios; dropping a tenth and sharing neighbours add about a quarter.
    return IntrinsicDimension(dimension, 1.25 * dimension / n**0.5, n)


def _neighbour_distances(x: Sample) -> list[Float[np.ndarray, "n"]]:
    """Inner products choose the two neighbours, and exact differences measure them."""
    y = centred(x)
    norms = row_norms(y)
    closeness = y @ y.T
    closeness -= norms**2 / 2
    rows = np.arange(len(x))
    neighbours = rows  # Each token is first ruled out as its own neighbour.
    distances = []
    for _ in range(2):
        closeness[rows, neighbours] = -np.inf
        neighbours = closeness.argmax(1)
        distances.append(row_norms(x - x[neighbours]))
    # Float32 products cannot rank neighbours that are this near, as they are along a curve.
    if x.dtype == np.float32 and np.mean(distances[1] < 0.01 * norms) > 0.001:
        return _neighbour_distances(x.astype(np.float64))
    return distances
