"""The compiled steps that take a packed chunk through the decoder, each lane on its own devices."""

import dataclasses
import functools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Float, Int, Shaped

from latent_jax.models import sharding
from latent_jax.models.architecture import Architecture
from latent_jax.models.attention import Attention, Layout
from latent_jax.models.decoder import Block, Embedding, Head
from latent_jax.models.layers import precision_for
from latent_jax.models.parameters import Params
from latent_kernels import attention as fused
from latent_kernels import tuning

KeysAndValues = tuple[Float[Array, "n s k"], Float[Array, "n s k"]]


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
    ) -> tuple[Float[Array, "s d"], KeysAndValues | None]:
        """The block's output and, if `cached`, the keys and values that it attended to."""
        run = functools.partial(self._block, params, h, layout, cached)
        if self._lanes_per_device == 1:
            return run(self.constant(0))

        def run_to_the_end(lane: int) -> tuple[Float[Array, "s d"], KeysAndValues | None]:
            return jax.block_until_ready(run(lane))

        with ThreadPoolExecutor(self._lanes_per_device) as pool:
            return _join(*pool.map(run_to_the_end, range(self._lanes_per_device)))

    @functools.partial(jax.jit, static_argnums=(0, 4))
    def _block(
        self, params: Params, h: Float[Array, "s d"], layout: Layout, cached: bool, lane: int
    ) -> tuple[Float[Array, "s d"], KeysAndValues | None]:
        """One lane of each device."""

        def on_device(
            params: Params, h: Float[Array, "s d"], layout: Layout, lane: int
        ) -> tuple[Float[Array, "s d"], KeysAndValues | None]:
            size = len(h) // self._lanes_per_device
            h = jax.lax.dynamic_slice_in_dim(h, lane * size, size)
            positions = jax.lax.dynamic_slice_in_dim(layout.positions, lane * size, size)
            reach = jax.lax.dynamic_slice_in_dim(layout.reach, lane * size, size)
            h, cache = self._lane(params, h, Layout(positions, reach, layout.window))
            return h, cache if cached else None

        # Lanes loop for different times, so any exchange that the compiler added could hang.
        data = P("data")
        specs = traverse_util.path_aware_map(
            lambda path, leaf: sharding.partition(path, leaf.shape, self.mesh), params
        )
        return jax.shard_map(
            on_device,
            mesh=self.mesh,
            in_specs=(specs, data, Layout(data, data, P()), P()),  # type: ignore[arg-type]
            out_specs=(data, P("model", "data")),
            check_vma=False,
        )(params, h, layout, lane)

    def _lane(
        self, params: Params, h: Float[Array, "s d"], layout: Layout
    ) -> tuple[Float[Array, "s d"], KeysAndValues]:
        architecture = sharding.one_shard(self.architecture, self.mesh)
        axes = ("model",) if self.mesh.shape["model"] > 1 else ()
        block = Block(architecture, split_over=axes).bind({"params": params})
        if not fused.can_fuse(len(h), architecture.head_size, self.dtype):
            return self._in_steps(block, h, layout)
        q, k, v = block.project(h, layout.positions)
        attended = fused.attention(q, k, v, layout, architecture.score_cap, self.dtype)
        return block.update(h, attended), (k.swapaxes(0, 1), v.swapaxes(0, 1))

    def _in_steps(
        self, block: Block, h: Float[Array, "s d"], layout: Layout
    ) -> tuple[Float[Array, "s d"], KeysAndValues]:
        """Runs the block on one tile of tokens after another, and stops at the padding."""
        architecture = block.architecture
        size = math.gcd(len(h), self.tuned.step_tokens)
        attention = dataclasses.replace(
            self.attention,
            tile=min(size, self.tuned.attention_tile),
            together=self.tuned.tiles_together,
        )

        def step(
            index: Int[Array, ""], state: tuple[Float[Array, "s d"], KeysAndValues]
        ) -> tuple[Float[Array, "s d"], KeysAndValues]:
            h, (keys, values) = state
            start = index * size
            x = jax.lax.dynamic_slice_in_dim(h, start, size)
            positions = jax.lax.dynamic_slice_in_dim(layout.positions, start, size)
            q, k, v = block.project(x, positions)
            keys = jax.lax.dynamic_update_slice_in_dim(keys, k.swapaxes(0, 1), start, 1)
            values = jax.lax.dynamic_update_slice_in_dim(values, v.swapaxes(0, 1), start, 1)
            x = block.update(x, attention(q, start, keys, values, layout))
            return jax.lax.dynamic_update_slice_in_dim(h, x, start, 0), (keys, values)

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
