"""Quantisation as noise, h̃ = h + η (§8.3, A.2)."""

import dataclasses

import numpy as np
from jaxtyping import ArrayLike, Float

from latent_jax.errors import InputError, UndefinedResult
from latent_jax.geometry.prototypes import sphericity
from latent_jax.geometry.random_matrix import MIN_EIGENVALUES, fit_marchenko_pastur
from latent_jax.geometry.samples import (
    centred,
    finite,
    principal_axes,
    require_defined,
    sample_spectrum,
    total_variance,
)

LEADING = 8


def four_bit_round_trip(weights: Float[ArrayLike, "..."], axis: int = -1) -> np.ndarray:
    """Weights after llama.cpp's Q4_0: 16 levels and one scale for each 32 values along `axis`.

    llama.cpp lays its blocks along a matrix's input axis. The dtype is kept.
    """
    import gguf

    original = np.asarray(weights)
    kind = gguf.GGMLQuantizationType.Q4_0
    rows = np.moveaxis(original, axis, -1).astype(np.float32)
    padding = [(0, 0)] * rows.ndim
    padding[-1] = (0, -rows.shape[-1] % 32)
    padded = np.pad(rows, padding)
    restored = gguf.dequantize(gguf.quantize(np.ascontiguousarray(padded), kind), kind)
    return np.moveaxis(restored[..., : rows.shape[-1]], -1, axis).astype(original.dtype)


@dataclasses.dataclass(frozen=True)
class QuantisationNoise:
    """η at one layer. The paper takes it to be isotropic and uncorrelated with h.

    Attributes:
        noise_share: Tr Cov η / Tr Cov h.
        noise_spectrum: Of Cov η.
        anisotropy: The squared coefficient of variation of its eigenvalues. 0 if isotropic.
        correlation: Tr Cov(h, η) / √(Tr Cov h Tr Cov η).
        cross_term: 2 Tr Cov(h, η) / Tr Cov η: what Cov h̃ = Cov h + Cov η leaves out, beside what
            it puts in.
        spikes: Without quantisation.
        quantised_spikes: With it.
        leading_shift: The relative change of each of the 8 largest eigenvalues.
        leading_overlap: The mean squared cosine between the two spans of their eigenvectors.
        bulk_shift: The relative change of the bulk's σ².
    """

    noise_share: float
    noise_spectrum: Float[np.ndarray, "d"]
    anisotropy: float
    correlation: float
    cross_term: float
    spikes: int
    quantised_spikes: int
    leading_shift: Float[np.ndarray, "leading"]
    leading_overlap: float
    bulk_shift: float


def quantisation_noise(
    h: Float[ArrayLike, "n d"], quantised: Float[ArrayLike, "n d"]
) -> QuantisationNoise:
    """Compares the same tokens under the original and the quantised weights."""
    x = finite(h, "quantisation noise")
    y = finite(quantised, "quantisation noise")
    if x.shape != y.shape:
        raise InputError(f"quantisation noise needs paired samples, not {x.shape} and {y.shape}")
    require_defined([x, y], "quantisation noise", 2 * MIN_EIGENVALUES)
    if (y - x == y[0] - x[0]).all():
        raise UndefinedResult("quantisation adds no noise to this layer")
    noise = centred(y - x)
    n = len(x)
    spectrum = sample_spectrum(x)
    quantised_spectrum = sample_spectrum(y)
    noise_spectrum = sample_spectrum(noise)
    before = fit_marchenko_pastur(spectrum, n)
    after = fit_marchenko_pastur(quantised_spectrum, n)
    anisotropy, _ = sphericity(noise_spectrum, n - 1)
    signal = total_variance(x)
    power = total_variance(noise)
    shared = float((centred(x) * noise).sum(dtype=np.float64) / (n - 1))
    cosines = principal_axes(x, LEADING).T @ principal_axes(y, LEADING)
    return QuantisationNoise(
        noise_share=power / signal,
        noise_spectrum=noise_spectrum,
        anisotropy=anisotropy,
        correlation=shared / (signal * power) ** 0.5,
        cross_term=2 * shared / power,
        spikes=before.spikes,
        quantised_spikes=after.spikes,
        leading_shift=quantised_spectrum[:LEADING] / spectrum[:LEADING] - 1,
        leading_overlap=float(np.square(cosines).sum() / LEADING),
        bulk_shift=after.variance / before.variance - 1,
    )
