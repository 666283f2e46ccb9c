"""A language model as the rest of the project sees it: a source of residual streams."""

import collections
import functools
import os
from collections.abc import Callable, Collection, Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from latent_jax import devices
from latent_jax.errors import InputError
from latent_jax.models import generation, likelihood
from latent_jax.models.attention import MASKED, Layout
from latent_jax.models.checkpoint import Checkpoint, open_checkpoint
from latent_jax.models.forward import Forward, KeysAndValues
from latent_jax.models.parameters import Params, count_parameters
from latent_jax.models.sampling import Sampler
from latent_jax.models.sharding import place
from latent_jax.models.weights.on_devices import Weights
from latent_jax.text.packing import Chunk, Tokens, pack, round_up
from latent_jax.text.tokenizer import Tokenizer

DTYPES = ("auto", "float32", "bfloat16", "float16")

TokenIds = Sequence[int] | Int[ArrayLike, "t"]
Edit = Callable[[int, Float[Array, "t d"]], Float[Array, "t d"]]
"""Takes a layer's number and its residuals, and returns those that the model goes on with."""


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
    check_dtype(dtype)
    checkpoint = open_checkpoint(os.fspath(name), revision)
    resolved = jnp.dtype(devices.resolve_dtype(dtype))
    return LanguageModel(checkpoint, resolved, stream_layers, model_shards)


def check_dtype(dtype: str) -> None:
    if dtype not in DTYPES:
        raise InputError(f"dtype must be one of {', '.join(DTYPES)}, not {dtype!r}")


class LanguageModel:
    """Layer 0 is the first block's input. Layer l is block l's output, before any final norm."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        dtype: np.dtype,
        stream_layers: bool | None = None,
        model_shards: int | None = None,
    ) -> None:
        self.checkpoint, self.dtype = checkpoint, dtype
        self.name, self.architecture = checkpoint.name, checkpoint.architecture
        self.num_parameters = count_parameters(self.architecture)
        placement = place(self.architecture, dtype, stream_layers, model_shards)
        self.mesh = placement.mesh
        self.weights = Weights(checkpoint.tensors, dtype, self.mesh, placement.streamed)
        self.forward = Forward(self.architecture, dtype, self.mesh)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return self.checkpoint.load_tokenizer()

    @property
    def fingerprint(self) -> str:
        """Equal for two models only if they compute the same."""
        return f"{self.checkpoint.revision}:{self.dtype.name}"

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
        a, sequences = self.architecture, [self.check_ids(ids) for ids in documents]
        (chunk,) = self.pack(sequences, sum(map(len, sequences)))

        def scores(params: Params, h: np.ndarray, block: int) -> np.ndarray:
            size, positions = len(h), jnp.arange(round_up(len(h)))
            layout = Layout(positions, size - positions, jnp.array(a.window(block)))
            padded = np.pad(h, ((0, len(positions) - size), (0, 0)))
            found = np.asarray(self.forward.scores(params, padded, layout))[:, :size, :, :size]
            return np.where(found == MASKED, -np.inf, found).swapaxes(1, 2).reshape(-1, size, size)

        inputs = self.stream(chunk, a.blocks - 1)
        for (block, h), params in zip(inputs, self.weights.blocks(0, a.blocks), strict=True):
            yield [scores(params, np.asarray(h)[slots], block) for slots in chunk.slots]

    def log_likelihoods(
        self, prompts: Sequence[TokenIds], continuations: Sequence[TokenIds]
    ) -> Float[np.ndarray, "prompts continuations"]:
        """log P(continuation | prompt) for every pair. What sequences share is computed once."""
        return likelihood.log_likelihoods(
            self, [self.check_ids(p) for p in prompts], [self.check_ids(c) for c in continuations]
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
            batch_size: Prompts that are continued at once.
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
            seed,  # type: ignore[arg-type]
            batch_size,
            until,
        )

    def pack(
        self, sequences: Sequence[Tokens], min_tokens: int = 0, share_prefixes: bool = False
    ) -> Iterator[Chunk]:
        """Chunks that suit this model and machine, the first with `min_tokens` or more."""
        for sequence in sequences:
            self.check_ids(sequence)
        # Streamed weights are read once a chunk, and an accelerator needs a long one to hide that.
        affordable = devices.device_memory() // (32 * 4 * self.architecture.width)
        wanted = 2**13 if devices.on_cpu() else 2**17 if self.weights.streamed else 2**15
        lanes, longest = self.forward.lanes, max(map(len, sequences), default=0)
        capacity = min(wanted, affordable) * self.mesh.shape["data"] // lanes
        capacity = max(capacity, -(-min_tokens // lanes) + longest)
        step = 1024 if devices.on_cpu() else 8192
        return pack(sequences, -(-capacity // step) * step, lanes, share_prefixes)

    def stream(
        self,
        chunk: Chunk,
        stop: int | None = None,
        edit: Edit | None = None,
        resume: tuple[int, Float[ArrayLike, "slots d"]] | None = None,
    ) -> Iterator[tuple[int, Float[Array, "slots d"]]]:
        """Yields `(layer, residuals)` of a chunk. Rows of padding are finite and mean nothing.

        Args:
            chunk: From `pack`.
            stop: The last layer that is needed. Later blocks are not even read.
            edit: Changes the stream on its way.
            resume: A pair that an earlier call yielded. The stream goes on after it.
        """
        return (
            (layer, h) for layer, h, _ in self.stream_with_cache(chunk, stop, edit, resume, False)
        )

    def last_layer(
        self, chunk: Chunk, resume: tuple[int, Float[ArrayLike, "slots d"]] | None = None
    ) -> Float[Array, "slots d"]:
        """The end of `stream`."""
        return collections.deque(self.stream(chunk, resume=resume), 1)[0][1]

    def stream_with_cache(
        self,
        chunk: Chunk,
        stop: int | None = None,
        edit: Edit | None = None,
        resume: tuple[int, Float[ArrayLike, "slots d"]] | None = None,
        cached: bool = True,
    ) -> Iterator[tuple[int, Float[Array, "slots d"], KeysAndValues | None]]:
        """As `stream`, with the keys and values of the block that made each layer."""
        forward = self.forward
        if chunk.lanes != forward.lanes:
            raise InputError("this chunk was packed for other devices: use this model's `pack`")
        tokens, positions, reach = map(forward.shard, (chunk.tokens, chunk.positions, chunk.reach))

        def finish(layer: int, h: Array) -> Array:
            h = forward.shard(edit(layer, h)) if edit else h
            if not forward.all_finite(h):
                raise InputError(f"{self.name} gives non-finite activations at layer {layer}")
            return h

        if resume:
            start, h = resume[0], forward.shard(np.asarray(resume[1]))
        else:
            start, h = 0, finish(0, forward.embed(self.weights.embedding, tokens, positions))
            yield 0, h, None
        stop = self.architecture.blocks if stop is None else stop
        for block, params in enumerate(self.weights.blocks(start, stop), start):
            window = np.int32(self.architecture.window(block))
            h, cache = forward.block(params, h, Layout(positions, reach, window), cached)  # type: ignore[arg-type]
            h = finish(block + 1, h)
            yield block + 1, h, cache

    def first_or_special(self, chunk: Chunk) -> Bool[np.ndarray, "slots"]:
        """The tokens that are sinks whatever their norm."""
        return (chunk.positions == 0) | np.isin(chunk.tokens, self.tokenizer.special_ids)

    def check_ids(self, token_ids: TokenIds) -> Tokens:
        """The ids as an array, if the model can read them."""
        a, ids = self.architecture, np.asarray(token_ids)
        if ids.ndim != 1 or not ids.size or ids.dtype.kind not in "iu":
            raise InputError("token ids must be a non-empty, one-dimensional sequence of integers")
        if ids.min() < 0 or ids.max() >= a.vocabulary:
            raise InputError(f"token ids of {self.name} must be from 0 to {a.vocabulary - 1}")
        if len(ids) > a.context:
            raise InputError(
                f"{len(ids)} tokens are more than the {a.context} that {self.name} reads"
            )
        return ids

    def _document(self, token_ids: TokenIds, edit: Edit | None) -> Iterator[Float[Array, "t d"]]:
        """Each layer of one document. An edit sees no padding."""
        ids = self.check_ids(token_ids)
        (chunk,) = self.pack([ids])
        padded = edit and (lambda layer, h: h.at[: len(ids)].set(edit(layer, h[: len(ids)])))
        return (h[: len(ids)] for _, h in self.stream(chunk, edit=padded))
