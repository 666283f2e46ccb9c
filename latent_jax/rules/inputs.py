"""Checks of what a caller hands to the registry, and the limits within which it is exact."""

import contextlib
import numbers
import operator
from fractions import Fraction
from typing import SupportsIndex

import numpy as np
from jaxtyping import UInt
from numpy.typing import ArrayLike

from latent_jax.errors import InputError

MAX_DOCUMENTS = 2**20
MAX_FEATURES = 2**17
MAX_PAIRS = 2**30
MAX_LEVEL = 2**32 - 1
MAX_BINS = 256


def by_feature(levels: ArrayLike) -> UInt[np.ndarray, "features documents"]:
    """A transposed copy of [documents, features] levels, in the narrowest type that holds them."""
    try:
        array = np.asarray(levels)
    except ValueError as error:
        raise InputError("levels must have the same number of features in every row") from error
    if array.ndim != 2:
        raise InputError(f"levels must be [documents, features], not of shape {array.shape}")
    if array.shape[0] > MAX_DOCUMENTS or array.shape[1] > MAX_FEATURES:
        raise InputError(
            f"levels of shape {array.shape} pass the limit of {MAX_DOCUMENTS:,} documents "
            f"and {MAX_FEATURES:,} features"
        )
    if not array.size:  # Empty lists have no integer type.
        return np.zeros(array.shape[::-1], np.uint8)
    if array.dtype.kind not in "iu":
        raise InputError(f"levels must be integers, not {array.dtype}")
    lowest = int(array.min())
    highest = int(array.max())
    if lowest < 0 or highest > MAX_LEVEL:
        raise InputError(f"levels must lie in 0..{MAX_LEVEL}, not in {lowest}..{highest}")
    return array.T.astype(np.min_scalar_type(highest), order="C")


def whole_number(name: str, value: SupportsIndex, lowest: int, highest: int | None = None) -> int:
    """`value` as a Python integer, if it is one in the range."""
    with contextlib.suppress(TypeError):
        number = operator.index(value)
        if lowest <= number and (highest is None or number <= highest):
            return number
    bounds = f"of {lowest} or more" if highest is None else f"from {lowest} to {highest}"
    raise InputError(f"{name} must be an integer {bounds}, not {value!r}")


def as_fraction(smoothing: float) -> Fraction:
    """β as the fraction meant, 1/10 for 0.1, in terms that keep scaled counts below 2^53."""
    if not isinstance(smoothing, numbers.Real) or not 0 <= float(smoothing) <= 1e6:
        raise InputError(f"smoothing must be a number from 0 to 1e6, not {smoothing!r}")
    return Fraction(float(smoothing)).limit_denominator(10**9)
