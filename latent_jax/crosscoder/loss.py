"""The fast way to differentiate `ReluDictionary.loss`, on one device's tokens and features.

The chain rule is written out, so that the gradient adds into an existing buffer and touches only
the columns of active features. The tests hold it to `jax.grad` of that loss.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from latent_jax.crosscoder.code import DenseCode, SparseCode
from latent_jax.crosscoder.dictionary import ReluDictionary, Weights, running_sum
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

    @classmethod
    def zeros(cls, layers: int, features: int) -> "Sums":
        by_layer = jnp.zeros(layers, jnp.float32)
        fired = jnp.zeros((layers, features), jnp.int32)
        return cls(jnp.int32(0), by_layer, by_layer, jnp.float32(0), fired)


class Gradient(NamedTuple):
    """A gradient in the making, which still lacks the penalty's pull on the decoder.

    Attributes:
        mass: Σ h over all the activations that each of the decoder's columns has decoded.
    """

    weights: Weights
    mass: Float[Array, "L C"]


def add_pull(
    gradient: Weights,
    mass: Float[Array, "L C"],
    decoder: Float[Array, "L C d"],
    alpha: Float[Array, ""],
) -> Weights:
    """Completes the parts of a `Gradient`. This touches every column, so it is done only once."""
    pull = alpha * mass[..., None] * jnp.sign(decoder)
    return gradient._replace(decoder=gradient.decoder + pull)


def add_gradient(
    gradient: Gradient | None,
    decoder: Float[Array, "L C d"],
    cost: Float[Array, "L C"],
    code: DenseCode | SparseCode,
    x: Float[Array, "L T d"],
    tokens: Int[Array, ""],
    alpha: Float[Array, ""],
    dictionary: ReluDictionary,
) -> tuple[Gradient | None, Sums]:
    """Adds the gradient of the loss, summed over tokens. With None, only measures.

    Args:
        decoder: In the dtype to which the operands of products are rounded.
        cost: `dictionary.cost` of the decoder.
        x: With zeros for padding, which has no code either.
        tokens: How many of its rows are not padding.
    """
    error = sum_over(FEATURES, code.decode(dictionary, decoder)) - x
    unit_cost = code.spread(cost)
    sums = Sums(
        tokens=tokens,
        error=jnp.square(error).sum(axis=(1, 2)),
        energy=jnp.square(x).sum(axis=(1, 2)),
        penalty=(code.values * unit_cost).sum(),
        fired=code.fired(),
    )
    if gradient is None:
        return None, sums

    # Each `d_` is a derivative of the loss. An output is what one layer's columns add to x̂.
    onward = dictionary.form == "target"
    # If so, layer l's columns decode the code so far, into layer l alone. If not, they decode that
    # layer's code alone, into every layer from l on.
    reached = error if onward else running_sum(error, reverse=True)
    d_output = (2 * reached).astype(decoder.dtype)
    d_code = code.project(d_output, decoder, onward) + alpha * unit_cost
    d_pre_activation = jnp.where(code.values > 0, d_code, 0)
    so_far = gradient.weights
    inputs = x.astype(decoder.dtype)
    d_encoder, d_bias = code.add_outer(so_far.encoder, d_pre_activation, inputs, onward=False)
    d_decoder, mass = code.add_outer(so_far.decoder, code.values, d_output, onward)
    d_weights = Weights(d_encoder, so_far.bias + d_bias, d_decoder)
    return Gradient(d_weights, gradient.mass + mass), sums
