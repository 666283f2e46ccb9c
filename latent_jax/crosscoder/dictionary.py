"""The dictionary of the soundness paper: its code, its reconstruction and its loss, as formulas.

Everything here is dense and differentiable. Training takes the same gradient faster, in `loss.py`.
Inputs are normalised, with the axes L for layers, T for tokens, C for features and d for width.
"""

import dataclasses
import itertools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float


def exact_einsum(subscripts: str, left: Array, right: Array) -> Array:
    """A product of operands in the dtype of `right`, summed in float32 at least.

    Accelerators round float32 operands unless told not to. bfloat16 ones go to the tensor cores.
    """
    return jnp.einsum(
        subscripts,
        left.astype(right.dtype),
        right,
        precision="highest",
        preferred_element_type=jnp.promote_types(right.dtype, jnp.float32),
    )


def running_sum(layers: Float[Array, "L ..."], reverse: bool = False) -> Float[Array, "L ..."]:
    """`cumsum` over the layers, in float32 at least, written out so that XLA makes one pass."""
    step = -1 if reverse else 1
    wide = jnp.promote_types(layers.dtype, jnp.float32)
    terms = [layers[layer].astype(wide) for layer in range(len(layers))]
    sums = [total.astype(layers.dtype) for total in itertools.accumulate(terms[::step])]
    return jnp.stack(sums[::step])


class Weights(NamedTuple):
    """E, b and D. A feature's column is stored as a row, so that it can be fetched in one piece."""

    encoder: Float[Array, "L C d"]
    bias: Float[Array, "L C"]
    decoder: Float[Array, "L C d"]


@dataclasses.dataclass(frozen=True)
class ReluDictionary:
    """ReLU features under an L1 penalty (Appendix B). It holds no weights.

    Attributes:
        form: Whose columns rebuild a layer: its own (`target`), or those of the layer where the
            feature fired (`source`).

    >>> weights = Weights(jnp.eye(2)[None], jnp.zeros((1, 2)), jnp.eye(2)[None])
    >>> x = jnp.array([[[3.0, -2.0]]])
    >>> ReluDictionary().encode(weights, x).tolist()
    [[[3.0, 0.0]]]
    >>> float(ReluDictionary().loss(weights, x, alpha=0.5))  # (-2)² + 0.5 · 3
    5.5
    """

    form: str = "target"

    def activation(self, pre_activation: Float[ArrayLike, "..."]) -> Float[Array, "..."]:
        return jax.nn.relu(pre_activation)

    def encode(self, weights: Weights, x: Float[Array, "*L T d"]) -> Float[Array, "*L T C"]:
        """h^l = ReLU(x^l E^l + b^l), for all layers or for one."""
        product = exact_einsum("...td,...cd->...tc", x, weights.encoder)
        return self.activation(product + weights.bias[..., None, :])

    def decode(
        self, decoder: Float[Array, "L C d"], code: Float[Array, "L T C"]
    ) -> Float[Array, "L T d"]:
        """`target`: x̂^l = (Σ_{l' ≤ l} h^l') D^l. `source`: x̂^l = Σ_{l' ≤ l} h^l' D^l'."""
        if self.form == "target":
            return exact_einsum("ltc,lcd->ltd", running_sum(code), decoder)
        return exact_einsum("ltc,lcd->ltd", code, decoder).cumsum(axis=0)

    def cost(self, decoder: Float[Array, "L C d"]) -> Float[Array, "L C"]:
        """The penalty on a unit of h^l_c: Σ ‖D‖₁, over the columns that decode it."""
        norms = jnp.abs(decoder).sum(axis=-1)
        if self.form == "target":
            return jax.lax.cumsum(norms, reverse=True)
        return norms

    def loss(self, weights: Weights, x: Float[Array, "L T d"], alpha: float) -> Float[Array, ""]:
        """Eq. 6, averaged over tokens: Σ_l ‖x^l − x̂^l‖² + α Σ_l Σ_c h^l_c cost^l_c."""
        chex.assert_equal_shape([x, weights.encoder, weights.decoder], dims=(0, 2))
        code = self.encode(weights, x)
        error = jnp.square(x - self.decode(weights.decoder, code)).sum(axis=(0, 2))
        penalty = exact_einsum("ltc,lc->t", code, self.cost(weights.decoder))
        return (error + alpha * penalty).mean()
