"""Linear maps, norms and rotary positions.

The operands of a weight product are in the model's dtype, and on an accelerator so is the MLP's
hidden layer. Sums, norms, attention scores and the residual stream stay in float32.
"""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from latent_jax.models.architecture import Architecture
from latent_kernels import tuning

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "silu": nn.silu,
    "gelu": functools.partial(nn.gelu, approximate=False),
    "gelu_tanh": functools.partial(nn.gelu, approximate=True),
}


def precision_for(dtype: jax.typing.DTypeLike) -> jax.lax.Precision:
    """Accelerators round float32 operands unless told not to."""
    return jax.lax.Precision.HIGHEST if dtype == jnp.float32 else jax.lax.Precision.DEFAULT


def linear(
    x: Float[Array, "... i"], weight: Float[Array, "o i"], narrow: bool = False
) -> Float[Array, "... o"]:
    """x Wᵀ in float32, with W as checkpoints store it.

    With `narrow`, the result passes through memory in the dtype of W, which halves that traffic.
    """
    product = functools.partial(
        jnp.einsum,
        precision=precision_for(weight.dtype),
        preferred_element_type=weight.dtype if narrow else jnp.float32,
    )
    x = x.astype(weight.dtype)
    if x.ndim == 2 and 1 < len(x) <= tuning.MODEL_PASS().few_rows:
        barrier = jax.lax.optimization_barrier
        y = barrier(product("oi,it->ot", weight, barrier(x.T))).T
    else:
        y = product("...i,oi->...o", x, weight)
    return y.astype(jnp.float32)


def soft_cap(x: Float[Array, "..."], cap: float | None) -> Float[Array, "..."]:
    """Squeezes x smoothly into (-cap, cap)."""
    return x if cap is None else cap * jnp.tanh(x / cap)


def rotate(
    x: Float[Array, "t n k"], positions: Int[Array, "t"], frequencies: tuple[float, ...]
) -> Float[Array, "t n k"]:
    """Rotary position embedding, pairing coordinate i with coordinate i + k/2."""
    angles = positions[:, None, None] * jnp.array(frequencies, jnp.float32)
    # Without the barrier, the compiler works these out again for every head.
    cos, sin = jax.lax.optimization_barrier((jnp.cos(angles), jnp.sin(angles)))
    first, second = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


class Linear(nn.Module):
    """With `split_over`, each device along that mesh axis holds some of the inputs."""

    features: int
    use_bias: bool = False
    split_over: tuple[str, ...] = ()
    narrow: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "... i"]) -> Float[Array, "... o"]:
        weight = self.param("weight", nn.initializers.normal(), (self.features, x.shape[-1]))
        y = jax.lax.psum(linear(x, weight, self.narrow), self.split_over)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,))
        return y


class Norm(nn.Module):
    """RMS or layer normalisation of the last axis, as the architecture says."""

    architecture: Architecture

    @nn.compact
    def __call__(self, x: Float[Array, "... d"]) -> Float[Array, "... d"]:
        architecture = self.architecture
        shape = x.shape[-1:]
        if architecture.layer_norm:
            x -= x.mean(-1, keepdims=True)
        x *= jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + architecture.norm_epsilon)
        x *= architecture.norm_offset + self.param("weight", nn.initializers.ones, shape)
        if architecture.layer_norm:
            x += self.param("bias", nn.initializers.zeros, shape)
        return x
