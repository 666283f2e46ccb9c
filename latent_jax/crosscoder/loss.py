"""The fast way to differentiate `ReluDictionary.loss`, on one device's tokens and features.

The chain rule is written out, so that the gradient adds into an existing buffer and touches only
the columns of active features. The tests hold it to `jax.grad` of that loss.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from latent_jax.crosscoder.code import DenseCode, SparseCode
from latent_jax.crosscoder.dictionary import ReluDictionary, Weights
from latent_jax.crosscoder.mesh import FEATURES, sum_over


class Sums(NamedTuple):
    """Sums over tokens, in normalised units.

    Attributes:
        error: Σ ‖x^l − x̂^l‖².
        energy: Σ ‖x^l‖².
        penalty: The term of the loss that α multiplies.
        fired: The tokens on which each feature is active.
    """

    tokens: Int[Array, ""]
    error: Float[Array, " L"]
    energy: Float[Array, " L"]
    penalty: Float[Array, ""]
    fired: Int[Array, "L C"]


def add_gradient(
    gradient: Weights | None,
    weights: Weights,
    code: DenseCode | SparseCode,
    x: Float[Array, "L T d"],
    real: Bool[Array, " T"],
    alpha: Float[Array, ""],
    dictionary: ReluDictionary,
) -> tuple[Weights | None, Sums]:
    """Adds the gradient of the loss, summed over the real tokens. With None, only measures."""
    decoded = sum_over(FEATURES, code.decode(dictionary, weights.decoder))
    error = jnp.where(real[:, None], decoded - x, 0)
    mass = code.sum_tokens(code.values)
    cost = dictionary.cost(weights.decoder)
    active = code.values > 0
    sums = Sums(
        tokens=real.sum(),
        error=jnp.square(error).sum(axis=(1, 2)),
        energy=jnp.square(jnp.where(real[:, None], x, 0)).sum(axis=(1, 2)),
        penalty=(mass * cost).sum(),
        fired=code.sum_tokens(active.astype(jnp.int32)),
    )
    if gradient is None:
        return None, sums

    # Each `d_` is a derivative of the loss. An output is what one layer's columns add to x̂.
    onward = dictionary.form == "target"
    if onward:  # Layer l's columns decode the code so far, into layer l alone.
        column_mass = lax.cumsum(mass)
        d_output = 2 * error
    else:  # They decode that layer's code alone, into every layer from l on.
        column_mass = mass
        d_output = 2 * lax.cumsum(error, reverse=True)
    d_code = code.project(d_output, weights.decoder, onward) + alpha * code.spread(cost)
    d_pre_activation = jnp.where(active, d_code, 0)
    decoder_penalty = alpha * column_mass[..., None] * jnp.sign(weights.decoder)
    gradient = Weights(
        encoder=code.add_outer(gradient.encoder, d_pre_activation, x, onward=False),
        bias=gradient.bias + code.sum_tokens(d_pre_activation),
        decoder=code.add_outer(gradient.decoder + decoder_penalty, code.values, d_output, onward),
    )
    return gradient, sums
