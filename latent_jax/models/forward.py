"""The compiled steps that take a packed chunk through the decoder, each lane on its own devices."""

import dataclasses
import functools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Bool, Float, Int, Shaped

from latent_jax.models import sharding
from latent_jax.models.architecture import Architecture
from latent_jax.models.attention import Attention, Layout
from latent_jax.models.decoder import Block, Embedding, Head
from latent_jax.models.layers import precision_for
from latent_jax.models.parameters import Params
from latent_kernels import attention as fused
from latent_kernels import tuning

KeysAndValues = tuple[Float[Array, "n s k"], Float[Array, "n s k"]]
_Output = tuple[Float[Array, "s d"], KeysAndValues | None]


class _Share(NamedTuple):
    """One of the `threads` that take a lane's steps in turn. Each finds all keys and values."""

    own: int
    threads: int

    def takes(self, step: Int[Array, "..."]) -> Bool[Array, "..."]:
        """Turns go there and back, as 0 1 1 0, since each step has more keys than the last."""
        turn = step % (2 * self.threads)
        return jnp.minimum(turn, 2 * self.threads - 1 - turn) == self.own


@dataclasses.dataclass(frozen=True)
class Forward:
    """Hashable, so that equal models share their compiled steps. One block serves every layer."""

    architecture: Architecture
    dtype: np.dtype
    mesh: Mesh
    tuned: tuning.ModelPass = dataclasses.field(default_factory=tuning.MODEL_PASS)

    def shard(self, array: Shaped[np.ndarray | Array, "s ..."]) -> Shaped[Array, "s ..."]:
        """Gives each lane of a chunk to its devices."""
        return jax.device_put(array, NamedSharding(self.mesh, P("data")))

    def constant(self, number: int | float) -> Shaped[Array, ""]:
        """A number on every device. It is sent only once."""
        return _constant(self.mesh, number)

    @property
    def attention(self) -> Attention:
        return Attention(self.architecture.score_cap, precision_for(self.dtype))

    @functools.partial(jax.jit, static_argnums=0)
    def embed(
        self, params: Params, tokens: Int[Array, "s"], positions: Int[Array, "s"]
    ) -> Float[Array, "s d"]:
        h = Embedding(self.architecture, self.dtype).apply({"params": params}, tokens, positions)
        return jax.lax.with_sharding_constraint(h, NamedSharding(self.mesh, P("data")))

    @functools.partial(jax.jit, static_argnums=0)
    def logits(self, params: Params, h: Float[Array, "... d"]) -> Float[Array, "... v"]:
        return Head(self.architecture).apply({"params": params}, h)  # type: ignore[return-value]

    @functools.partial(jax.jit, static_argnums=0)
    def scores(
        self, params: Params, h: Float[Array, "t d"], layout: Layout
    ) -> Float[Array, "n t g t"]:
        """Every attention score of a block, for a chunk that is small enough to square."""
        block = Block(self.architecture).bind({"params": params})
        q, k, _ = block.project(h, layout.positions)
        return self.attention.scores(q, k.swapaxes(0, 1), layout.visible(0, 0, len(h)))

    def block(
        self, params: Params, h: Float[Array, "s d"], layout: Layout, cached: bool = False
    ) -> _Output:
        """The block's output and, if `cached`, the keys and values that it attended to."""
        lanes = self._lanes_per_device
        if lanes == 1:
            return self._block(params, h, layout, cached, self.constant(0))

        def run(lane: int, share: _Share | None = None) -> _Output:
            output = self._block(params, h, layout, cached, self.constant(lane), share)
            return jax.block_until_ready(output)

        with ThreadPoolExecutor(lanes) as pool:
            if not self._is_lopsided(layout):
                return _join(*pool.map(run, range(lanes)))
            shares = [_Share(index, lanes) for index in range(lanes)]
            by_lane = [pool.map(functools.partial(run, lane), shares) for lane in range(lanes)]
            return self._join_shares([list(outputs) for outputs in by_lane])

    def _is_lopsided(self, layout: Layout) -> bool:
        """Whether a long document gives one lane so much attention that the others would idle."""
        pairs = np.asarray(layout.positions).reshape(self._lanes_per_device, -1).sum(1)
        return pairs.max() > 1.5 * pairs.min() + self.tuned.long_document**2 / 2

    @functools.partial(jax.jit, static_argnums=0)
    def _join_shares(self, by_lane: list[list[_Output]]) -> _Output:
        """Takes each step of each lane from the share that it belongs to."""
        lanes = []
        for outputs in by_lane:
            h, cache = outputs[0]
            steps = jnp.arange(len(h))[:, None] // self._step_tokens(h)
            for index, (other, _) in enumerate(outputs):
                h = jnp.where(_Share(index, len(outputs)).takes(steps), other, h)
            lanes.append((h, cache))
        return _join(*lanes)

    def _step_tokens(self, lane: Float[Array, "s d"]) -> int:
        return math.gcd(len(lane), self.tuned.step_tokens)

    @functools.partial(jax.jit, static_argnums=(0, 4), compiler_options=tuning.WEIGHTS_AS_THEY_LIE)
    def _block(
        self,
        params: Params,
        h: Float[Array, "s d"],
        layout: Layout,
        cached: bool,
        lane: Int[Array, ""],
        share: _Share | None = None,
    ) -> _Output:
        """One lane of each device."""

        def on_device(
            params: Params,
            h: Float[Array, "s d"],
            layout: Layout,
            lane: Int[Array, ""],
            share: _Share | None,
        ) -> _Output:
            size = len(h) // self._lanes_per_device
            h = jax.lax.dynamic_slice_in_dim(h, lane * size, size)
            positions = jax.lax.dynamic_slice_in_dim(layout.positions, lane * size, size)
            reach = jax.lax.dynamic_slice_in_dim(layout.reach, lane * size, size)
            h, cache = self._lane(params, h, Layout(positions, reach, layout.window), share)
            return h, cache if cached else None

        # Lanes loop for different times, so any exchange that the compiler added could hang.
        data = P("data")
        specs = traverse_util.path_aware_map(
            lambda path, leaf: sharding.partition(path, leaf.shape, self.mesh), params
        )
        return jax.shard_map(
            on_device,
            mesh=self.mesh,
            in_specs=(specs, data, Layout(data, data, P()), P(), P()),  # type: ignore[arg-type]
            out_specs=(data, P("model", "data")),
            check_vma=False,
        )(params, h, layout, lane, share)

    def _lane(
        self, params: Params, h: Float[Array, "s d"], layout: Layout, share: _Share | None
    ) -> tuple[Float[Array, "s d"], KeysAndValues]:
        architecture = sharding.one_shard(self.architecture, self.mesh)
        axes = ("model",) if self.mesh.shape["model"] > 1 else ()
        block = Block(architecture, split_over=axes).bind({"params": params})
        if not fused.can_fuse(len(h), architecture.head_size, self.dtype):
            return self._in_steps(block, h, layout, share)
        q, k, v = block.project(h, layout.positions)
        attended = fused.attention(q, k, v, layout, architecture.score_cap, self.dtype)
        return block.update(h, attended), (k.swapaxes(0, 1), v.swapaxes(0, 1))

    def _in_steps(
        self, block: Block, h: Float[Array, "s d"], layout: Layout, share: _Share | None
    ) -> tuple[Float[Array, "s d"], KeysAndValues]:
        """Runs the block on one tile of tokens after another, and stops at the padding."""
        architecture = block.architecture
        size = self._step_tokens(h)
        tile = self.tuned.long_attention_tile if share else self.tuned.attention_tile
        operands = "float32" if self.dtype == jnp.float32 else self.tuned.attention_operands
        attention = dataclasses.replace(
            self.attention,
            tile=min(size, tile),
            together=self.tuned.tiles_together,
            operands=operands,
        )

        def step(
            index: Int[Array, ""], state: tuple[Float[Array, "s d"], KeysAndValues]
        ) -> tuple[Float[Array, "s d"], KeysAndValues]:
            h, (keys, values) = state
            start = index * size
            x = jax.lax.dynamic_slice_in_dim(h, start, size)
            positions = jax.lax.dynamic_slice_in_dim(layout.positions, start, size)
            _, k, v = block.project(x, positions)  # The compiler leaves out what is unused.
            keys = jax.lax.dynamic_update_slice_in_dim(keys, k.swapaxes(0, 1), start, 1)
            values = jax.lax.dynamic_update_slice_in_dim(values, v.swapaxes(0, 1), start, 1)

            def update() -> Float[Array, "t d"]:
                q, _, _ = block.project(x, positions)
                return block.update(x, attention(q, start, keys, values, layout))

            y = jax.lax.cond(share.takes(index), update, lambda: x) if share else update()
            return jax.lax.dynamic_update_slice_in_dim(h, y, start, 0), (keys, values)

        empty = jnp.zeros((architecture.kv_heads, len(h), architecture.head_size), jnp.float32)
        tiles = -(-jnp.count_nonzero(layout.reach) // size)  # Rounded up.
        return jax.lax.fori_loop(0, tiles, step, (h, (empty, empty)))

    @property
    def lanes(self) -> int:
        """How many lanes a chunk has."""
        return self.mesh.shape["data"] * self._lanes_per_device

    @property
    def _lanes_per_device(self) -> int:
        return self.tuned.lanes if self.mesh.size == 1 else 1


@functools.lru_cache(1024, typed=True)
def _constant(mesh: Mesh, number: int | float) -> Shaped[Array, ""]:
    return jax.device_put(number, NamedSharding(mesh, P()))


@jax.jit
def _join(*lanes: Any) -> Any:
    """The lanes' results, end to end along the slots."""
    return jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=-2), *lanes)
