"""Numbers with errors, for series along depth, whose neighbours are not independent."""

import dataclasses

import numpy as np
from jaxtyping import ArrayLike, Float
from scipy import special

from latent_jax.errors import InputError


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A value, its standard error and its 95% interval."""

    value: float
    error: float
    low: float
    high: float

    @classmethod
    def of(cls, value: float, error: float, freedom: int) -> "Estimate":
        """With Student's interval on `freedom` degrees of freedom."""
        margin = special.stdtrit(freedom, 0.975) * error
        return cls(float(value), float(error), float(value - margin), float(value + margin))


def with_gaps(series: Float[ArrayLike, "..."], name: str) -> Float[np.ndarray, "..."]:
    """`series` in float64, where NaN stands for None: a layer without tokens.

    A NaN or an infinity in `series` itself is a fault.
    """
    try:
        given = np.asarray(series)
        values = np.asarray(given, np.float64)
    except ValueError as error:
        raise InputError(f"{name} is not an array of numbers") from error
    if any(value is not None for value in given[~np.isfinite(values)]):
        raise InputError(f"{name} holds values that are not finite")
    return values


def persistence_factor(residuals: Float[np.ndarray, "n"]) -> float:
    """√((1 + φ) / (1 - φ)): how much AR(1) residuals widen a standard error. At least 1."""
    if not residuals.any():
        return 1.0
    phi = max(residuals[1:] @ residuals[:-1] / (residuals @ residuals), 0)
    return float(np.sqrt((1 + phi) / (1 - phi)))


def trend(values: Float[np.ndarray, "n"]) -> Estimate:
    """The change from the first of three values or more to the last, along a fitted line."""
    depth = np.linspace(-0.5, 0.5, len(values))
    y = values - values.mean()
    slope = depth @ y / (depth @ depth)
    residuals = y - slope * depth
    freedom = len(y) - 2
    error = np.sqrt(residuals @ residuals / freedom / (depth @ depth))
    return Estimate.of(slope, error * persistence_factor(residuals), freedom)
