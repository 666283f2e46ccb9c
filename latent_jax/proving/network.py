"""A tiny Llama on our decoder, in a form that can be trained and sampled inside one `jit`.

Axes: b documents, t and s tokens, and the decoder's n, g, k and v.
"""

import functools
import operator
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Bool, Float, Int

from latent_jax.models.architecture import Architecture
from latent_jax.models.attention import MASKED
from latent_jax.models.decoder import Block, Embedding, Head
from latent_jax.models.families import read_architecture
from latent_jax.models.parameters import Params, parameter_shapes
from latent_jax.proving.formats import BOS, EOS
from latent_jax.proving.pupils import Size

_CONTEXT = 64
_ROPE_THETA = 100.0
_EMBEDDING_DEVIATION = 1.0
_GAIN = 0.5
"""A matrix starts out by scaling its input by this much."""

Cache = list[tuple[Float[Array, "b s n k"], Float[Array, "b s n k"]]]
"""Each block's keys and values."""


def llama_config(size: Size, vocabulary: int) -> dict[str, Any]:
    """The `config.json` of a network."""
    return {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "vocab_size": vocabulary,
        "hidden_size": size.width,
        "intermediate_size": size.hidden,
        "num_hidden_layers": size.blocks,
        "num_attention_heads": size.heads,
        "num_key_value_heads": size.heads,
        "max_position_embeddings": _CONTEXT,
        "rms_norm_eps": 1e-6,
        "rope_theta": _ROPE_THETA,
        "tie_word_embeddings": False,
        "bos_token_id": BOS,
        "eos_token_id": EOS,
    }


@functools.cache
def _architecture(size: Size, vocabulary: int) -> Architecture:
    return read_architecture(llama_config(size, vocabulary))


class Network(flax.struct.PyTreeNode):
    """The parameters of a model. Those of the blocks are stacked, so that one block compiles."""

    size: Size = flax.struct.field(pytree_node=False)
    architecture: Architecture = flax.struct.field(pytree_node=False)
    embedding: Params
    blocks: Params
    head: Params

    @classmethod
    def random(cls, size: Size, vocabulary: int, rng: np.random.Generator) -> "Network":
        """An untrained network. NumPy draws it, as that needs no compilation."""
        architecture = _architecture(size, vocabulary)
        shapes = parameter_shapes(architecture)

        def draw(part: Params, *stack: int) -> Params:
            def weights(path: tuple[Any, ...], leaf: jax.ShapeDtypeStruct) -> np.ndarray:
                shape = (*stack, *leaf.shape)
                if leaf.ndim == 1:
                    return np.ones(shape, np.float32)
                deviation = _EMBEDDING_DEVIATION if "tokens" in path else _GAIN / shape[-1] ** 0.5
                return rng.normal(0, deviation, shape).astype(np.float32)

            return jax.device_put(traverse_util.path_aware_map(weights, part))

        blocks = draw(shapes.blocks[0], size.blocks)
        return cls(size, architecture, draw(shapes.embedding), blocks, draw(shapes.head))

    def logits(self, tokens: Int[Array, "b t"]) -> Float[Array, "b t v"]:
        """The logits of the next token, at each token."""
        count, length = tokens.shape
        positions = jnp.tile(jnp.arange(length), count)
        causal = jnp.tri(length, dtype=bool)

        def run_block(h: Float[Array, "bt d"], params: Params) -> tuple[Float[Array, "bt d"], None]:
            block = Block(self.architecture).bind({"params": params})
            q, k, v = (x.reshape(count, length, *x.shape[1:]) for x in block.project(h, positions))
            return block.update(h, _attend(q, k, v, causal).reshape(len(h), *q.shape[2:])), None

        h, _ = jax.lax.scan(run_block, self._embed(tokens.ravel(), positions), self.blocks)
        return self._read_out(h).reshape(count, length, -1)

    def log_probabilities(self, tokens: Int[Array, "b t"]) -> Float[Array, "b t-1"]:
        """Of each token but the first, given those before it."""
        log_p = jax.nn.log_softmax(self.logits(tokens[:, :-1]))
        return jnp.sum(log_p * jax.nn.one_hot(tokens[:, 1:], log_p.shape[-1]), axis=-1)

    def sample(self, prompts: Int[Array, "b p"], uniform: Float[Array, "b t"]) -> Int[Array, "b t"]:
        """The prompts, continued at temperature 1, even past EOS.

        Each token is chosen by one of the `uniform` random numbers, from 0 to 1.
        """
        architecture = self.architecture
        count, length = uniform.shape
        given = prompts.shape[1]

        def extend(position: Int[Array, ""], carry: tuple[Array, Cache]) -> tuple[Array, Cache]:
            tokens, cache = carry
            logits, cache = self._decode(tokens[:, position - 1], position - 1, cache)
            cumulative = jax.nn.softmax(logits).cumsum(axis=-1)[:, :-1]
            drawn = jnp.sum(cumulative < uniform[:, position, None], axis=-1)
            token = jnp.where(position < given, tokens[:, position], drawn)
            return tokens.at[:, position].set(token), cache

        empty = jnp.zeros((count, length, architecture.kv_heads, architecture.head_size))
        cache = [(empty, empty)] * architecture.blocks
        tokens = jnp.pad(prompts, ((0, 0), (0, length - given)))
        return jax.lax.fori_loop(1, length, extend, (tokens, cache))[0]

    def _decode(
        self, tokens: Int[Array, "b"], position: Int[Array, ""], cache: Cache
    ) -> tuple[Float[Array, "b v"], Cache]:
        """The logits after one more token of each document, and the cache with that token."""
        positions = jnp.full(len(tokens), position)
        h = self._embed(tokens, positions)
        extended = []
        for index, (keys, values) in enumerate(cache):
            params = jax.tree.map(operator.itemgetter(index), self.blocks)
            block = Block(self.architecture).bind({"params": params})
            q, k, v = block.project(h, positions)
            keys = keys.at[:, position].set(k)
            values = values.at[:, position].set(v)
            visible = jnp.arange(keys.shape[1])[None] <= position
            h = block.update(h, _attend(q[:, None], keys, values, visible)[:, 0])
            extended.append((keys, values))
        return self._read_out(h), extended

    def _embed(self, tokens: Int[Array, "t"], positions: Int[Array, "t"]) -> Float[Array, "t d"]:
        return Embedding(self.architecture).bind({"params": self.embedding})(tokens, positions)

    def _read_out(self, h: Float[Array, "t d"]) -> Float[Array, "t v"]:
        return Head(self.architecture).bind({"params": self.head})(h)


def before_end(tokens: Int[Array, "b t"]) -> Bool[Array, "b t-1"]:
    """For each token but the first, whether it belongs to the text. The first EOS does."""
    return jnp.cumsum(tokens[:, :-1] == EOS, axis=1) == 0


def _attend(
    q: Float[Array, "b t n g k"],
    k: Float[Array, "b s n k"],
    v: Float[Array, "b s n k"],
    visible: Bool[Array, "t s"],
) -> Float[Array, "b t n g k"]:
    scores = jnp.einsum("btngk,bsnk->bngts", q, k)
    weights = jax.nn.softmax(jnp.where(visible, scores, MASKED))
    return jnp.einsum("bngts,bsnk->btngk", weights, v)
