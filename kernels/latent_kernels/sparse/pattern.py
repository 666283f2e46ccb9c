"""Where the entries of a stack of sparse matrices are, one matrix for each layer."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Int


class Pattern(NamedTuple):
    """Row r of layer l holds the entries from starts[l, r] up to ends[l, r].

    Layers may share entries: that is how a code is decoded at every later layer without a copy.
    The rows of one layer share none.
    """

    starts: Int[Array, "L R"]
    ends: Int[Array, "L R"]
    columns: Int[Array, " N"]

    @classmethod
    def from_counts(cls, counts: Int[Array, "L R"], columns: Int[Array, " N"]) -> "Pattern":
        """The pattern of entries that are ordered by row, and then by layer."""
        ends = counts.T.ravel().cumsum().reshape(counts.T.shape).T
        return cls(ends - counts, ends, columns)

    def cumulative(self) -> "Pattern":
        """Each layer also holds the entries of all the layers before it."""
        return self._replace(starts=jnp.broadcast_to(self.starts[0], self.starts.shape))
