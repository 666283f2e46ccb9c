"""A checkpoint on the devices, which takes packed chunks through its blocks.

Generation and likelihoods are built on this. `LanguageModel` puts all three behind one object.
"""

import collections
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from latent_jax import devices
from latent_jax.errors import InputError
from latent_jax.models.attention import Layout
from latent_jax.models.checkpoint import Checkpoint
from latent_jax.models.finite import FiniteCheck
from latent_jax.models.forward import Forward, KeysAndValues
from latent_jax.models.parameters import count_parameters
from latent_jax.models.sharding import place
from latent_jax.models.weights.on_devices import Weights
from latent_jax.text.packing import Chunk, Tokens, pack, round_up_to_multiple
from latent_kernels import tuning

TokenIds = Sequence[int] | Int[ArrayLike, "t"]
Edit = Callable[[int, Float[Array, "t d"]], Float[Array, "t d"]]
"""Takes a layer's number and its residuals, and returns those that the model goes on with."""

# A chunk leaves room on each device for this many float32 copies of its stream.
_STREAM_COPIES = 32


class PackedModel:
    """Layer 0 is the first block's input. Layer l is block l's output, before any final norm."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        dtype: np.dtype,
        stream_layers: bool | None = None,
        model_shards: int | None = None,
    ) -> None:
        self.checkpoint = checkpoint
        self.dtype = dtype
        self.name = checkpoint.name
        self.architecture = checkpoint.architecture
        self.num_parameters = count_parameters(self.architecture)
        placement = place(self.architecture, dtype, stream_layers, model_shards)
        self.mesh = placement.mesh
        self.device_bytes = placement.device_bytes
        self.weights = Weights(checkpoint.tensors, dtype, self.mesh, placement.streamed)
        self.forward = Forward(self.architecture, dtype, self.mesh)

    def pack(
        self, sequences: Sequence[Tokens], min_tokens: int = 0, share_prefixes: bool = False
    ) -> Iterator[Chunk]:
        """Chunks that suit this model and machine, the first with `min_tokens` or more."""
        for sequence in sequences:
            self.check_ids(sequence)
        lanes = self.forward.lanes
        longest = max(map(len, sequences), default=0)
        each = tokens_per_device(self.architecture.width, self.weights.streamed)
        preferred = each * self.mesh.shape["data"] // lanes
        needed = math.ceil(min_tokens / lanes) + longest
        capacity = round_up_to_multiple(max(preferred, needed), self.forward.tuned.lane_multiple)
        return pack(sequences, capacity, lanes, share_prefixes)

    def stream(
        self,
        chunk: Chunk,
        stop: int | None = None,
        edit: Edit | None = None,
        resume: tuple[int, Float[ArrayLike, "slots d"]] | None = None,
        check: FiniteCheck | None = None,
    ) -> Iterator[tuple[int, Float[Array, "slots d"]]]:
        """Yields `(layer, residuals)` of a chunk. Rows of padding are finite and mean nothing.

        The devices are waited for once, before the last layer is yielded. That is when non-finite
        activations at any layer raise an error.

        Args:
            chunk: From `pack`.
            stop: The last layer that is needed. Later blocks are not even read.
            edit: Changes the stream on its way.
            resume: A pair that an earlier call yielded. The stream goes on after it.
            check: With one, there is no such wait, and the caller must `confirm` it.
        """
        layers = self.stream_with_cache(chunk, stop, edit, resume, cached=False, check=check)
        return ((layer, h) for layer, h, _ in layers)

    def last_layer(
        self, chunk: Chunk, resume: tuple[int, Float[ArrayLike, "slots d"]] | None = None
    ) -> Float[Array, "slots d"]:
        """The end of `stream`. No earlier layer is kept."""
        _, h = collections.deque(self.stream(chunk, resume=resume), maxlen=1)[0]
        return h

    def stream_with_cache(
        self,
        chunk: Chunk,
        stop: int | None = None,
        edit: Edit | None = None,
        resume: tuple[int, Float[ArrayLike, "slots d"]] | None = None,
        cached: bool = True,
        check: FiniteCheck | None = None,
    ) -> Iterator[tuple[int, Float[Array, "slots d"], KeysAndValues | None]]:
        """As `stream`, with the keys and values of the block that made each layer."""
        forward = self.forward
        if chunk.lanes != forward.lanes:
            raise InputError("this chunk was packed for other devices: use this model's `pack`")
        tokens = forward.shard(chunk.tokens)
        positions = forward.shard(chunk.positions)
        reach = forward.shard(chunk.reach)
        last = self.architecture.blocks if stop is None else stop
        finite = check or FiniteCheck(self.name)

        def edit_and_check(layer: int, h: Float[Array, "slots d"]) -> Float[Array, "slots d"]:
            if edit:
                h = forward.shard(edit(layer, h))
            finite.note(layer, h)
            if layer == last and not check:
                finite.confirm()
            return h

        if resume:
            start, resumed = resume
            h = forward.shard(np.asarray(resumed))
        else:
            start = 0
            h = edit_and_check(0, forward.embed(self.weights.embedding, tokens, positions))
            yield 0, h, None
        for block, params in enumerate(self.weights.blocks(start, last), start):
            layout = Layout(positions, reach, forward.constant(self.architecture.window(block)))
            h, cache = forward.block(params, h, layout, cached)
            if self.weights.streamed:  # Or blocks would pile up on devices that lag behind.
                h.block_until_ready()
            h = edit_and_check(block + 1, h)
            yield block + 1, h, cache

    def check_ids(self, token_ids: TokenIds) -> Tokens:
        """The ids as an array, if the model can read them."""
        ids = np.asarray(token_ids)
        vocabulary = self.architecture.vocabulary
        context = self.architecture.context
        if ids.ndim != 1 or not ids.size or ids.dtype.kind not in "iu":
            raise InputError("token ids must be a non-empty, one-dimensional sequence of integers")
        if ids.min() < 0 or ids.max() >= vocabulary:
            raise InputError(f"token ids of {self.name} must be from 0 to {vocabulary - 1}")
        if len(ids) > context:
            raise InputError(
                f"{len(ids)} tokens are more than the {context} that {self.name} reads"
            )
        return ids


def tokens_per_device(width: int, streamed: bool) -> int:
    """About how many tokens of a full chunk each device has."""
    tuned = tuning.MODEL_PASS()
    wanted = tuned.streamed_chunk_tokens if streamed else tuned.chunk_tokens
    affordable = devices.device_memory() // (_STREAM_COPIES * 4 * width)
    return min(wanted, affordable)
