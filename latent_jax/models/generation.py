"""Batched generation with a KV cache.

Prompts run once as a packed tree, so a shared prefix costs once. Each row of the batch then gets
its own cache.

Axes: b rows, s cached positions, d the stream, n key-value heads, g query heads for each of those,
k a head's size.
"""

import functools
import math
from collections.abc import Callable, Collection, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from latent_jax.errors import InputError
from latent_jax.models.architecture import Architecture
from latent_jax.models.decoder import Block
from latent_jax.models.forward import Forward, KeysAndValues
from latent_jax.models.packed_model import PackedModel
from latent_jax.models.parameters import Params
from latent_jax.models.sampling import Sampler
from latent_jax.progress import progress_bar
from latent_jax.text.packing import Chunk, Tokens, round_up_to_multiple

Part = tuple[Float[Array, "b n s k"], Float[Array, "b n s k"]]
Cache = list[Part]
"""A block's keys and values, split by row: a CPU attends to each part on a core of its own."""


def generate(
    model: PackedModel,
    prompts: Sequence[Tokens],
    max_new_tokens: int,
    sampler: Sampler,
    stop_ids: Collection[int],
    seeds: Sequence[int],
    batch_size: int,
    until: Callable[[list[int]], bool],
) -> list[list[int]]:
    """What follows each prompt, up to a stop token (left out), the limit or the model's context."""
    if max_new_tokens < 1 or batch_size < 1:
        raise InputError("max_new_tokens and batch_size must be 1 or more")
    order = sorted(range(len(prompts)), key=lambda index: prompts[index].tolist())
    rows = round_up_to_multiple(_batch_rows(len(prompts), batch_size), model.mesh.shape["data"])
    texts: list[list[int]] = [[] for _ in prompts]
    with progress_bar("Generating", len(prompts) * max_new_tokens, "tok") as bar:
        for start in range(0, len(order), rows):
            batch = order[start : start + rows]
            filled = batch + batch[-1:] * (rows - len(batch))  # Spare rows repeat the last prompt.
            decoder = _Decoder(model, [prompts[index] for index in filled], max_new_tokens)
            row_seeds = np.array([seeds[index] for index in filled], np.uint32)
            running = np.arange(rows) < len(batch)
            for step in range(max_new_tokens):
                tokens = decoder.choose(sampler, row_seeds, step)
                running &= ~np.isin(tokens, list(stop_ids))
                for row in np.flatnonzero(running):
                    text = texts[batch[row]]
                    text.append(int(tokens[row]))
                    running[row] = not until(text)
                running &= decoder.lengths < model.architecture.context
                bar.update(len(batch))
                if not running.any() or step + 1 == max_new_tokens:
                    break
                decoder.advance(tokens, running)
            bar.update(len(batch) * (max_new_tokens - 1 - step))
    return texts


def _batch_rows(prompts: int, batch_size: int) -> int:
    """Batches are about equally full, and rounded up so that few shapes compile.

    >>> _batch_rows(3, 128), _batch_rows(400, 128), _batch_rows(512, 128)
    (4, 104, 128)
    """
    batches = max(1, math.ceil(prompts / batch_size))
    rows = math.ceil(prompts / batches)
    rounded = 1 << (rows - 1).bit_length() if rows <= 8 else round_up_to_multiple(rows, 8)
    return min(batch_size, rounded)


class _Decoder:
    """One batch: each block's cache, and the last layer of the stream at each row's last token."""

    def __init__(self, model: PackedModel, prompts: list[Tokens], new_tokens: int) -> None:
        self._model = model
        self.lengths = np.array([len(prompt) for prompt in prompts], np.int32)
        self._longest_text = int(self.lengths.max()) + new_tokens
        self._cache_size = self._next_cache_size()
        self._caches = [self._empty_cache() for _ in range(model.architecture.blocks)]
        self._h = self._zeros(len(prompts), model.architecture.width)
        for chunk in model.pack(prompts, share_prefixes=True):
            self._prefill(chunk)

    def choose(
        self, sampler: Sampler, seeds: Int[np.ndarray, "b"], step: int
    ) -> Int[np.ndarray, "b"]:
        """The next token of each row."""
        model = self._model
        tokens, finite = _choose(model.forward, sampler, model.weights.head, self._h, seeds, step)
        if not finite:
            raise InputError(f"{model.name} gives non-finite activations at new token {step + 1}")
        return np.asarray(tokens)

    def advance(self, tokens: Int[np.ndarray, "b"], running: Bool[np.ndarray, "b"]) -> None:
        """Runs each row's new token. A row that has ended stays where it is, and is ignored."""
        model = self._model
        if self.lengths.max() >= self._cache_size:
            self._grow_caches()
        self.lengths = self.lengths + running
        positions = model.forward.shard(self.lengths - 1)
        h = model.forward.embed(model.weights.embedding, tokens, positions)
        for block, params in enumerate(model.weights.blocks(0, model.architecture.blocks)):
            cache = self._caches[block]
            window = np.int32(model.architecture.window(block))
            h, self._caches[block] = _step(model.forward, params, h, positions, cache, window)
        self._h = h

    def _prefill(self, chunk: Chunk) -> None:
        """Runs a chunk of prompts, and keeps what their rows need to go on."""
        slots = np.full((len(self.lengths), self._cache_size), -1)
        for row, prompt_slots in enumerate(chunk.slots, chunk.first):
            slots[row, : len(prompt_slots)] = prompt_slots
        for layer, h, packed in self._model.stream_with_cache(chunk):
            if packed:
                self._caches[layer - 1] = _fill(self._caches[layer - 1], packed, slots)
            if layer == self._model.architecture.blocks:
                last = slots.max(1)
                self._h = jnp.where(last[:, None] >= 0, jnp.take(h, last, axis=0), self._h)

    def _empty_cache(self) -> Cache:
        model = self._model
        architecture = model.architecture
        rows = len(self.lengths)
        parts = math.gcd(rows, model.forward.lanes // model.mesh.shape["data"])
        shape = (rows // parts, architecture.kv_heads, self._cache_size, architecture.head_size)
        return [(self._zeros(*shape), self._zeros(*shape)) for _ in range(parts)]

    def _zeros(self, *shape: int) -> Float[Array, "b ..."]:
        return self._model.forward.shard(jnp.zeros(shape, jnp.float32))

    def _grow_caches(self) -> None:
        size = self._next_cache_size()
        padding = ((0, 0), (0, 0), (0, size - self._cache_size), (0, 0))
        for block, cache in enumerate(self._caches):
            self._caches[block] = jax.tree.map(lambda array: jnp.pad(array, padding), cache)
        self._cache_size = size

    def _next_cache_size(self) -> int:
        """Every step reads the whole cache, so it grows with the text: 64, 96, 128, 192, 256..."""
        size = 64
        while size <= self.lengths.max():
            is_power_of_two = size.bit_count() == 1
            size += size // 2 if is_power_of_two else size // 3
        return min(size, round_up_to_multiple(self._longest_text, 32))


@functools.partial(jax.jit, donate_argnums=0)
def _fill(cache: Cache, packed: KeysAndValues, slots: Int[Array, "b s"]) -> Cache:
    """Copies keys and values from a chunk's slots. A slot of -1 keeps what the cache has."""

    def fill(part: Part, slots: Int[Array, "b s"]) -> Part:
        def copy(
            old: Float[Array, "b n s k"], new: Float[Array, "n slots k"]
        ) -> Float[Array, "b n s k"]:
            return jnp.where(slots[:, None, :, None] >= 0, new[:, slots].swapaxes(0, 1), old)

        return jax.tree.map(copy, part, packed)

    return list(map(fill, cache, jnp.split(slots, len(cache))))


@functools.partial(jax.jit, static_argnums=0, donate_argnums=4)
def _step(
    forward: Forward,
    params: Params,
    h: Float[Array, "b d"],
    positions: Int[Array, "b"],
    cache: Cache,
    window: Int[Array, ""],
) -> tuple[Float[Array, "b d"], Cache]:
    """One block, on one new token in each row."""
    block = Block(forward.architecture).bind({"params": params})
    attention = forward.attention

    def attend_in_row(
        q: Float[Array, "n g k"],
        keys: Float[Array, "n s k"],
        values: Float[Array, "n s k"],
        position: Int[Array, ""],
    ) -> Float[Array, "n g k"]:
        distance = position - jnp.arange(keys.shape[1])
        visible = (distance >= 0) & (distance < window)
        weights = jax.nn.softmax(attention.scores(q[None], keys, visible[None]))
        return attention.mix(jax.lax.optimization_barrier(weights), values)[:, 0]

    def extend_and_attend(
        part: Part,
        q: Float[Array, "b n g k"],
        k: Float[Array, "b n k"],
        v: Float[Array, "b n k"],
        positions: Int[Array, "b"],
    ) -> tuple[Float[Array, "b n g k"], Part]:
        keys, values = part
        newest = (jnp.arange(len(q))[:, None], jnp.arange(k.shape[1]), positions[:, None])
        keys = keys.at[newest].set(k, unique_indices=True)
        values = values.at[newest].set(v, unique_indices=True)
        return jax.vmap(attend_in_row)(q, keys, values, positions), (keys, values)

    q, k, v = block.project(h, positions)
    by_part = [jnp.split(array, len(cache)) for array in (q, k, v, positions)]
    attended, parts = zip(*map(extend_and_attend, cache, *by_part), strict=True)
    return block.update(h, jnp.concatenate(attended)), list(parts)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _choose(
    forward: Forward,
    sampler: Sampler,
    head: Params,
    h: Float[Array, "b d"],
    seeds: Int[Array, "b"],
    step: int,
) -> tuple[Int[Array, "b"], Bool[Array, ""]]:
    """A row's randomness depends on its own seed alone, and so not on its batch."""
    logits = forward.logits(head, h)
    keys = jax.vmap(lambda seed: jax.random.fold_in(jax.random.key(seed), step))(seeds)
    return jax.vmap(sampler)(keys, logits), jnp.isfinite(h).all()


def cache_bytes(architecture: Architecture, batch_size: int, length: int) -> int:
    """The keys and values that each device holds for a batch of texts of `length` tokens."""
    rows = math.ceil(batch_size / jax.local_device_count())
    per_token = 2 * architecture.blocks * architecture.kv_heads * architecture.head_size
    return rows * length * per_token * np.dtype(np.float32).itemsize
