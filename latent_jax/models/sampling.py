"""Chooses the next token: greedily, or from the nucleus of the tempered distribution."""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from latent_jax.errors import InputError


class _Draw(NamedTuple):
    """A token, and the key for the next draw."""

    key: PRNGKeyArray
    token: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Sampler:
    """A temperature of 0 is greedy. The nucleus is the fewest top tokens with mass `top_p`."""

    temperature: float = 0.0
    top_p: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise InputError(f"temperature must be 0 or more, not {self.temperature}")
        if not 0 < self.top_p <= 1:
            raise InputError(f"top_p must be above 0 and at most 1, not {self.top_p}")

    def __call__(self, key: PRNGKeyArray, logits: Float[Array, "v"]) -> Int[Array, ""]:
        """Draws until a token falls in the nucleus, which is exact and needs no sort.

        A rejected token also rules out all that are no likelier, so few rounds are needed.
        """
        if self.temperature == 0:
            return jnp.argmax(logits)
        p = jax.nn.softmax(logits / self.temperature)

        def draw(key: PRNGKeyArray, floor: Float[Array, ""] | float) -> _Draw:
            key, subkey = jax.random.split(key)
            return _Draw(key, jax.random.choice(subkey, len(p), p=jnp.where(p > floor, p, 0)))

        def outside_nucleus(drawn: _Draw) -> Bool[Array, ""]:
            return jnp.where(p > p[drawn.token], p, 0).sum() >= self.top_p

        def draw_again(rejected: _Draw) -> _Draw:
            return draw(rejected.key, floor=p[rejected.token])

        return jax.lax.while_loop(outside_nucleus, draw_again, draw(key, floor=0.0)).token
