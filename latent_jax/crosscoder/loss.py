"""The loss of Eq. 6 and its gradient, on one device's share of the tokens and features.

    Σ_l ‖x^l − x̂^l‖² + α Σ_l Σ_c h^l_c Σ_{columns D that decode h^l_c} ‖D‖₁

The gradient is written out so that it adds into an existing buffer, and touches only the columns
of active features.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from latent_jax.crosscoder.code import DenseCode, SparseCode
from latent_jax.crosscoder.mesh import FEATURES, sum_over
from latent_jax.crosscoder.model import Weights


class Sums(NamedTuple):
    """Sums over tokens, in normalised units."""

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
    form: str,
) -> tuple[Weights | None, Sums]:
    """Adds the gradient of the loss, summed over the real tokens. With None, only measures."""
    onward = form == "target"
    decoded = sum_over(FEATURES, code.decode(weights.decoder, form))
    error = jnp.where(real[:, None], decoded - x, 0)
    mass = code.sum_tokens(code.values)
    cost = jnp.abs(weights.decoder).sum(axis=-1)
    column_mass = mass
    if onward:
        cost = lax.cumsum(cost, reverse=True)
        column_mass = lax.cumsum(mass)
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

    d_output = 2 * (error if onward else lax.cumsum(error, reverse=True))
    d_code = code.project(d_output, weights.decoder, onward) + alpha * code.spread(cost)
    d_code = jnp.where(active, d_code, 0)
    d_decoder = gradient.decoder + alpha * column_mass[..., None] * jnp.sign(weights.decoder)
    gradient = Weights(
        encoder=code.add_outer(gradient.encoder, d_code, x, onward=False),
        bias=gradient.bias + code.sum_tokens(d_code),
        decoder=code.add_outer(d_decoder, code.values, d_output, onward),
    )
    return gradient, sums
