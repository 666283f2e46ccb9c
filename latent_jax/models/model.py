"""A language model as the rest of the project sees it: a source of residual streams."""

import functools
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import get_args

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float

from latent_jax import devices
from latent_jax.errors import InputError
from latent_jax.models import generation, likelihood
from latent_jax.models.attention import MASKED, Layout
from latent_jax.models.checkpoint import open_checkpoint
from latent_jax.models.packed_model import Edit, PackedModel, TokenIds
from latent_jax.models.parameters import Params
from latent_jax.models.sampling import Sampler
from latent_jax.models.settings import Dtype
from latent_jax.text.packing import Chunk, round_up
from latent_jax.text.tokenizer import Tokenizer


def load_model(
    name: str | os.PathLike[str],
    dtype: str = "auto",
    *,
    revision: str | None = None,
    stream_layers: bool | None = None,
    model_shards: int | None = None,
) -> "LanguageModel":
    """Opens and checks a model. Its weights reach the devices when they are first needed.

    Args:
        name: A Hub id, a folder or a GGUF file.
        dtype: Of the weights and the operands of their products. "auto" is bfloat16 where the
            device has it, and float32 elsewhere.
        revision: A branch, tag or commit on the Hub.
        stream_layers: Whether to hold one block at a time. By default, only if they don't all fit.
        model_shards: How many devices share each weight matrix; the rest share the data. By
            default, as few as hold the model.
    """
    if dtype not in get_args(Dtype):
        raise InputError(f"dtype must be one of {', '.join(get_args(Dtype))}, not {dtype!r}")
    checkpoint = open_checkpoint(os.fspath(name), revision)
    resolved = jnp.dtype(devices.resolve_dtype(dtype))
    return LanguageModel(checkpoint, resolved, stream_layers, model_shards)


class LanguageModel(PackedModel):
    """A model with its tokenizer, which reads documents, scores texts and writes them.

    Layer 0 is the first block's input. Layer l is block l's output, before any final norm.
    """

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return self.checkpoint.load_tokenizer()

    def residuals(self, token_ids: TokenIds, edit: Edit | None = None) -> Float[Array, "l t d"]:
        """The stream of one document at layers 0 to L."""
        return jnp.stack(list(self._document(token_ids, edit)))

    def logits(self, token_ids: TokenIds, edit: Edit | None = None) -> Float[Array, "t v"]:
        """The logits of the next token, at each token of one document."""
        *_, h = self._document(token_ids, edit)
        return self.head(h)

    @property
    def head(self) -> Callable[[Float[Array, "... d"]], Float[Array, "... v"]]:
        """Residuals to logits, final norm included, in a form that `jit` takes as an argument."""
        return Partial(self.forward.logits, self.weights.head)

    def attention_scores(
        self, documents: Sequence[TokenIds]
    ) -> Iterator[list[Float[np.ndarray, "heads t t"]]]:
        """For each block, the input of each document's softmax: scaled, capped, -inf if masked."""
        sequences = [self.check_ids(ids) for ids in documents]
        (chunk,) = self.pack(sequences, min_tokens=sum(map(len, sequences)))
        blocks = self.architecture.blocks
        inputs = self.stream(chunk, stop=blocks - 1)
        for (block, h), params in zip(inputs, self.weights.blocks(0, blocks), strict=True):
            yield [self._scores(block, params, np.asarray(h)[slots]) for slots in chunk.slots]

    def log_likelihoods(
        self, prompts: Sequence[TokenIds], continuations: Sequence[TokenIds]
    ) -> Float[np.ndarray, "prompts continuations"]:
        """log P(continuation | prompt) for every pair. What sequences share is computed once."""
        return likelihood.log_likelihoods(
            self,
            [self.check_ids(prompt) for prompt in prompts],
            [self.check_ids(continuation) for continuation in continuations],
        )

    def generate(
        self,
        prompts: Sequence[TokenIds],
        max_new_tokens: int,
        *,
        temperature: float = 0.0,
        top_p: float = 1.0,
        stop_ids: Collection[int] | None = None,
        seed: int | Sequence[int] = 0,
        batch_size: int = 32,
        until: Callable[[list[int]], bool] = lambda _: False,
    ) -> list[list[int]]:
        """The tokens that follow each prompt, without the stop token.

        Args:
            prompts: Token ids, from `tokenizer.encode` or `tokenizer.encode_chat`.
            max_new_tokens: A text also ends where the model's context does.
            temperature: 0 is greedy.
            top_p: Sampling keeps to the fewest top tokens that have this much probability.
            stop_ids: By default, those of the checkpoint.
            seed: One for all, or one for each prompt. A text does not depend on its batch.
            batch_size: Prompts that are continued at once. A finished one makes way for the next.
            until: Is shown each text as it grows, and says whether it is over.
        """
        if isinstance(seed, int):
            seed = np.random.SeedSequence(seed).generate_state(len(prompts)).tolist()
        return generation.generate(
            self,
            [self.check_ids(prompt) for prompt in prompts],
            max_new_tokens,
            Sampler(temperature, top_p),
            self.checkpoint.stop_ids if stop_ids is None else stop_ids,
            seed,
            batch_size,
            until,
        )

    def first_or_special(self, chunk: Chunk) -> Bool[np.ndarray, "slots"]:
        """The tokens that are sinks whatever their norm."""
        return (chunk.positions == 0) | np.isin(chunk.tokens, self.tokenizer.special_ids)

    def _document(self, token_ids: TokenIds, edit: Edit | None) -> Iterator[Float[Array, "t d"]]:
        """Each layer of one document. An edit sees no padding."""
        ids = self.check_ids(token_ids)
        (chunk,) = self.pack([ids])
        length = len(ids)
        padded_edit = _before_padding(edit, length) if edit else None
        return (h[:length] for _, h in self.stream(chunk, edit=padded_edit))

    def _scores(
        self, block: int, params: Params, h: Float[np.ndarray, "t d"]
    ) -> Float[np.ndarray, "heads t t"]:
        """A block's attention scores for one document, padded on the way so that few compile."""
        length = len(h)
        positions = jnp.arange(round_up(length))
        layout = Layout(positions, length - positions, jnp.array(self.architecture.window(block)))
        padded = np.pad(h, ((0, len(positions) - length), (0, 0)))
        scores = np.asarray(self.forward.scores(params, padded, layout))[:, :length, :, :length]
        scores = np.where(scores == MASKED, -np.inf, scores)
        return scores.swapaxes(1, 2).reshape(-1, length, length)


def _before_padding(edit: Edit, length: int) -> Edit:
    """The edit, applied to only the first `length` slots of a chunk."""
    return lambda layer, h: h.at[:length].set(edit(layer, h[:length]))
