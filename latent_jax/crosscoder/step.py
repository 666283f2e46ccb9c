"""One training step on a mesh: gradients gathered over micro-batches, then AdamW."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Bool, Float, Int, Shaped, UInt32

from latent_jax import devices
from latent_jax.crosscoder.code import DenseCode, SparseCode, list_capacity
from latent_jax.crosscoder.dictionary import ReluDictionary, Weights
from latent_jax.crosscoder.loss import Sums, add_gradient
from latent_jax.crosscoder.mesh import DATA, FEATURES, feature_shardings, feature_specs, sum_over
from latent_jax.crosscoder.model import Normalisation, initial_weights
from latent_jax.crosscoder.recipe import make_optimiser
from latent_jax.crosscoder.settings import TrainSettings
from latent_jax.errors import InputError
from latent_kernels import threshold

# Bounds on a device's tokens × layers × features: in a micro-batch, and in a dense tile of one.
_MICRO_BATCH_ELEMENTS = 2**30
_DENSE_ELEMENTS = 2**26
_MICRO_BATCH_TOKENS = 4096

_WEIGHTS = P(None, FEATURES)
# Each data shard keeps its own gradient until the update, so shards are summed once a step.
_GRADIENT = P(DATA, FEATURES)
_INPUTS = P(None, DATA)
_BITS = P(None, DATA, FEATURES)


class State(NamedTuple):
    weights: Weights
    optimiser: optax.OptState


def training_bytes(settings: TrainSettings, layers: int, width: int, mesh: Mesh) -> int:
    """About how much memory training takes on each device, if the code ever turns dense."""
    features = settings.features // mesh.shape[FEATURES]
    tokens = micro_batch_tokens(settings, layers, mesh)
    state = 4 * 2 * layers * features * width  # E and D, their two moments and their gradient
    micro_batch = 6 * layers * tokens * width  # With its errors
    dense_tile = 4 * min(_DENSE_ELEMENTS, tokens * layers * features)
    return 4 * (state + micro_batch + dense_tile)


def require_memory(needed: int) -> None:
    """Refuses to go on if a device has fewer than `needed` bytes."""
    if needed > devices.device_memory():
        raise InputError(
            f"the crosscoder needs {needed / 1e9:.1f} GB on a device, which has "
            f"{devices.device_memory() / 1e9:.1f} GB: use fewer features or more devices"
        )


def micro_batch_tokens(settings: TrainSettings, layers: int, mesh: Mesh) -> int:
    """A device's tokens in each of the equal parts that a batch is cut into."""
    share = math.ceil(settings.batch_tokens / mesh.shape[DATA])
    fitting = max(1, _MICRO_BATCH_ELEMENTS * mesh.shape[FEATURES] // (layers * settings.features))
    parts = math.ceil(share / min(fitting, _MICRO_BATCH_TOKENS))
    return math.ceil(share / parts)


class Stepper:
    """The compiled parts of a step. `accumulate` donates its gradient, `update` its state."""

    def __init__(self, settings: TrainSettings, normalisation: Normalisation, mesh: Mesh) -> None:
        self._settings = settings
        self._normalisation = normalisation
        self._mesh = mesh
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
        screen = functools.partial(_screen, dtype=devices.resolve_dtype(settings.dtype))
        self._screen = self._compile(
            screen, (_WEIGHTS, P(), P(DATA), P(DATA)), (_INPUTS, _BITS, P())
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
        size = self._tokens * self._mesh.shape[DATA]
        parts = []
        for start in range(0, len(residuals), size):
            inputs = self._micro_batch(residuals, start, size)
            mask = self._split(np.arange(start, start + size) < len(residuals))
            x, bits, active = self._screen(weights, self._normalisation, inputs, mask)
            capacity = list_capacity(int(active), self._tokens * self._layers, self._features)
            add = self._adder(capacity)
            gradient, sums = add(gradient, start == 0, weights, x, mask, bits, float(alpha))
            parts.append(sums)
        total = jax.tree.map(lambda *terms: np.sum(terms, axis=0), *jax.device_get(parts))
        return gradient, total

    def _micro_batch(
        self, residuals: Float[np.ndarray | Array, "T L d"], start: int, size: int
    ) -> Float[Array, "size L d"]:
        if isinstance(residuals, jax.Array):
            return _rows(residuals, start, size, NamedSharding(self._mesh, P(DATA)))
        batch = residuals[start : start + size]
        if len(batch) < size:
            batch = np.pad(batch, ((0, size - len(batch)), (0, 0), (0, 0)))
        return self._split(batch)

    def _split(self, array: Shaped[np.ndarray, "T ..."]) -> Shaped[Array, "T ..."]:
        """Every host has the whole array, and gives each of its devices that device's tokens."""
        sharding = NamedSharding(self._mesh, P(DATA))
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    def _compile(
        self, function: Callable, inputs: Any, outputs: Any, donate: tuple[int, ...] = ()
    ) -> Callable:
        sharded = jax.shard_map(
            function, mesh=self._mesh, in_specs=inputs, out_specs=outputs, check_vma=False
        )
        return jax.jit(sharded, donate_argnums=donate)

    def _compile_adder(self, capacity: int | None) -> Callable:
        add = functools.partial(_add_micro_batch, capacity=capacity, dictionary=self._dictionary)
        inputs = _GRADIENT, P(), _WEIGHTS, _INPUTS, P(DATA), _BITS, P()
        return self._compile(add, inputs, (_GRADIENT, P()), donate=(0,))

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
    residuals: Float[Array, "T L d"], start: int, size: int, sharding: NamedSharding
) -> Float[Array, "size L d"]:
    rows = residuals.at[start + jnp.arange(size)].get(mode="fill", fill_value=0)
    return lax.with_sharding_constraint(rows, sharding)


def _screen(
    weights: Weights,
    normalisation: Normalisation,
    residuals: Float[Array, "T L d"],
    real: Bool[Array, " T"],
    dtype: str,
) -> tuple[Float[Array, "L T d"], UInt32[Array, "L T W"], Int[Array, ""]]:
    """The normalised input, its active features, and the most of them that a device has."""
    x = normalisation(residuals)
    bits = threshold.active_bits(x.astype(dtype), weights.encoder.astype(dtype), weights.bias)
    bits = jnp.where(real[:, None], bits, 0)
    return x, bits, lax.pmax(threshold.count_active(bits).sum(), (DATA, FEATURES))


def _add_micro_batch(
    gradient: Weights | None,
    first: Bool[Array, ""],
    weights: Weights,
    x: Float[Array, "L T d"],
    real: Bool[Array, " T"],
    bits: UInt32[Array, "L T W"],
    alpha: Float[Array, ""],
    capacity: int | None,
    dictionary: ReluDictionary,
) -> tuple[Weights | None, Sums]:
    """Adds to `gradient`, or overwrites it if `first`. Without a `capacity`, the code is dense."""
    gradient = jax.tree.map(lambda old: jnp.where(first, 0, old), gradient)
    if capacity is None:
        gradient, sums = _add_dense_tiles(gradient, weights, x, real, alpha, dictionary)
    else:
        code = SparseCode.encode(dictionary, weights, x, bits, capacity)
        gradient, sums = add_gradient(gradient, weights, code, x, real, alpha, dictionary)
    sums = sums._replace(
        penalty=lax.psum(sums.penalty, FEATURES),
        fired=lax.all_gather(sums.fired, FEATURES, axis=1, tiled=True),
    )
    return gradient, lax.psum(sums, DATA)


def _add_dense_tiles(
    gradient: Weights | None,
    weights: Weights,
    x: Float[Array, "L T d"],
    real: Bool[Array, " T"],
    alpha: Float[Array, ""],
    dictionary: ReluDictionary,
) -> tuple[Weights | None, Sums]:
    layers, tokens, width = x.shape
    tiles = math.ceil(tokens * weights.bias.size / _DENSE_ELEMENTS)
    padding = (0, -tokens % tiles)
    x = jnp.pad(x, ((0, 0), padding, (0, 0)))
    x = x.reshape(layers, tiles, -1, width).swapaxes(0, 1)
    real = jnp.pad(real, padding).reshape(tiles, -1)

    def add(
        gradient: Weights | None, tile: tuple[Float[Array, "L t d"], Bool[Array, " t"]]
    ) -> tuple[Weights | None, Sums]:
        inputs, mask = tile
        code = DenseCode.encode(dictionary, weights, inputs, mask)
        return add_gradient(gradient, weights, code, inputs, mask, alpha, dictionary)

    gradient, sums = lax.scan(add, gradient, (x, real))
    return gradient, jax.tree.map(lambda stacked: stacked.sum(axis=0), sums)
