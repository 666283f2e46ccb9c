"""One training step on a mesh: gradients gathered over micro-batches, then AdamW."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Shaped, UInt32

from latent_jax import devices
from latent_jax.crosscoder.code import DenseCode, SparseCode, list_capacity
from latent_jax.crosscoder.dictionary import ReluDictionary, Weights
from latent_jax.crosscoder.loss import Gradient, Sums, add_gradient, add_pull
from latent_jax.crosscoder.mesh import DATA, FEATURES, feature_shardings, feature_specs, sum_over
from latent_jax.crosscoder.model import Normalisation, initial_weights
from latent_jax.crosscoder.recipe import make_optimiser
from latent_jax.crosscoder.settings import TrainSettings
from latent_jax.errors import InputError
from latent_kernels import threshold, tuning

_WEIGHTS = P(None, FEATURES)
# Each data shard keeps its own gradient until the update, so shards are summed once a step.
_GRADIENT = P(DATA, FEATURES)
_BITS = P(None, DATA, FEATURES)


class State(NamedTuple):
    weights: Weights
    optimiser: optax.OptState


class _Tables(NamedTuple):
    """What the micro-batches need of the weights, made once in a step.

    Attributes:
        weights: With E and D in the dtype of the products.
        cost: The penalty on a unit of each activation.
    """

    weights: Weights
    cost: Float[Array, "L C"]


class _MicroBatch(NamedTuple):
    """Raw residuals, of which the first `length` are tokens and the rest is padding."""

    residuals: Float[Array, "T L d"]
    length: Int[Array, ""]

    @property
    def real(self) -> Bool[Array, " T"]:
        """Which of this device's rows are tokens."""
        rows = len(self.residuals)
        return lax.axis_index(DATA) * rows + jnp.arange(rows) < self.length


_MICRO_BATCH = _MicroBatch(P(DATA), P())  # type: ignore[arg-type]


def training_bytes(settings: TrainSettings, layers: int, width: int, mesh: Mesh) -> int:
    """About how much memory training takes on each device, if the code ever turns dense."""
    features = settings.features // mesh.shape[FEATURES]
    tokens = micro_batch_tokens(settings, layers, mesh)
    tables = 2 * layers * features * width
    state = 4 * 4 * tables  # E and D, their two moments and their gradient
    if devices.resolve_dtype(settings.dtype) != "float32":
        state += 2 * tables
    # Two micro-batches are held at a time, one of them with its errors.
    micro_batches = layers * tokens * (20 * width + 2 * features // 8)
    dense_tile = 16 * min(tuning.STEP().dense_elements, tokens * layers * features)
    return state + micro_batches + dense_tile


def require_memory(needed: int) -> None:
    """Refuses to go on if a device has fewer than `needed` bytes."""
    if needed > devices.device_memory():
        raise InputError(
            f"the crosscoder needs {needed / 1e9:.1f} GB on a device, which has "
            f"{devices.device_memory() / 1e9:.1f} GB: use fewer features or more devices"
        )


def micro_batch_tokens(settings: TrainSettings, layers: int, mesh: Mesh) -> int:
    """A device's tokens in each of the equal parts that a batch is cut into."""
    tuned = tuning.STEP()
    share = math.ceil(settings.batch_tokens / mesh.shape[DATA])
    fitting = tuned.micro_batch_elements * mesh.shape[FEATURES] // (layers * settings.features)
    parts = math.ceil(share / max(1, min(fitting, tuned.micro_batch_tokens)))
    return math.ceil(share / parts / tuned.token_multiple) * tuned.token_multiple


class Stepper:
    """The compiled parts of a step. `accumulate` donates its gradient, `update` its state."""

    def __init__(self, settings: TrainSettings, normalisation: Normalisation, mesh: Mesh) -> None:
        self._settings = settings
        self._mesh = mesh
        self._normalisation = jax.tree.map(lambda array: self._put(array, P()), normalisation)
        self._dtype = devices.resolve_dtype(settings.dtype)
        self._dictionary = ReluDictionary(settings.decoder)
        self._optimiser = make_optimiser(settings)
        self._layers, self._width = normalisation.mean.shape
        self._features = settings.features // mesh.shape[FEATURES]
        self._tokens = micro_batch_tokens(settings, self._layers, mesh)
        shapes = jax.eval_shape(self._initial_state)
        self._shardings = feature_shardings(shapes, mesh)
        self.state_shapes = jax.tree.map(
            lambda leaf, sharding: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding),
            shapes,
            self._shardings,
        )
        specs = feature_specs(shapes)
        self.update = self._compile(self._update, (specs, _GRADIENT), specs, donate=(0,))
        self.zero_gradient = self._compile(optax.tree.zeros_like, (_WEIGHTS,), _GRADIENT)
        self._begin = self._compile(
            self._tables_and_zeros, (_GRADIENT, _WEIGHTS), (_WEIGHTS, _GRADIENT, P()), donate=(0,)
        )
        self._screen = self._compile(_screen, (_WEIGHTS, P(), _MICRO_BATCH), (_BITS, P()))
        self._add_pull = self._compile(
            add_pull, (_GRADIENT, _GRADIENT, _WEIGHTS, P()), _GRADIENT, donate=(0,)
        )
        self._adder = functools.cache(self._compile_adder)

    def initial_state(self) -> State:
        return jax.jit(self._initial_state, out_shardings=self._shardings)()

    def accumulate(
        self,
        gradient: Weights | None,
        weights: Weights,
        residuals: Float[np.ndarray | Array, "T L d"],
        alpha: float,
    ) -> tuple[Weights | None, Sums]:
        """Sums the loss and its gradient over `residuals`.

        Args:
            gradient: A buffer to overwrite, which is much faster than a fresh one on a CPU.
                With None, only the sums are computed.
            residuals: On the host, or on the mesh's devices under any sharding, where they stay.
        """
        sparsity = self._put(np.float32(alpha), P())
        (rounded, cost), partial, sums = self._begin(gradient, weights)
        tables = _Tables(weights if rounded is None else rounded, cost)
        rows = self._tokens * self._layers
        for batch, bits, active in self._screened(tables.weights, residuals):
            add = self._adder(list_capacity(int(jax.device_get(active)), rows, self._features))
            partial, sums = add(partial, sums, tables, self._normalisation, batch, bits, sparsity)
        if partial is not None:
            gradient = self._add_pull(*partial, weights.decoder, sparsity)
        return gradient, jax.device_get(sums)

    def _screened(
        self, weights: Weights, residuals: Float[np.ndarray | Array, "T L d"]
    ) -> Iterator[tuple[_MicroBatch, UInt32[Array, "L T W"], Int[Array, ""]]]:
        """Keeps one micro-batch ahead, so that the devices have work while a count is read."""
        size = self._tokens * self._mesh.shape[DATA]
        waiting = []
        for start in range(0, len(residuals), size):
            batch = self._micro_batch(residuals, start, size)
            bits, active = self._screen(weights, self._normalisation, batch)
            waiting.append((batch, bits, active))
            if start > 0:
                yield waiting.pop(0)
        yield from waiting

    def _micro_batch(
        self, residuals: Float[np.ndarray | Array, "T L d"], start: int, size: int
    ) -> _MicroBatch:
        count = min(size, len(residuals) - start)
        if isinstance(residuals, jax.Array):
            first = self._put(np.int32(start), P())
            rows = _rows(residuals, first, size, NamedSharding(self._mesh, P(DATA)))
        elif count == size:
            rows = self._put(residuals[start : start + size], P(DATA))
        else:
            padded = np.pad(residuals[start:], ((0, size - count), (0, 0), (0, 0)))
            rows = self._put(padded, P(DATA))
        return _MicroBatch(rows, self._put(np.int32(count), P()))

    def _put(self, array: Shaped[ArrayLike, "..."], spec: P) -> Shaped[Array, "..."]:
        """Every host has the whole array, and gives each of its devices that device's share."""
        whole = np.asarray(array)
        sharding = NamedSharding(self._mesh, spec)
        return jax.make_array_from_callback(whole.shape, sharding, whole.__getitem__)

    def _compile(
        self, function: Callable, inputs: Any, outputs: Any, donate: tuple[int, ...] = ()
    ) -> Callable:
        sharded = jax.shard_map(
            function, mesh=self._mesh, in_specs=inputs, out_specs=outputs, check_vma=False
        )
        # An argument that is not read is still kept, for its buffer.
        return jax.jit(sharded, donate_argnums=donate, keep_unused=True)

    def _compile_adder(self, capacity: int | None) -> Callable:
        add = functools.partial(_add_micro_batch, capacity=capacity, dictionary=self._dictionary)
        inputs = _GRADIENT, P(), _WEIGHTS, P(), _MICRO_BATCH, _BITS, P()
        return self._compile(add, inputs, (_GRADIENT, P()), donate=(0,))

    def _tables_and_zeros(
        self, buffer: Weights | None, weights: Weights
    ) -> tuple[tuple[Weights | None, Float[Array, "L C"]], Gradient | None, Sums]:
        """The fields of `_Tables`, but no copy of weights that need no rounding, and empty sums."""
        rounded = None
        if self._dtype != "float32":
            rounded = optax.tree.cast(weights, self._dtype)._replace(bias=weights.bias)
        gradient = None
        if buffer is not None:
            # Of two equal arrays of zeros, XLA would make one and copy it.
            zeros = optax.tree.scale(0.0, weights)
            gradient = Gradient(zeros, jnp.zeros_like(zeros.bias))
        sums = Sums.zeros(self._layers, self._settings.features)
        return (rounded, self._dictionary.cost(weights.decoder)), gradient, sums

    def _initial_state(self) -> State:
        settings = self._settings
        key = jax.random.key(settings.seed)
        weights = initial_weights(key, self._layers, settings.features, self._width, settings.bias)
        return State(weights, self._optimiser.init(weights))

    def _update(self, state: State, gradient: Weights) -> State:
        mean = optax.tree.scale(1 / self._settings.batch_tokens, sum_over(DATA, gradient))
        if not self._settings.bias:
            mean = mean._replace(bias=jnp.zeros_like(mean.bias))
        changes, optimiser = self._optimiser.update(mean, state.optimiser, state.weights)
        return State(optax.apply_updates(state.weights, changes), optimiser)


@functools.partial(jax.jit, static_argnames=("size", "sharding"))
def _rows(
    residuals: Float[Array, "T L d"], start: Int[Array, ""], size: int, sharding: NamedSharding
) -> Float[Array, "size L d"]:
    rows = residuals.at[start + jnp.arange(size)].get(mode="fill", fill_value=0)
    return lax.with_sharding_constraint(rows, sharding)


def _screen(
    weights: Weights, normalisation: Normalisation, batch: _MicroBatch
) -> tuple[UInt32[Array, "L T W"], Int[Array, ""]]:
    """The active features, and the most of them that a device has."""
    x = normalisation(batch.residuals).astype(weights.encoder.dtype)
    x = jnp.where(batch.real[:, None], x, jnp.nan)  # Which passes no threshold
    bits = threshold.active_bits(x, weights.encoder, weights.bias)
    counts = threshold.count_active(bits)
    # A dense code can have more entries than an int32 holds.
    active = jnp.where(counts.sum(dtype=jnp.float32) < 2**30, counts.sum(), 2**30)
    return bits, lax.pmax(active, (DATA, FEATURES))


def _add_micro_batch(
    gradient: Gradient | None,
    so_far: Sums,
    tables: _Tables,
    normalisation: Normalisation,
    batch: _MicroBatch,
    bits: UInt32[Array, "L T W"],
    alpha: Float[Array, ""],
    capacity: int | None,
    dictionary: ReluDictionary,
) -> tuple[Gradient | None, Sums]:
    """Adds to the gradient and to the sums. Without a `capacity`, the code is dense."""
    real = batch.real
    x = jnp.where(real[:, None], normalisation(batch.residuals), 0)
    if capacity is None:
        gradient, sums = _add_dense_tiles(gradient, tables, x, real, alpha, dictionary)
    else:
        code = SparseCode.encode(dictionary, tables.weights, x, bits, capacity)
        gradient, sums = add_gradient(
            gradient, tables.weights.decoder, tables.cost, code, x, real.sum(), alpha, dictionary
        )
    sums = sums._replace(
        penalty=lax.psum(sums.penalty, FEATURES),
        fired=lax.all_gather(sums.fired, FEATURES, axis=1, tiled=True),
    )
    return gradient, optax.tree.add(so_far, lax.psum(sums, DATA))


def _add_dense_tiles(
    gradient: Gradient | None,
    tables: _Tables,
    x: Float[Array, "L T d"],
    real: Bool[Array, " T"],
    alpha: Float[Array, ""],
    dictionary: ReluDictionary,
) -> tuple[Gradient | None, Sums]:
    layers, tokens, width = x.shape
    weights, cost = tables
    tiles = math.ceil(tokens * weights.bias.size / tuning.STEP().dense_elements)
    padding = (0, -tokens % tiles)
    x = jnp.pad(x, ((0, 0), padding, (0, 0)))
    x = x.reshape(layers, tiles, -1, width).swapaxes(0, 1)
    real = jnp.pad(real, padding).reshape(tiles, -1)

    def add(
        gradient: Gradient | None, tile: tuple[Float[Array, "L t d"], Bool[Array, " t"]]
    ) -> tuple[Gradient | None, Sums]:
        inputs, mask = tile
        code = DenseCode.encode(dictionary, weights, inputs, mask)
        return add_gradient(
            gradient, weights.decoder, cost, code, inputs, mask.sum(), alpha, dictionary
        )

    gradient, sums = lax.scan(add, gradient, (x, real))
    return gradient, jax.tree.map(lambda stacked: stacked.sum(axis=0), sums)
