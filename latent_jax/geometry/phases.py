"""The distribution of Ω at one layer: its modes (§9.1), and what a change of basis leaves of it."""

import dataclasses

import numpy as np
import scipy
from jaxtyping import ArrayLike, Float

from latent_jax.errors import InputError, UndefinedResult
from latent_jax.geometry.order import GAUSSIAN_OMEGA, omega
from latent_jax.geometry.samples import Sample, checked

TAU_C = 0.75
"""The paper's threshold for the solid phase."""

MIN_TOKENS = 100
MIN_MODE_SHARE = 0.02
MIN_DIP = 0.25

_MIN_SIGMAS = 4.0  # High, because the valley is searched for.


@dataclasses.dataclass(frozen=True)
class Bimodality:
    """The modes of Ω.

    Attributes:
        bimodal: Whether a valley has 2% of the tokens or more on each side, and lies a quarter or
            more below the lower peak, by four times the counting noise.
        modes: Ω at the peak, or at the peak on each side of the valley.
        dip: 1 - valley / lower peak, for the best valley. 0 if counting noise explains them all.
        upper_share: Of tokens above the valley, if bimodal.
        threshold: τ_c.
        share_above: Of tokens with Ω > τ_c.
    """

    bimodal: bool
    modes: tuple[float, ...]
    dip: float
    upper_share: float | None
    threshold: float
    share_above: float


def bimodality(histogram: Float[ArrayLike, "bins"], threshold: float = TAU_C) -> Bimodality:
    """Looks for a valley, since measures built on moments take a skewed mode for two.

    Args:
        histogram: Tokens in equal bins of Ω on [0, 1].
        threshold: τ_c.
    """
    counts = np.asarray(histogram, np.float64)
    if counts.ndim != 1 or not np.isfinite(counts).all() or (counts < 0).any():
        raise InputError("a histogram of Ω is a vector of counts")
    if counts.sum() < MIN_TOKENS:
        raise UndefinedResult(
            f"bimodality needs {MIN_TOKENS} tokens or more, not {counts.sum():.0f}"
        )
    edges = np.linspace(0, 1, len(counts) + 1)
    below = np.append(0, counts.cumsum()) / counts.sum()
    centres = (edges[1:] + edges[:-1]) / 2

    quartiles = np.searchsorted(below, [0.25, 0.75])
    width = max(1.0, 0.67 * np.ptp(quartiles) * counts.sum() ** -0.2)  # Silverman's rule, in bins.
    density = scipy.ndimage.gaussian_filter1d(counts, width)
    peak_below = np.maximum.accumulate(density)
    peak_above = np.maximum.accumulate(density[::-1])[::-1]
    peak = np.minimum(peak_below, peak_above)
    # The root of a count has variance 1/4, and smoothing averages 2 √π width of them.
    sigmas = (np.sqrt(peak) - np.sqrt(density)) * np.sqrt(4 * np.pi**0.5 * width)
    smaller_side = np.minimum(below[1:], 1 - below[1:])
    real = (sigmas > _MIN_SIGMAS) & (smaller_side >= MIN_MODE_SHARE)
    dips = np.where(real, 1 - density / np.where(real, peak, 1), 0)

    valley = int(dips.argmax())
    bimodal = bool(dips.max() >= MIN_DIP)
    sides = np.split(np.arange(len(counts)), [valley] if bimodal else [])
    return Bimodality(
        bimodal=bimodal,
        modes=tuple(float(centres[side[density[side].argmax()]]) for side in sides),
        dip=float(dips.max()),
        upper_share=float(1 - below[valley + 1]) if bimodal else None,
        threshold=threshold,
        share_above=float(1 - np.interp(threshold, edges, below)),
    )


def random_rotation(x: Sample, seed: int = 0) -> Sample:
    """An orthogonal map in d log d steps a token: random signs, then a cosine transform, thrice."""
    rounds = np.random.default_rng(seed).choice([-1, 1], (3, x.shape[-1]))
    for signs in rounds.astype(x.dtype):
        x = scipy.fft.dct(x * signs, norm="ortho", overwrite_x=True)
    return x


@dataclasses.dataclass(frozen=True)
class RotationControl:
    """m and χ in the model's basis and in a random one, beside a Gaussian vector's m."""

    omega_mean: float
    omega_var: float
    rotated_mean: float
    rotated_var: float
    gaussian: float = GAUSSIAN_OMEGA


def rotation_control(h: Float[ArrayLike, "n d"], seed: int = 0) -> RotationControl:
    """A rotation keeps every distance, so whatever it takes from Ω belonged to the basis."""
    x = checked(h, "the rotation control", 2)
    own = np.asarray(omega(x), np.float64)
    rotated = np.asarray(omega(random_rotation(x, seed)), np.float64)
    return RotationControl(
        omega_mean=float(own.mean()),
        omega_var=float(own.var()),
        rotated_mean=float(rotated.mean()),
        rotated_var=float(rotated.var()),
    )
