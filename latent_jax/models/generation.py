"""Batched generation with a KV cache.

Prompts run once as a packed tree, so a shared prefix costs once. Each row of the batch then gets
its own cache. Axes: b rows, s cached positions, n key-value heads, k a head's size.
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
from latent_jax.text.packing import Tokens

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
    lanes = model.mesh.shape["data"]
    rows = -(-min(batch_size, 1 << (len(prompts) - 1).bit_length()) // lanes) * lanes
    texts: list[list[int]] = [[] for _ in prompts]
    with progress_bar("Generating", len(prompts) * max_new_tokens, "tok") as bar:
        for start in range(0, len(order), rows):
            batch = order[start : start + rows]
            filled = batch + batch[-1:] * (rows - len(batch))
            decoder = _Decoder(model, [prompts[index] for index in filled], max_new_tokens)
            row_seeds = np.array([seeds[index] for index in filled], np.uint32)
            running = np.arange(rows) < len(batch)
            for step in range(max_new_tokens):
                tokens = decoder.choose(sampler, row_seeds, step)
                running &= ~np.isin(tokens, list(stop_ids))
                for row in np.flatnonzero(running):
                    texts[filled[row]].append(int(tokens[row]))
                    running[row] = not until(texts[filled[row]])
                running &= decoder.lengths < model.architecture.context
                bar.update(len(batch))
                if not running.any() or step + 1 == max_new_tokens:
                    break
                decoder.advance(tokens, running)
            bar.update(len(batch) * (max_new_tokens - 1 - step))
    return texts


class _Decoder:
    """One batch: each block's cache, and the last layer of the stream at each row's last token."""

    def __init__(self, model: PackedModel, prompts: list[Tokens], new_tokens: int) -> None:
        self._model, a = model, model.architecture
        self.lengths = np.array([len(prompt) for prompt in prompts], np.int32)
        self._most = int(self.lengths.max()) + new_tokens
        size = self._cache_size()

        def zeros(*shape: int) -> Array:
            return model.forward.shard(jnp.zeros(shape, jnp.float32))

        parts = math.gcd(len(prompts), model.forward.lanes // model.mesh.shape["data"])
        shape = len(prompts) // parts, a.kv_heads, size, a.head_size
        self._caches = [
            [(zeros(*shape), zeros(*shape)) for _ in range(parts)] for _ in range(a.blocks)
        ]
        self._h = zeros(len(prompts), a.width)
        for chunk in model.pack(prompts, share_prefixes=True):
            slots = np.full((len(prompts), size), -1)
            for row, own in enumerate(chunk.slots, chunk.first):
                slots[row, : len(own)] = own
            for layer, h, packed in model.stream_with_cache(chunk):
                if packed:
                    self._caches[layer - 1] = _fill(self._caches[layer - 1], packed, slots)
                if layer == a.blocks:
                    last = slots.max(1)
                    self._h = jnp.where(last[:, None] >= 0, jnp.take(h, last, axis=0), self._h)

    def choose(self, sampler: Sampler, seeds: np.ndarray, step: int) -> Int[np.ndarray, "b"]:
        model = self._model
        tokens, finite = _choose(model.forward, sampler, model.weights.head, self._h, seeds, step)
        if not finite:
            raise InputError(f"{model.name} gives non-finite activations at new token {step + 1}")
        return np.asarray(tokens)

    def advance(self, tokens: Int[np.ndarray, "b"], running: Bool[np.ndarray, "b"]) -> None:
        """Runs each row's new token. A row that has ended stays where it is, and is ignored."""
        model, a = self._model, self._model.architecture
        if self.lengths.max() >= (size := self._caches[0][0][0].shape[2]):
            padding = (0, 0), (0, 0), (0, self._cache_size() - size), (0, 0)
            for block, cache in enumerate(self._caches):
                self._caches[block] = jax.tree.map(lambda x: jnp.pad(x, padding), cache)
        self.lengths = self.lengths + running
        positions = model.forward.shard(self.lengths - 1)
        h = model.forward.embed(model.weights.embedding, tokens, positions)
        for block, params in enumerate(model.weights.blocks(0, a.blocks)):
            cache, window = self._caches[block], np.int32(a.window(block))
            h, self._caches[block] = _step(model.forward, params, h, positions, cache, window)
        self._h = h

    def _cache_size(self) -> int:
        """Every step reads the whole cache, so it grows with the text, by half at a time."""
        size = 64
        while size <= self.lengths.max():
            size += size // 2 if size.bit_count() == 1 else size // 3
        return min(size, -(-self._most // 32) * 32)


@functools.partial(jax.jit, donate_argnums=0)
def _fill(cache: Cache, packed: KeysAndValues, slots: Int[Array, "b s"]) -> Cache:
    """Copies keys and values from a chunk's slots. A slot of -1 keeps what the cache has."""

    def fill(part: Part, slots: Array) -> Part:
        def one(old: Array, new: Array) -> Array:
            return jnp.where(slots[:, None, :, None] >= 0, new[:, slots].swapaxes(0, 1), old)

        return jax.tree.map(one, part, packed)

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
    block, attention = Block(forward.architecture).bind({"params": params}), forward.attention

    def attend(q: Array, keys: Array, values: Array, position: Array) -> Array:
        distance = position - jnp.arange(keys.shape[1])
        visible = (distance >= 0) & (distance < window)
        weights = jax.nn.softmax(attention.scores(q[None], keys, visible[None]))
        return attention.mix(jax.lax.optimization_barrier(weights), values)[:, 0]

    def extend(part: Part, q: Array, k: Array, v: Array, positions: Array) -> tuple[Array, Part]:
        at = jnp.arange(len(q))[:, None], jnp.arange(k.shape[1]), positions[:, None]
        part = jax.tree.map(lambda old, new: old.at[at].set(new, unique_indices=True), part, (k, v))
        return jax.vmap(attend)(q, part[0], part[1], positions), part

    inputs = (jnp.split(x, len(cache)) for x in (*block.project(h, positions), positions))
    attended, parts = zip(*map(extend, cache, *inputs), strict=True)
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
    rows = -(-batch_size // jax.local_device_count())
    numbers = architecture.blocks * architecture.kv_heads * architecture.head_size
    return 2 * 4 * rows * length * numbers
