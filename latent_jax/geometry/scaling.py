"""Finite-size scaling (Hypothesis 3): m(γ; N) = N^(-β/ν) F((γ - γ_c) N^(1/ν))."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy
from jaxtyping import ArrayLike, Float

from latent_jax.errors import InputError, UndefinedResult
from latent_jax.geometry.estimates import Estimate, persistence_factor, with_gaps

MIN_POINTS = 8

_SPLINE_PIECES = 8
# Stretched further apart than this, profiles barely overlap, and any of them would "collapse".
_MAX_STRETCH = 30.0

_Points = Float[np.ndarray, "points"]
_Parameters = Float[np.ndarray, "3"]  # γ_c, β/ν and 1/ν


@dataclasses.dataclass(frozen=True)
class Collapse:
    """The best collapse of several models' profiles onto one curve.

    Attributes:
        gamma_c: None, as are `beta` and `nu`, unless profiles measurably sharpen with size.
        residual: Root mean square distance from the common curve, in units of m.
        noise: The same from a smooth curve through each profile alone.
        collapses: Whether β and ν are both positive, with a residual under twice the noise.
        x: (γ - γ_c) N^(1/ν) for each model, with N relative to the sizes' geometric mean.
        y: m N^(β/ν) for each model.
    """

    gamma_c: Estimate | None
    beta: Estimate | None
    nu: Estimate | None
    residual: float
    noise: float
    collapses: bool
    x: tuple[Float[np.ndarray, "points"], ...]
    y: tuple[Float[np.ndarray, "points"], ...]


def finite_size_scaling(
    sizes: Sequence[float],
    profiles: Sequence[Float[ArrayLike, "layers"]],
    window: tuple[float, float] = (0.1, 0.9),
) -> Collapse:
    """Least squares over γ_c, β/ν and 1/ν, with a cubic spline for F.

    Args:
        sizes: N of each model, such as its parameter count. Three different ones or more.
        profiles: m at layers 0 to L of each model. L may differ. None, for a layer without
            tokens, leaves the result undefined.
        window: The depths that take part.
    """
    if len(sizes) != len(profiles) or not all(0 < size < np.inf for size in sizes):
        raise InputError("finite-size scaling needs one positive size for each profile")
    if not window[0] < window[1]:
        raise InputError(f"the window must run from a lower depth to a higher one, not {window}")
    means = [with_gaps(profile, "a profile") for profile in profiles]
    if any(m.ndim != 1 for m in means):
        raise InputError("a profile is a vector, with a mean Ω for each layer")
    curves = [_within(m, window) for m in means]
    if len(set(sizes)) < 3:
        raise UndefinedResult("finite-size scaling needs a profile for each of three sizes or more")
    lengths = [len(depths) for depths, _ in curves]
    gamma, m = np.concatenate(curves, axis=1)
    log_size = np.repeat(np.log(sizes) - np.log(sizes).mean(), lengths)
    pieces = min(_SPLINE_PIECES, len(m) // 6)
    limit = np.log(_MAX_STRETCH) / np.ptp(log_size)

    def scaled(parameters: _Parameters) -> tuple[_Points, _Points]:
        """F's argument, and its factor N^(-β/ν)."""
        gamma_c, beta_over_nu, inverse_nu = parameters
        return (gamma - gamma_c) * np.exp(inverse_nu * log_size), np.exp(-beta_over_nu * log_size)

    def residuals(parameters: _Parameters) -> _Points:
        x, height = scaled(parameters)
        return _spline_residuals(x, height, m, pieces)

    bounds = [window[0], -limit, -limit], [window[1], limit, limit]
    fits = [
        scipy.optimize.least_squares(residuals, [start, 0, limit / 4], bounds=bounds, max_nfev=60)
        for start in np.linspace(*window, 7)[1:-1]
    ]
    best = min(fits, key=lambda fit: fit.cost)
    freedom = len(m) - (pieces + 3) - 3
    residual = float(np.sqrt(2 * best.cost / freedom))
    noise = _noise(curves)

    gamma_c, beta, nu = _exponents(best, residual, freedom)
    x, height = scaled(best.x)
    model_starts = np.cumsum(lengths)[:-1]
    return Collapse(
        gamma_c=gamma_c,
        beta=beta,
        nu=nu,
        residual=residual,
        noise=noise,
        collapses=beta is not None and beta.low > 0 and residual < 2 * noise,
        x=tuple(np.split(x, model_starts)),
        y=tuple(np.split(m / height, model_starts)),
    )


def _exponents(
    fit: "scipy.optimize.OptimizeResult", residual: float, freedom: int
) -> tuple[Estimate, Estimate, Estimate] | tuple[None, None, None]:
    """γ_c, β and ν, with errors by the delta method, if the fit determines them."""
    determined = np.linalg.cond(fit.jac) < 1e6 and not fit.active_mask.any()
    if not determined:
        return None, None, None
    # A square root of the parameters' covariance.
    root = np.linalg.pinv(fit.jac) * max(residual, 1e-6) * persistence_factor(fit.fun)

    def estimate(value: float, gradient: list[float]) -> Estimate:
        return Estimate.of(value, float(np.linalg.norm(gradient @ root)), freedom)

    centre, beta_over_nu, inverse_nu = fit.x
    sharpens = estimate(inverse_nu, [0, 0, 1]).low > 0
    if not sharpens:
        return None, None, None
    gamma_c = estimate(centre, [1, 0, 0])
    beta = estimate(beta_over_nu / inverse_nu, [0, 1 / inverse_nu, -beta_over_nu / inverse_nu**2])
    nu = estimate(1 / inverse_nu, [0, 0, -(inverse_nu**-2)])
    return gamma_c, beta, nu


def _within(
    m: Float[np.ndarray, "layers"], window: tuple[float, float]
) -> Float[np.ndarray, "2 points"]:
    """γ and m, as two rows."""
    if np.isnan(m).any():
        raise UndefinedResult("scaling needs tokens at every layer")
    gamma = np.linspace(0, 1, len(m))
    keep = (window[0] <= gamma) & (gamma <= window[1])
    if keep.sum() < MIN_POINTS:
        raise UndefinedResult(f"scaling needs {MIN_POINTS} layers in its window, not {keep.sum()}")
    return np.stack([gamma[keep], m[keep]])


def _spline_residuals(x: _Points, height: _Points, m: _Points, pieces: int) -> _Points:
    """m - height · F(x), for the best F with knots at quantiles of x."""
    knots = np.pad(np.quantile(x, np.linspace(0, 1, pieces + 1)), 3, mode="edge")
    design = height[:, None] * scipy.interpolate.BSpline(knots, np.eye(pieces + 3), 3)(x)
    return m - design @ np.linalg.lstsq(design, m)[0]


def _noise(curves: list[Float[np.ndarray, "2 points"]]) -> float:
    """At least 0.1% of m's range, which is about what the spline itself misses."""
    squares = 0.0
    freedom = 0
    for gamma, m in curves:
        pieces = min(_SPLINE_PIECES, len(m) // 4)
        squares += np.square(_spline_residuals(gamma, np.ones_like(m), m, pieces)).sum()
        freedom += len(m) - (pieces + 3)
    floor = 1e-3 * max(np.ptp(m) for _, m in curves)
    return float(max(np.sqrt(squares / freedom), floor))
