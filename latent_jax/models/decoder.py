"""The one decoder, in three parts whose weights load separately: embedding, block and head.

Axes: t tokens, d the stream, n key-value heads, g query heads for each of those, k a head's size,
v the vocabulary.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from latent_jax.models.architecture import Architecture
from latent_jax.models.experts import Experts
from latent_jax.models.layers import ACTIVATIONS, Linear, Norm, rotate, soft_cap
from latent_kernels import tuning


class Embedding(nn.Module):
    """Token ids to layer 0 of the stream."""

    architecture: Architecture
    dtype: jax.typing.DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, tokens: Int[Array, "t"], positions: Int[Array, "t"]) -> Float[Array, "t d"]:
        architecture = self.architecture
        init = nn.initializers.normal()
        table = self.param("tokens", init, (architecture.vocabulary, architecture.width))
        h = table[tokens].astype(jnp.float32)
        # Gemma was trained with its scale rounded to the dtype.
        h *= jnp.asarray(architecture.embedding_scale, self.dtype)
        if not architecture.rope_frequencies:
            table = self.param("positions", init, (architecture.context, architecture.width))
            h += table[positions]
        return h


class Mlp(nn.Module):
    """down(activation(gate(x)) * up(x)), or down(activation(up(x))) if it has no gate."""

    architecture: Architecture
    split_over: tuple[str, ...] = ()

    @nn.compact
    def __call__(self, x: Float[Array, "t d"]) -> Float[Array, "t d"]:
        architecture = self.architecture
        activation = ACTIVATIONS[architecture.activation]
        narrow = tuning.MODEL_PASS().narrow_hidden
        up = Linear(architecture.hidden, architecture.mlp_bias, narrow=narrow, name="up")(x)
        if architecture.gated:
            gate = Linear(architecture.hidden, architecture.mlp_bias, narrow=narrow, name="gate")(x)
            hidden = activation(gate) * up
        else:
            hidden = activation(up)
        return Linear(architecture.width, architecture.mlp_bias, self.split_over, name="down")(
            hidden
        )


class Block(nn.Module):
    """One residual block, as the token-wise steps before and after attention.

    Attention itself has no weights, and its caller knows where the keys are: in a packed chunk
    or in a generation cache. With `split_over`, this is one device's share along that mesh axis.
    """

    architecture: Architecture
    split_over: tuple[str, ...] = ()

    def setup(self) -> None:
        architecture = self.architecture
        self.attention_norm = Norm(architecture)
        self.query = Linear(architecture.heads * architecture.head_size, architecture.qkv_bias)
        self.key = Linear(architecture.kv_heads * architecture.head_size, architecture.qkv_bias)
        self.value = Linear(architecture.kv_heads * architecture.head_size, architecture.qkv_bias)
        self.output = Linear(architecture.width, architecture.output_bias, self.split_over)
        self.mlp_norm = Norm(architecture)
        mlp_class = Experts if architecture.experts else Mlp
        self.mlp = mlp_class(architecture, self.split_over)
        if architecture.qk_norms:
            self.query_norm = Norm(architecture)
            self.key_norm = Norm(architecture)
        if architecture.output_norms:
            self.attention_output_norm = Norm(architecture)
            self.mlp_output_norm = Norm(architecture)

    def project(
        self, h: Float[Array, "t d"], positions: Int[Array, "t"]
    ) -> tuple[Float[Array, "t n g k"], Float[Array, "t n k"], Float[Array, "t n k"]]:
        """Scaled queries, keys and values."""
        architecture = self.architecture
        x = self.attention_norm(h)
        by_head = (len(h), -1, architecture.head_size)
        q = self.query(x).reshape(by_head)
        k = self.key(x).reshape(by_head)
        v = self.value(x).reshape(by_head)
        if architecture.qk_norms:
            q = self.query_norm(q)
            k = self.key_norm(k)
        if architecture.rope_frequencies:
            q = rotate(q, positions, architecture.rope_frequencies)
            k = rotate(k, positions, architecture.rope_frequencies)
        q = q.reshape(len(h), architecture.kv_heads, -1, architecture.head_size)
        return architecture.query_scale * q, k, v

    def update(
        self, h: Float[Array, "t d"], attended: Float[Array, "t n g k"]
    ) -> Float[Array, "t d"]:
        """Adds the outputs of attention and of the MLP to the stream."""
        from_attention = self.output(attended.reshape(len(h), -1))
        if self.architecture.output_norms:
            from_attention = self.attention_output_norm(from_attention)
        h += from_attention

        from_mlp = self.mlp(self.mlp_norm(h))
        if self.architecture.output_norms:
            from_mlp = self.mlp_output_norm(from_mlp)
        return h + from_mlp

    def __call__(self, h: Float[Array, "t d"], positions: Int[Array, "t"]) -> Float[Array, "t d"]:
        """The block with every token attending to itself alone. It touches every weight."""
        q, _, v = self.project(h, positions)
        return self.update(h, jnp.broadcast_to(v[:, :, None], q.shape))


class Head(nn.Module):
    """The last layer of the stream to logits, final norm included."""

    architecture: Architecture

    @nn.compact
    def __call__(self, h: Float[Array, "... d"]) -> Float[Array, "... v"]:
        normed = Norm(self.architecture, name="norm")(h)
        logits = Linear(self.architecture.vocabulary, name="logits")(normed)
        return soft_cap(logits, self.architecture.logit_cap)
