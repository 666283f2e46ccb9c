"""Two ways to xᵀx: in the precision of x, or from bfloat16 parts on tensor cores."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

type Gram = Callable[[Float[Array, "t d"]], Float[Array, "d d"]]

_STRIPS = 4
_SLABS = 16


def gram(x: Float[Array, "t d"]) -> Float[Array, "d d"]:
    return jnp.einsum("ti,tj->ij", x, x, precision="highest")


def gram_by_strips(x: Float[Array, "t d"]) -> Float[Array, "d d"]:
    """It is symmetric, so of its blocks only those on and above the diagonal are computed."""
    strips = jnp.array_split(x, _STRIPS, axis=1)
    product = functools.partial(jnp.einsum, "ti,tj->ij", precision="highest")
    blocks = {(i, j): product(strips[i], strips[j]) for j in range(_STRIPS) for i in range(j + 1)}
    return jnp.block(
        [
            [blocks[i, j] if i <= j else blocks[j, i].T for j in range(_STRIPS)]
            for i in range(_STRIPS)
        ]
    )


def gram_by_parts(x: Float[Array, "t d"]) -> Float[Array, "d d"]:
    """With x = a + b in bfloat16, xᵀx = aᵀa + aᵀb + (aᵀb)ᵀ + bᵀb, which takes two products.

    b is rounding error, so bᵀb is nearly diagonal. That diagonal is kept: for a huge coordinate it
    is as large as the small eigenvalues.
    """
    high = jax.lax.reduce_precision(x, exponent_bits=8, mantissa_bits=7)
    low = x - high
    product = functools.partial(jnp.einsum, preferred_element_type=jnp.float32)
    # Tensor cores round their sums towards zero, which adds up over a long one.
    slabs = high.astype(jnp.bfloat16).reshape(math.gcd(len(x), _SLABS), -1, x.shape[1])
    square = product("sti,stj->sij", slabs, slabs).sum(0)
    cross = product("ti,tj->ij", high.astype(jnp.bfloat16), low.astype(jnp.bfloat16))
    return square + (cross + cross.T + jnp.diag(jnp.square(low).sum(0)))
