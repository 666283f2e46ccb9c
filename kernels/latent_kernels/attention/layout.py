"""Who may attend to whom in a lane of packed sequences."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

# Finite, so that a query that sees no key, as padding does, gives no NaN.
MASKED = -1e30


class Layout(NamedTuple):
    """Slot i sees slot j if j <= i < j + reach[j], and it is under `window` positions ahead.

    Attributes:
        positions: Each token's index in its own sequence.
        reach: How many slots, from this one on, may attend to it. Zero marks padding.
        window: How many positions, its own included, a token sees.
    """

    positions: Int[Array, "s"]
    reach: Int[Array, "s"]
    window: Int[Array, ""]

    @property
    def ends(self) -> Int[Array, "s"]:
        """The first slot that each key no longer reaches."""
        return jnp.arange(len(self.reach)) + self.reach

    def visible(
        self, query_start: Int[Array, ""] | int, key_start: Int[Array, ""] | int, size: int
    ) -> Bool[Array, "t s"]:
        """The mask of one square tile: whether the query in slot i sees the key in slot j."""
        i = query_start + jnp.arange(size)[:, None]
        j = key_start + jnp.arange(size)
        query_positions = jax.lax.dynamic_slice_in_dim(self.positions, query_start, size)
        key_positions = jax.lax.dynamic_slice_in_dim(self.positions, key_start, size)
        reach = jax.lax.dynamic_slice_in_dim(self.reach, key_start, size)
        distance = query_positions[:, None] - key_positions
        return (j <= i) & (i < j + reach) & (distance < self.window)

    def needed(self, query_start: Int[Array, ""], size: int) -> Bool[Array, "tiles"]:
        """The tiles of keys that a tile of queries may see some of."""
        starts = jnp.arange(0, len(self.reach), size)
        ends = self.ends.reshape(-1, size).max(-1)
        positions = self.positions.reshape(-1, size)
        distance = positions[query_start // size].min() - positions.max(-1)
        return (starts <= query_start) & (query_start < ends) & (distance < self.window)
