"""Means and covariances that accumulate chunk by chunk."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from latent_jax.errors import UndefinedResult

_STRIPS = 4


@dataclasses.dataclass(frozen=True)
class Moments:
    """The count, mean and scatter Σ (h - mean)(h - mean)ᵀ of a set of tokens.

    They are centred before they are summed. Norms of 19,000 occur beside norms of 130, and raw
    second moments would lose the small directions to rounding.
    """

    count: int
    mean: Float[Array, "d"]
    scatter: Float[Array, "d d"]

    @classmethod
    def of(cls, h: Float[ArrayLike, "t d"], keep: Bool[np.ndarray, "t"] | None = None) -> "Moments":
        """The moments of the rows of `h`, or of those that `keep` marks."""
        h = jnp.asarray(h, jnp.float32)
        keep = np.ones(len(h), bool) if keep is None else keep
        mean, scatter = _centred(h, keep)
        return cls(int(keep.sum()), mean, scatter)

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of the union of two sets."""
        count = self.count + other.count
        share = other.count / max(count, 1)
        mean, scatter = _merged(
            self.mean, self.scatter, other.mean, other.scatter, share, self.count * share
        )
        return Moments(count, mean, scatter)

    def covariance(self) -> Float[Array, "d d"]:
        """The unbiased sample covariance (§8.2)."""
        if self.count < 2:
            raise UndefinedResult(f"a covariance needs two tokens or more, not {self.count}")
        return self.scatter / float(self.count - 1)


@jax.jit
def _centred(
    h: Float[Array, "t d"], keep: Bool[Array, "t"]
) -> tuple[Float[Array, "d"], Float[Array, "d d"]]:
    # Measured from one of the rows, a constant layer has a scatter of exactly zero.
    origin = h[jnp.argmax(keep)]
    offset = jnp.where(keep[:, None], h - origin, 0).sum(0) / jnp.maximum(keep.sum(), 1)
    mean = origin + offset
    return mean, _gram(jnp.where(keep[:, None], h - origin - offset, 0))


def _gram(x: Float[Array, "t d"]) -> Float[Array, "d d"]:
    """xᵀx. It is symmetric, so of its blocks only those on and above the diagonal are computed."""
    strips = jnp.array_split(x, _STRIPS, axis=1)
    product = functools.partial(jnp.einsum, "ti,tj->ij", precision="highest")
    blocks = {(i, j): product(strips[i], strips[j]) for j in range(_STRIPS) for i in range(j + 1)}
    return jnp.block(
        [
            [blocks[i, j] if i <= j else blocks[j, i].T for j in range(_STRIPS)]
            for i in range(_STRIPS)
        ]
    )


@jax.jit
def _merged(
    mean: Float[Array, "d"],
    scatter: Float[Array, "d d"],
    other_mean: Float[Array, "d"],
    other_scatter: Float[Array, "d d"],
    share: float,
    weight: float,
) -> tuple[Float[Array, "d"], Float[Array, "d d"]]:
    """For sets of n and m tokens, `share` is m / (n + m) and `weight` is n m / (n + m)."""
    shift = other_mean - mean
    blended = (1 - share) * mean + share * other_mean
    merged_mean = jnp.where(shift == 0, mean, blended)  # A constant layer stays exactly constant.
    return merged_mean, scatter + other_scatter + weight * jnp.outer(shift, shift)
