"""The caches of a batch on the devices, and the compiled steps that add tokens to its rows.

Axes: b rows, s cached positions, d the stream, n key-value heads, k a head's size.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Float, Int

from latent_jax.models import sharding
from latent_jax.models.decoder import Block
from latent_jax.models.forward import Forward, KeysAndValues
from latent_jax.models.kv_cache import Attend, Cache, choose_attention
from latent_jax.models.packed_model import PackedModel
from latent_jax.models.parameters import Params
from latent_jax.models.sampling import Sampler
from latent_kernels import tuning

NON_FINITE = -1
"""Stands for the token of a row whose activations are not finite."""

_BY_ROW = P("data")
_BY_ROW_AND_HEAD = P("data", "model")
# Prompts are copied into this share of the rows at a time, so that one shape compiles.
_FILL_SHARE = 8


class Rows(NamedTuple):
    """Where each text stands.

    Attributes:
        tokens: Its last token, which the model has yet to read.
        positions: Of that token.
        written: How many tokens have been added to its prompt.
        seeds: With `written`, all that its next draw depends on.
    """

    tokens: Int[Array | np.ndarray, "b"]
    positions: Int[Array | np.ndarray, "b"]
    written: Int[Array | np.ndarray, "b"]
    seeds: Int[Array | np.ndarray, "b"]

    @staticmethod
    def blank(count: int) -> "Rows":
        tokens, positions, written = np.zeros((3, count), np.int32)
        return Rows(tokens, positions, written, np.zeros(count, np.uint32))


class Decoder:
    """Holds each block's cache, with `size` positions for each of `rows` texts."""

    def __init__(self, model: PackedModel, sampler: Sampler, rows: int, size: int) -> None:
        self._model = model
        self._sampler = sampler
        self.rows = rows
        self.size = size
        self.tokens_per_call = 1 if model.weights.streamed else tuning.DECODING().tokens_per_call
        architecture = model.architecture
        shape = (rows, architecture.kv_heads, size, architecture.head_size)
        zeros = functools.partial(jnp.zeros, shape, model.dtype, device=_layout(model.forward))
        self._caches = [Cache(zeros(), zeros()) for _ in range(architecture.blocks)]

    def fill(
        self, rows: Sequence[int], packed: Sequence[KeysAndValues], slots: Int[np.ndarray, "rows s"]
    ) -> None:
        """Starts rows anew, with the keys and values in some slots of a chunk."""
        group = max(1, self.rows // _FILL_SHARE)
        for start in range(0, len(rows), group):
            part = np.minimum(start + np.arange(group), len(rows) - 1)  # The last may repeat.
            targets = np.array(rows)[part]
            sources = slots[part, : self.size]
            for block, cache in enumerate(self._caches):
                self._caches[block] = _fill(
                    self._model.forward, cache, packed[block], targets, sources
                )

    def resize(self, rows: Sequence[int], size: int) -> None:
        """Keeps only these rows, with room for `size` positions."""
        for block, cache in enumerate(self._caches):
            self._caches[block] = _resize(self._model.forward, cache, np.array(rows), size)
        self.rows = len(rows)
        self.size = size

    def write(self, rows: Rows, count: int) -> Int[np.ndarray, "b count"]:
        """The next tokens of each row, at most `tokens_per_call` of them."""
        if self._model.weights.streamed:
            tokens, self._caches = _write_one(*self._arguments(rows))
            return np.asarray(tokens)[:, None]
        tokens, self._caches = _write_many(*self._arguments(rows), count, self.tokens_per_call)
        return np.asarray(tokens)[:, :count]

    def compiler(self) -> Callable[[], object]:
        """What compiles `write` ahead of its first call. Another thread may call it."""
        if self._model.weights.streamed:
            return lambda: None
        arguments = self._arguments(Rows.blank(self.rows))
        return lambda: _write_many.lower(*arguments, 1, self.tokens_per_call).compile()

    def _arguments(self, rows: Rows) -> tuple[Any, ...]:
        model = self._model
        weights = model.weights
        attention = tuning.DECODING().attention
        blocks = weights.blocks(0, model.architecture.blocks)
        return (
            model.forward,
            choose_attention(attention, model.architecture, model.dtype, self.size),
            self._sampler,
            weights.embedding,
            weights.head,
            blocks if weights.streamed else list(blocks),
            self._caches,
            jax.device_put(rows, NamedSharding(model.mesh, _BY_ROW)),
        )


def _layout(forward: Forward) -> NamedSharding:
    return NamedSharding(forward.mesh, _BY_ROW_AND_HEAD)


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
def _fill(
    forward: Forward,
    cache: Cache,
    packed: KeysAndValues,
    rows: Int[Array, "rows"],
    slots: Int[Array, "rows s"],
) -> Cache:
    def copy(old: Float[Array, "b n s k"], new: Float[Array, "n slots k"]) -> Array:
        return old.at[rows, :, : slots.shape[1]].set(new[:, slots].swapaxes(0, 1))

    return jax.lax.with_sharding_constraint(Cache(*map(copy, cache, packed)), _layout(forward))


@functools.partial(jax.jit, static_argnums=(0, 3))
def _resize(forward: Forward, cache: Cache, rows: Int[Array, "rows"], size: int) -> Cache:
    padding = ((0, 0), (0, 0), (0, size - cache.keys.shape[2]), (0, 0))
    resized = Cache(*(jnp.pad(array[rows], padding) for array in cache))
    return jax.lax.with_sharding_constraint(resized, _layout(forward))


@functools.partial(
    jax.jit,
    static_argnums=(0, 1, 2, 9),
    donate_argnums=6,
    compiler_options=tuning.WEIGHTS_AS_THEY_LIE,
)
def _write_many(
    forward: Forward,
    attend: Attend,
    sampler: Sampler,
    embedding: Params,
    head: Params,
    blocks: list[Params],
    caches: list[Cache],
    rows: Rows,
    count: int,
    most: int,
) -> tuple[Int[Array, "b most"], list[Cache]]:
    """`count` tokens for each row. One program serves every count up to `most`."""

    def step(
        index: Int[Array, ""], state: tuple[Int[Array, "b most"], list[Cache], Rows]
    ) -> tuple[Int[Array, "b most"], list[Cache], Rows]:
        texts, caches, rows = state
        tokens, caches = _write_one(forward, attend, sampler, embedding, head, blocks, caches, rows)
        rows = Rows(tokens, rows.positions + 1, rows.written + 1, rows.seeds)
        return texts.at[:, index].set(tokens), caches, rows

    empty = jnp.zeros((len(rows.tokens), most), jnp.int32)
    texts, caches, _ = jax.lax.fori_loop(0, count, step, (empty, caches, rows))
    return texts, caches


def _write_one(
    forward: Forward,
    attend: Attend,
    sampler: Sampler,
    embedding: Params,
    head: Params,
    blocks: Iterable[Params],
    caches: list[Cache],
    rows: Rows,
) -> tuple[Int[Array, "b"], list[Cache]]:
    """One token for each row. Outside `jit`, a block's weights are needed only in its turn."""
    h = forward.embed(embedding, rows.tokens, rows.positions)
    extended = []
    for block, (params, cache) in enumerate(zip(blocks, caches, strict=True)):
        window = np.int32(forward.architecture.window(block))
        h, cache = _block(forward, attend, params, h, rows.positions, cache, window)
        extended.append(cache)
    return _choose(forward, sampler, head, h, rows), extended


@functools.partial(jax.jit, static_argnums=(0, 1), donate_argnums=5)
def _block(
    forward: Forward,
    attend: Attend,
    params: Params,
    h: Float[Array, "b d"],
    positions: Int[Array, "b"],
    cache: Cache,
    window: Int[Array, ""],
) -> tuple[Float[Array, "b d"], Cache]:
    """One block, on one new token in each row."""
    mesh = forward.mesh
    architecture = sharding.one_shard(forward.architecture, mesh)
    axes = ("model",) if mesh.shape["model"] > 1 else ()

    def on_device(
        params: Params,
        h: Float[Array, "b d"],
        positions: Int[Array, "b"],
        cache: Cache,
        window: Int[Array, ""],
    ) -> tuple[Float[Array, "b d"], Cache]:
        block = Block(architecture, split_over=axes).bind({"params": params})
        q, k, v = block.project(h, positions)
        cache = cache.extended(k, v, positions)
        attended = attend(q, cache, positions, window, architecture.score_cap)
        return block.update(h, attended), cache

    specs = traverse_util.path_aware_map(
        lambda path, leaf: sharding.partition(path, leaf.shape, mesh), params
    )
    return jax.shard_map(
        on_device,
        mesh=mesh,
        in_specs=(specs, _BY_ROW, _BY_ROW, _BY_ROW_AND_HEAD, P()),
        out_specs=(_BY_ROW, _BY_ROW_AND_HEAD),
        check_vma=False,
    )(params, h, positions, cache, window)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _choose(
    forward: Forward, sampler: Sampler, head: Params, h: Float[Array, "b d"], rows: Rows
) -> Int[Array, "b"]:
    """A row's randomness depends on its own seed alone, and so not on its batch."""
    logits = forward.logits(head, h)
    logits = jax.lax.with_sharding_constraint(logits, NamedSharding(forward.mesh, _BY_ROW))
    keys = jax.vmap(jax.random.fold_in)(jax.vmap(jax.random.key)(rows.seeds), rows.written)
    return jnp.where(jnp.isfinite(h).all(-1), jax.vmap(sampler)(keys, logits), NON_FINITE)
