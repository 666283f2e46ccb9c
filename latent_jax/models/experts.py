"""A mixture of experts in which each token costs only the experts that it is routed to."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from latent_jax.models.architecture import Architecture
from latent_jax.models.layers import ACTIVATIONS, Linear, linear


class Experts(nn.Module):
    """Sorts the (token, expert) pairs by expert, and runs each expert on its own tokens.

    `jax.lax.ragged_dot` would say this in a line, but on a CPU it multiplies every token by
    every expert.
    """

    architecture: Architecture
    split_over: tuple[str, ...] = ()

    @nn.compact
    def __call__(self, x: Float[Array, "t d"]) -> Float[Array, "t d"]:
        architecture = self.architecture
        experts = architecture.experts
        activation = ACTIVATIONS[architecture.activation]
        init = nn.initializers.normal()
        gate = self.param("gate", init, (experts, architecture.hidden, architecture.width))
        up = self.param("up", init, (experts, architecture.hidden, architecture.width))
        down = self.param("down", init, (experts, architecture.width, architecture.hidden))

        probabilities = nn.softmax(Linear(experts, name="router")(x))
        weights, chosen = jax.lax.top_k(probabilities, architecture.experts_per_token)
        if architecture.renormalise_experts:
            weights /= weights.sum(-1, keepdims=True)

        # Each expert's run of the sorted pairs is cut into groups of one static size.
        size = max(8, chosen.size // (2 * experts))
        order = jnp.argsort(chosen.ravel())
        pair_counts = jnp.bincount(chosen.ravel(), length=experts)
        pair_ends = jnp.cumsum(pair_counts)
        group_counts = -(-pair_counts // size)  # Rounded up.
        group_ends = jnp.cumsum(group_counts)

        def add_group(group: Int[Array, ""], y: Float[Array, "t d"]) -> Float[Array, "t d"]:
            expert = jnp.sum(group_ends <= group)
            # Groups are counted back from the end of the run, so the first may start before it.
            ranks = pair_ends[expert] - (group_ends[expert] - group) * size + jnp.arange(size)
            pairs = order[ranks]
            tokens = pairs // architecture.experts_per_token
            gated = activation(linear(x[tokens], gate[expert]))
            output = linear(gated * linear(x[tokens], up[expert]), down[expert])
            in_run = ranks >= pair_ends[expert] - pair_counts[expert]
            weighted = weights.ravel()[pairs, None] * output
            return y.at[tokens].add(jnp.where(in_run[:, None], weighted, 0))

        y = jax.lax.fori_loop(0, group_ends[-1], add_group, jnp.zeros_like(x))
        return jax.lax.psum(y, self.split_over)
