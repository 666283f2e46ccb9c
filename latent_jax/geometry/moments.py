"""Means and covariances that accumulate chunk by chunk."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from latent_jax.errors import UndefinedResult
from latent_jax.geometry.gram import Gram, gram_by_strips


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Moments:
    """The count, mean and scatter Σ (h - mean)(h - mean)ᵀ of a set of tokens.

    They are centred before they are summed. Norms of 19,000 occur beside norms of 130, and raw
    second moments would lose the small directions to rounding.
    """

    count: int | Float[Array, ""]
    mean: Float[Array, "d"]
    scatter: Float[Array, "d d"]

    @classmethod
    def of(cls, h: Float[ArrayLike, "t d"], keep: Bool[np.ndarray, "t"] | None = None) -> "Moments":
        """The moments of the rows of `h`, or of those that `keep` marks."""
        h = jnp.asarray(h, jnp.float32)
        keep = np.ones(len(h), bool) if keep is None else keep
        return dataclasses.replace(measure(h, keep, gram_by_strips), count=int(keep.sum()))

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of the union of two sets."""
        # As floats, since a count may be too large for int32.
        counts = 1.0 * self.count, 1.0 * other.count
        mean, scatter = _merged(self.mean, self.scatter, other.mean, other.scatter, *counts)
        return Moments(self.count + other.count, mean, scatter)

    def covariance(self) -> Float[Array, "d d"]:
        """The unbiased sample covariance (§8.2)."""
        if self.count < 2:
            raise UndefinedResult(f"a covariance needs two tokens or more, not {self.count}")
        return self.scatter / float(self.count - 1)


@functools.partial(jax.jit, static_argnums=2)
def measure(h: Float[Array, "t d"], keep: Bool[Array, "t"], gram: Gram) -> Moments:
    """`Moments.of` on the device: all three are arrays in the dtype of `h`."""
    count = keep.sum(dtype=h.dtype)
    # Measured from one of the rows, a constant layer has a scatter of exactly zero.
    origin = h[jnp.argmax(keep)]
    offset = jnp.where(keep[:, None], h - origin, 0).sum(0) / jnp.maximum(count, 1)
    return Moments(count, origin + offset, gram(jnp.where(keep[:, None], h - origin - offset, 0)))


@jax.jit
def _merged(
    mean: Float[Array, "d"],
    scatter: Float[Array, "d d"],
    other_mean: Float[Array, "d"],
    other_scatter: Float[Array, "d d"],
    count: Float[Array, ""],
    other_count: Float[Array, ""],
) -> tuple[Float[Array, "d"], Float[Array, "d d"]]:
    share = other_count / jnp.maximum(count + other_count, 1)
    shift = other_mean - mean
    blended = (1 - share) * mean + share * other_mean
    merged_mean = jnp.where(shift == 0, mean, blended)  # A constant layer stays exactly constant.
    return merged_mean, scatter + other_scatter + count * share * jnp.outer(shift, shift)
