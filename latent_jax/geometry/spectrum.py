"""The covariance spectrum, and the dimensions that summarise it."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float

from latent_jax.errors import InputError, UndefinedResult
from latent_kernels import tuning


def covariance_spectrum(covariance: Float[ArrayLike, "d d"]) -> Float[np.ndarray, "d"]:
    """The eigenvalues λ₁ ≥ … ≥ λ_d ≥ 0 (Eq. 4).

    In float64, since sinks put many orders of magnitude between the first and the rest.
    """
    if tuning.GEOMETRY().spectra_on_device:
        with jax.enable_x64():
            values = np.asarray(jnp.linalg.eigvalsh(jnp.asarray(covariance, jnp.float64)))
    else:
        values = np.linalg.eigvalsh(np.asarray(covariance, np.float64))
    return np.maximum(values[::-1], 0)


def spectral_entropy(spectrum: Float[ArrayLike, "d"]) -> float:
    """S = -Σ λ̂ log λ̂, where λ̂ = λ / Σ λ (Eq. 5)."""
    shares = _shares(spectrum)
    return float(-shares @ np.log(shares))


def effective_rank(spectrum: Float[ArrayLike, "d"]) -> float:
    """R_eff = exp S (Eq. 5).

    >>> effective_rank([2.0, 2.0, 0.0])
    2.0
    """
    return float(np.exp(spectral_entropy(spectrum)))


def participation_ratio(spectrum: Float[ArrayLike, "d"]) -> float:
    """d_PR = (Σ λ)² / Σ λ² (Eq. 6)."""
    return float(1 / np.square(_shares(spectrum)).sum())


def resolved(spectrum: Float[ArrayLike, "d"], tokens: int) -> Float[np.ndarray, "rank"]:
    """The eigenvalues that `tokens` tokens can make positive, less float32 rounding, descending."""
    values = np.sort(_checked(spectrum))[::-1]
    values = values[values > 1e-5 * values.mean()]
    return values[: max(tokens - 1, 0)]


def _shares(spectrum: Float[ArrayLike, "d"]) -> Float[np.ndarray, "rank"]:
    values = _checked(spectrum)
    positive = values[values > 0]
    return positive / positive.sum()


def _checked(spectrum: Float[ArrayLike, "d"]) -> Float[np.ndarray, "d"]:
    values = np.asarray(spectrum, np.float64)
    if values.ndim != 1 or not np.isfinite(values).all():
        raise InputError("a spectrum is a finite vector")
    if not (values > 0).any():
        raise UndefinedResult("the spectrum has no positive eigenvalue")
    return values
