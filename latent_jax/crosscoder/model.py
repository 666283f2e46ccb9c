"""A crosscoder: a dictionary's weights, and the normalisation of the residuals that it reads."""

import dataclasses
import math
import statistics
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from latent_jax.crosscoder.dictionary import ReluDictionary, Weights
from latent_jax.crosscoder.tap import Tap

_ACTIVE_AT_START = 10


class Normalisation(NamedTuple):
    """Centres each layer and scales it to a mean squared norm of 1."""

    mean: Float[Array, "L d"]
    scale: Float[Array, " L"]

    def __call__(self, residuals: Float[ArrayLike, "T L d"]) -> Float[Array, "L T d"]:
        centred = jnp.asarray(residuals, jnp.float32) - self.mean
        return (centred / self.scale[:, None]).swapaxes(0, 1)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Crosscoder:
    """Trained weights, with all that is needed to apply them to raw residuals.

    `encode` and `reconstruct` are dense, and suit a few thousand tokens at a time.
    """

    weights: Weights
    normalisation: Normalisation
    form: str = dataclasses.field(default="target", metadata={"static": True})
    tap: Tap | None = dataclasses.field(default=None, metadata={"static": True})

    @property
    def dictionary(self) -> ReluDictionary:
        return ReluDictionary(self.form)

    @property
    def num_features(self) -> int:
        return self.weights.bias.shape[1]

    def encode(self, residuals: Float[ArrayLike, "T L d"]) -> Float[Array, "T L C"]:
        """The code h of raw residuals."""
        return self.dictionary.encode(self.weights, self.normalisation(residuals)).swapaxes(0, 1)

    def reconstruct(self, residuals: Float[ArrayLike, "T L d"]) -> Float[Array, "T L d"]:
        """x̂, in the units of the raw residuals."""
        code = self.dictionary.encode(self.weights, self.normalisation(residuals))
        decoded = self.dictionary.decode(self.weights.decoder, code).swapaxes(0, 1)
        return decoded * self.normalisation.scale[:, None] + self.normalisation.mean

    def select(self, features: Int[ArrayLike, " K"]) -> Self:
        """Only these features, renumbered from 0. Their activations stay as they were."""
        chosen = jnp.asarray(features, jnp.int32)
        weights = jax.tree.map(lambda array: array[:, chosen], self.weights)
        return dataclasses.replace(self, weights=weights)


def encode(weights: Weights, x: Float[Array, "L T d"]) -> Float[Array, "L T C"]:
    """The paper's code h, from bare weights and normalised inputs."""
    return ReluDictionary().encode(weights, x)


def decode(
    decoder: Float[Array, "L C d"], code: Float[Array, "L T C"], form: str
) -> Float[Array, "L T d"]:
    """The paper's reconstruction x̂, from bare weights and in normalised units."""
    return ReluDictionary(form).decode(decoder, code)


def initial_weights(key: Array, layers: int, features: int, width: int, bias: bool) -> Weights:
    """One random unit column for each feature, in E and D at every layer, as the stream persists.

    The bias makes the code sparse from the first step.
    """
    columns = jax.random.normal(key, (features, width))
    columns /= jnp.linalg.norm(columns, axis=-1, keepdims=True)
    columns = jnp.tile(columns, (layers, 1, 1))
    # A unit input's product with a random unit column is close to N(0, 1 / d).
    quantile = statistics.NormalDist().inv_cdf(min(_ACTIVE_AT_START / features, 0.1))
    offset = quantile / math.sqrt(width) if bias else 0.0
    return Weights(columns, jnp.full((layers, features), offset, jnp.float32), columns)


@jax.jit
def rescale(weights: Weights) -> Weights:
    """The same reconstruction, with each feature's decoder columns at a mean L2 norm of 1."""
    norm = jnp.linalg.norm(weights.decoder, axis=-1).mean(axis=0)
    norm = jnp.where(norm > 0, norm, 1)
    return Weights(
        weights.encoder * norm[:, None], weights.bias * norm, weights.decoder / norm[:, None]
    )
