"""What the analyses of a token sample share.

A sample is small, and how many of its tokens are distinct or held out depends on the data. So this
work runs in NumPy, where a new shape costs no compilation and float64 is always there.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import ArrayLike, Bool, Float, Int

from latent_jax.errors import InputError, UndefinedResult
from latent_jax.geometry.spectrum import covariance_spectrum

Sample = Float[np.ndarray, "n d"]

# Tokens that share a prefix have the same residual, up to float32 rounding.
_SAME_TOKEN = 1e-5


def finite(h: Float[ArrayLike, "n d"], analysis: str) -> Sample:
    """`h` in float32, if it is a finite matrix."""
    x = np.asarray(h, np.float32)
    if x.ndim != 2:
        raise InputError(f"{analysis} needs an array [tokens, width], not one of shape {x.shape}")
    if not np.isfinite(x).all():
        raise InputError(f"{analysis} was given residuals that are not finite")
    return x


def finite_layers(h: Float[ArrayLike, "layers n d"], analysis: str) -> list[Sample]:
    """As `finite`, for the same tokens at several layers."""
    x = np.asarray(h)
    if x.ndim != 3:
        raise InputError(f"{analysis} needs an array [layers, tokens, width], not {x.shape}")
    return [finite(layer, analysis) for layer in x]


def require_defined(samples: Sequence[Sample], analysis: str, tokens: int, layers: int = 1) -> None:
    """Raises `UndefinedResult` unless there are enough layers and tokens, and every layer varies.

    Check the arguments first: a fault in them must not pass for an undefined result.
    """
    if len(samples) < layers:
        raise UndefinedResult(f"{analysis} needs {layers} layers or more, not {len(samples)}")
    for x in samples:
        if len(x) < tokens:
            raise UndefinedResult(f"{analysis} needs {tokens} tokens or more, not {len(x)}")
        if (x == x[0]).all():
            raise UndefinedResult(f"{analysis} is undefined for a constant layer")


def checked(h: Float[ArrayLike, "n d"], analysis: str, tokens: int) -> Sample:
    """`h` in float32, if it is finite, varies, and has `tokens` rows or more."""
    x = finite(h, analysis)
    require_defined([x], analysis, tokens)
    return x


def centred(x: Sample) -> Sample:
    return x - x.mean(0, dtype=np.float64).astype(x.dtype)


def total_variance(x: Sample) -> float:
    """Tr C."""
    return float(np.square(centred(x)).sum(dtype=np.float64) / (len(x) - 1))


def sample_spectrum(x: Sample) -> Float[np.ndarray, "d"]:
    """The covariance spectrum, from the smaller of the two Gram matrices."""
    x = centred(x)
    gram = x @ x.T if len(x) < x.shape[1] else x.T @ x
    values = covariance_spectrum(gram / (len(x) - 1))
    return np.pad(values, (0, x.shape[1] - len(values)))


def principal_axes(x: Sample, count: int) -> Float[np.ndarray, "d count"]:
    """The leading orthonormal directions of the centred sample, by subspace iteration."""
    x = centred(x)
    axes = np.random.default_rng(0).standard_normal((x.shape[1], count + 8), x.dtype)
    for _ in range(4):
        axes = np.linalg.qr(x.T @ (x @ axes)).Q
    scores = (x @ axes).astype(np.float64)
    rotation = np.linalg.eigh(scores.T @ scores).eigenvectors[:, ::-1][:, :count]
    return axes @ rotation.astype(x.dtype)


def distinct(x: Sample) -> Sample:
    """One of each set of tokens that are equal up to rounding, in their order."""
    rows = np.arange(len(x))
    tolerance = _SAME_TOKEN * row_norms(x)
    # Along any line, copies lie side by side. A second one finds those that a stranger parted.
    for line in np.random.default_rng(0).standard_normal((2, x.shape[1]), x.dtype):
        along = x @ line
        rows = rows[np.argsort(along[rows], kind="stable")]
        close = np.flatnonzero(np.diff(along[rows]) <= 10 * tolerance[rows[1:]])
        before = rows[close]
        after = rows[close + 1]
        is_copy = row_norms(x[after] - x[before]) <= tolerance[after]
        rows = np.delete(rows, close[is_copy] + 1)
    return x if len(rows) == len(x) else x[np.sort(rows)]


def row_norms(x: Sample) -> Float[np.ndarray, "n"]:
    return np.sqrt(np.einsum("nd,nd->n", x, x))


def held_out(
    documents: Int[ArrayLike, "n"] | None, tokens: int, seed: int
) -> Bool[np.ndarray, "n"]:
    """About half of the tokens. A document is never split, since its tokens resemble each other."""
    owners = np.arange(tokens) if documents is None else np.asarray(documents)
    if owners.shape != (tokens,):
        raise InputError(f"documents must name one document for each of the {tokens} tokens")
    _, owners, sizes = np.unique(owners, return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(sizes))
    midpoints = sizes[order].cumsum() - sizes[order] / 2
    test = np.isin(owners, order[midpoints < tokens / 2])
    if not 0.25 <= test.mean() <= 0.75:
        raise UndefinedResult("too few documents to hold out about half of the tokens")
    return test
