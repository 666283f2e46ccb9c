"""The power law in a spectrum's tail (Proposition 6.4)."""

import dataclasses

import numpy as np
from jaxtyping import ArrayLike, Bool, Float

from latent_jax.errors import InputError, UndefinedResult
from latent_jax.geometry.spectrum import resolved


@dataclasses.dataclass(frozen=True)
class TailFit:
    """λᵢ ≈ amplitude · i^-α for i from `first` to `last`, counted from 1.

    Attributes:
        error: Of α. It joins sampling error with how far each half of the range disagrees, which
            is usually the larger part.
        power_law: Whether one exponent describes the range: the error is under a tenth of α.
    """

    alpha: float
    error: float
    amplitude: float
    first: int
    last: int
    power_law: bool


def tail_exponent(
    spectrum: Float[ArrayLike, "d"], tokens: int, ranks: tuple[int, int] | None = None
) -> TailFit:
    """A line through log λ against log i, in which every octave weighs the same.

    Args:
        spectrum: Of a covariance.
        tokens: How many tokens it came from.
        ranks: The first and last i. By default from 10, past the spikes, to half the rank or a
            tenth of the tokens, beyond which sampling bends any spectrum down.
    """
    if ranks and not _spans_an_octave(*ranks):
        raise InputError(f"ranks must span an octave, and 8 eigenvalues or more, not {ranks}")
    values = resolved(spectrum, tokens)
    if ranks:
        first, last = ranks
    else:
        first = 10
        last = min(len(values) // 2, tokens // 10)
    if not _spans_an_octave(first, last) or last > len(values):
        raise UndefinedResult(
            f"a tail needs an octave of 8 positive eigenvalues or more: {tokens} tokens give "
            f"{len(values)}, and the range is {first} to {last}"
        )
    i = np.arange(first, last + 1)
    x = np.log(i)
    y = np.log(values[i - 1])

    def line(keep: Bool[np.ndarray, "ranks"] | slice) -> Float[np.ndarray, "2"]:
        """The slope and the intercept."""
        return np.polyfit(x[keep], y[keep], 1, w=i[keep] ** -0.5)

    slope, intercept = line(slice(None))
    early = i <= (first * last) ** 0.5
    bend = (line(early)[0] - line(~early)[0]) / 2
    lever = x - np.average(x, weights=1 / i)
    sampling = (2 / tokens) ** 0.5 * np.linalg.norm(lever / i) / (lever**2 / i).sum()
    alpha = float(-slope)
    error = float(np.hypot(bend, sampling))
    return TailFit(
        alpha=alpha,
        error=error,
        amplitude=float(np.exp(intercept)),
        first=first,
        last=last,
        power_law=error < alpha / 10,
    )


def _spans_an_octave(first: int, last: int) -> bool:
    return first >= 1 and last >= max(2 * first, first + 7)
