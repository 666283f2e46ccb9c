"""One training step, ours or PyTorch's, from the same weights and batch."""

import functools
import os
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import harness
import numpy as np

ALPHA = 5e-3
# So low that the number of active features stays where it was put. It does not affect the work.
LEARNING_RATE = 1e-7
PEERS = ("torch_eager", "torch_compiled", "torch_sparse")

type Array = Any  # JAX's or PyTorch's


class Sizes(NamedTuple):
    """`active` features fire at a token and layer: that of rank r as often as (r + 30)^-skew."""

    layers: int
    width: int
    features: int
    tokens: int
    active: float
    skew: float = 0.0


def measure(name: str, sizes: Sizes, steps: int) -> dict[str, Any]:
    """Times `ours`, `ours_xla`, `ours_pallas` or one of `PEERS`, after a first step.

    `matmul_flops` is the rate of the contender's own library, on a piece of the encoder's product.
    """
    if name.startswith("ours_"):
        os.environ["LATENT_JAX_KERNELS"] = name.removeprefix("ours_")
    contender = _torch_step(sizes, name) if name in PEERS else _our_step(sizes)
    loss = contender.step()
    seconds = statistics.median(harness.timed(contender.step) for _ in range(steps))
    return {"loss": loss, "seconds": seconds, "matmul_flops": contender.matmul_flops()}


class _Contender(NamedTuple):
    step: Callable[[], float]
    matmul_flops: Callable[[], float]


def _draws(sizes: Sizes) -> list[tuple[np.ndarray, np.ndarray]]:
    """What `_unit_rows` makes the inputs [T, L, d] and the columns [L, C, d] from."""
    rng = np.random.default_rng(0)
    return [
        (rng.standard_normal(first, np.float32), rng.standard_normal(second, np.float32))
        for first, second in [
            ((sizes.tokens, 1, sizes.width), (sizes.layers, sizes.width)),
            ((1, sizes.features, sizes.width), (sizes.layers, 1, sizes.width)),
        ]
    ]


def _unit_rows(rows: Array, flips: Array) -> Array:
    """Every layer has the same rows under signs of its own, so the host draws only one."""
    return rows / (rows * rows).sum(-1)[..., None] ** 0.5 * (flips / abs(flips))


def _bias(sizes: Sizes) -> np.ndarray:
    """A unit input's product with a random unit column is close to N(0, 1 / d)."""
    shares = np.random.default_rng(0).permutation(np.arange(sizes.features) + 30.0) ** -sizes.skew
    chances = np.minimum(sizes.active * shares / shares.sum(), 0.999)
    offsets = np.array([statistics.NormalDist().inv_cdf(chance) for chance in chances], np.float32)
    return np.tile(offsets / sizes.width**0.5, (sizes.layers, 1))


def _product_flops(multiply: Callable[[int], object], sizes: Sizes, on_cpu: bool) -> float:
    """The best rate at which `multiply` takes one layer's tokens through so many features."""
    rates = []
    for most in (256, 1024, 4096) if on_cpu else (8192,):
        features = min(most, sizes.features)
        seconds = harness.fastest(lambda count=features: multiply(count))
        rates.append(2 * sizes.tokens * features * sizes.width / seconds)
    return max(rates)


def _our_step(sizes: Sizes) -> _Contender:
    import jax

    from latent_jax import devices
    from latent_jax.crosscoder import TrainSettings
    from latent_jax.crosscoder.mesh import feature_shardings, training_mesh
    from latent_jax.crosscoder.model import Normalisation, Weights
    from latent_jax.crosscoder.recipe import make_optimiser
    from latent_jax.crosscoder.step import State, Stepper
    from latent_jax.crosscoder.tracking import mean_loss

    settings = TrainSettings(
        features=sizes.features, batch_tokens=sizes.tokens, learning_rate=LEARNING_RATE
    )
    dtype = devices.resolve_dtype(settings.dtype)
    mean = np.zeros((sizes.layers, sizes.width), np.float32)
    mesh = training_mesh(sizes.features)
    stepper = Stepper(settings, Normalisation(mean, np.ones(sizes.layers, np.float32)), mesh)

    def start(draws: list, bias: Array) -> tuple[Array, State]:
        x, columns = (_unit_rows(*draw) for draw in draws)
        weights = Weights(columns, bias, columns)
        return x.astype(dtype), State(weights, make_optimiser(settings).init(weights))

    shardings = jax.NamedSharding(mesh, jax.P()), feature_shardings(stepper.state_shapes, mesh)
    x, state = jax.jit(start, out_shardings=shardings)(_draws(sizes), _bias(sizes))
    gradient = stepper.zero_gradient(state.weights)

    def step() -> float:
        nonlocal state, gradient
        gradient, sums = stepper.accumulate(gradient, state.weights, x, ALPHA)
        state = jax.block_until_ready(stepper.update(state, gradient))
        return mean_loss(sums, ALPHA)

    def matmul_flops() -> float:
        inputs = x[:, 0]
        columns = functools.cache(lambda count: state.weights.encoder[0, :count].astype(dtype))
        product = jax.jit(lambda left, right: left @ right.T)

        def multiply(count: int) -> None:
            product(inputs, columns(count)).block_until_ready()

        return _product_flops(multiply, sizes, jax.default_backend() == "cpu")

    return _Contender(step, matmul_flops)


def _torch_step(sizes: Sizes, name: str) -> _Contender:
    import torch
    from torch_crosscoder import DEVICE, DTYPE, make_crosscoder

    x, columns = (
        _unit_rows(*(torch.from_numpy(array).to(DEVICE) for array in draw))
        for draw in _draws(sizes)
    )
    model = make_crosscoder(name, [columns, _bias(sizes), columns.clone()])
    inputs = model.put(x.to(DTYPE))

    def matmul_flops() -> float:
        right = columns[0].detach().to(DTYPE)

        def multiply(count: int) -> None:
            (inputs[0] @ right[:count].T)[0, 0].item()

        return _product_flops(multiply, sizes, DEVICE == "cpu")

    return _Contender(lambda: model.step(inputs, ALPHA, LEARNING_RATE), matmul_flops)
