"""The law that predicts a model's error rate after reinforcement learning from its soundness."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import scipy
from jaxtyping import Float, Shaped
from numpy.typing import ArrayLike

from latent_jax.errors import InputError

MIN_TRAINING_POINTS = 3
"""Two points fit any law exactly, so a held-out score or an interval needs a third."""

_MAX_EXPONENT = 700  # exp overflows a float64 just above this.

Predictor = Literal["score", "sal"]
_Points = Float[np.ndarray, " models"]


@dataclasses.dataclass(frozen=True)
class ScalingLaw:
    """Eq. 5: ε = exp(−α s^β). An R² is None where the points are too few, or do not vary.

    Attributes:
        r_squared: The share of the error rates' variance that the law explains.
        held_out_r_squared: The same, with each model predicted by a fit to the others.
        family_r_squared: The same, with each family predicted by a fit to the others.
        points: The (s, error rate) pairs that it was fitted to here.
        predictor: What s is. A score under 0 is no better than chance, and counts as 0.
    """

    alpha: float
    beta: float
    r_squared: float | None = None
    held_out_r_squared: float | None = None
    family_r_squared: float | None = None
    points: tuple[tuple[float, float], ...] = ()
    predictor: Predictor = "sal"

    @property
    def fitted_range(self) -> tuple[float, float]:
        """The least and the greatest s of the points that moved the fit."""
        used = [s for s, _ in self.points if s > 0]
        return min(used), max(used)

    def covers(self, value: float) -> bool:
        """Whether a prediction there lies between fitted points."""
        return bool(self.points) and self.fitted_range[0] <= value <= self.fitted_range[1]

    def predict(self, sal_values: ArrayLike) -> Float[np.ndarray, "..."]:
        """The error rate, as a fraction, at each s."""
        return np.exp(-self.alpha * _checked(sal_values, self.predictor) ** self.beta)

    def interval(self, sal_values: ArrayLike) -> Float[np.ndarray, "2 ..."] | None:
        """The 95% prediction interval of a new model's error rate, taking its s as exact."""
        used = [(s, error) for s, error in self.points if s > 0]
        n = len(used)
        if n < MIN_TRAINING_POINTS:
            return None
        x, y = _linearise(*np.transpose(used))
        spread = np.linalg.norm(y - math.log(self.alpha) - self.beta * x) / math.sqrt(n - 2)
        new = np.log(np.maximum(_checked(sal_values, self.predictor), 1e-300))
        leverage = 1 / n + (new - x.mean()) ** 2 / (n * x.var())
        margin = scipy.special.stdtrit(n - 2, 0.975) * spread * np.sqrt(1 + leverage)
        centre = math.log(self.alpha) + self.beta * new
        return np.exp(-np.exp(np.minimum([centre + margin, centre - margin], _MAX_EXPONENT)))

    def value_needed(self, error_rate: float) -> float:
        """The s at which the law predicts this error rate."""
        if self.beta <= 0:
            raise InputError(
                f"accuracy does not rise with {self.predictor} in this law, so it sets no threshold"
            )
        log_s = math.log(-math.log(error_rate) / self.alpha) / self.beta
        return math.exp(min(log_s, _MAX_EXPONENT))


# Fitted under settings that the paper does not give, so they may not suit the SAL measured here.
PAPER_LAW = ScalingLaw(alpha=4.25, beta=1.09)


def fit_scaling_law(
    sal_values: ArrayLike,
    error_rates: ArrayLike,
    families: Sequence[str] | None = None,
    predictor: Predictor = "sal",
) -> ScalingLaw:
    """Least squares on ln(−ln ε) = ln α + β ln s, with one (s, error rate) point a model.

    At s = 0 the law gives ε = 1 whatever its constants, so such a point counts only towards R².
    """
    s = _checked(sal_values, predictor)
    errors = np.asarray(error_rates, float)
    if s.ndim != 1 or s.shape != errors.shape:
        raise InputError(f"each s needs one error rate, not shapes {s.shape} and {errors.shape}")
    if families is not None and len(families) != len(s):
        raise InputError(f"each s needs one family, not {len(families)} for {len(s)}")
    possible = (errors > 0) & np.where(s > 0, errors < 1, errors <= 1)
    bad = errors[~possible]
    if bad.size:
        raise InputError(f"error rates must be fractions strictly between 0 and 1, not {bad[0]}")
    if len(np.unique(s[s > 0])) < 2:
        raise InputError(f"the fit needs two or more different values of {predictor} above 0")
    law = _fit(s, errors)
    return dataclasses.replace(
        law,
        r_squared=r_squared(errors, law.predict(s)),
        held_out_r_squared=_held_out(s, errors, np.arange(len(s))),
        family_r_squared=None if families is None else _held_out(s, errors, np.array(families)),
        points=tuple(zip(np.asarray(sal_values, float).tolist(), errors.tolist(), strict=True)),
        predictor=predictor,
    )


def _linearise(s: _Points, errors: _Points) -> tuple[_Points, _Points]:
    """ln s and ln(−ln ε), in which the law is a line, of the points with s > 0."""
    return np.log(s[s > 0]), np.log(-np.log(errors[s > 0]))


def _fit(s: _Points, errors: _Points) -> ScalingLaw:
    beta, log_alpha = np.polyfit(*_linearise(s, errors), deg=1)
    if abs(log_alpha) > _MAX_EXPONENT:
        raise InputError("these values are too close together to fit the law")
    return ScalingLaw(math.exp(log_alpha), float(beta))


def _held_out(s: _Points, errors: _Points, groups: Shaped[np.ndarray, " models"]) -> float | None:
    """R², with each group predicted by a fit to the others."""
    predicted = np.empty(len(s))
    for group in np.unique(groups):
        out = groups == group
        if len(np.unique(s[~out & (s > 0)])) < MIN_TRAINING_POINTS:
            return None
        predicted[out] = _fit(s[~out], errors[~out]).predict(s[out])
    return r_squared(errors, predicted)


def r_squared(actual: _Points, predicted: _Points) -> float | None:
    if np.ptp(actual) == 0:
        return None
    return float(1 - np.mean((actual - predicted) ** 2) / actual.var())


def _checked(values: ArrayLike, predictor: Predictor) -> Float[np.ndarray, "..."]:
    s = np.asarray(values, float)
    if predictor == "score":
        s = np.maximum(s, 0)
    bad = s[~(np.isfinite(s) & (s >= 0))]
    if bad.size:
        wanted = "a finite number" if predictor == "score" else "a number of 0 or more"
        raise InputError(f"a {predictor} must be {wanted}, not {bad[0]}")
    return s
