"""Chooses the next token: greedily, or from the nucleus of the tempered distribution."""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from latent_jax.errors import InputError

_GROUP = 128


class _Draw(NamedTuple):
    """A token, and the key for the next draw.

    Attributes:
        weight: The token's.
        likelier: The weight of the likelier tokens, in each group of the vocabulary.
    """

    key: PRNGKeyArray
    token: Int[Array, ""]
    weight: Float[Array, ""]
    likelier: Float[Array, "groups"]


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

        A rejected token also rules out all that are no likelier, so few rounds are needed. A round
        finds a group and then a token in it, and so passes over the vocabulary only once.
        """
        if self.temperature == 0:
            return _argmax(logits)
        weights = jnp.exp((_in_groups(logits) - logits.max()) / self.temperature)

        def above(floor: Float[Array, ""], weights: Float[Array, "..."]) -> Float[Array, "..."]:
            return jnp.where(weights > floor, weights, 0)

        def draw(rejected: _Draw) -> _Draw:
            key, subkey = jax.random.split(rejected.key)
            target = rejected.likelier.sum() * (1 - jax.random.uniform(subkey))
            group, rest = _locate(rejected.likelier, target)
            member, _ = _locate(above(rejected.weight, weights[group]), rest)
            weight = weights[group, member]
            return _Draw(key, group * _GROUP + member, weight, above(weight, weights).sum(-1))

        start = _Draw(key, jnp.int32(0), jnp.float32(0), weights.sum(-1))
        if self.top_p == 1:
            return draw(start).token

        def outside_nucleus(drawn: _Draw) -> Bool[Array, ""]:
            mass = drawn.likelier.sum()
            return (mass > 0) & (mass >= self.top_p * start.likelier.sum())

        return jax.lax.while_loop(outside_nucleus, draw, start).token


def _in_groups(logits: Float[Array, "v"]) -> Float[Array, "groups members"]:
    padded = jnp.pad(logits, (0, -len(logits) % _GROUP), constant_values=-jnp.inf)
    return padded.reshape(-1, _GROUP)


def _argmax(logits: Float[Array, "v"]) -> Int[Array, ""]:
    """A maximum is quicker to find than its place, so the place is sought in one group only."""
    groups = _in_groups(logits)
    group = groups.max(-1).argmax()
    return group * _GROUP + groups[group].argmax()


def _locate(
    weights: Float[Array, "i"], target: Float[Array, ""]
) -> tuple[Int[Array, ""], Float[Array, ""]]:
    """The entry at which the running sum reaches `target`, and how much of that entry it takes.

    However the sums are rounded, it is never an entry of no weight.
    """
    ends = jnp.where(weights > 0, jnp.cumsum(weights), -jnp.inf)
    index = jnp.argmax(ends >= jnp.minimum(target, ends.max()))
    return index, target - (ends[index] - weights[index])
