"""One training step, ours or PyTorch's, from the same weights and batch."""

import os
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import harness
import numpy as np

ALPHA = 5e-3
# So low that the number of active features stays where it was put. It does not affect the work.
LEARNING_RATE = 1e-7


class Sizes(NamedTuple):
    layers: int
    width: int
    features: int
    tokens: int
    active: float


def measure(name: str, sizes: Sizes, steps: int) -> dict[str, Any]:
    """Times `ours`, `ours_xla`, `torch_eager` or `torch_compiled`, after a first step."""
    if name == "ours_xla":
        os.environ["LATENT_JAX_KERNELS"] = "xla"
    step = _our_step(sizes) if name.startswith("ours") else _torch_step(sizes, "compiled" in name)
    return {"loss": step(), "seconds": statistics.median(harness.timed(step) for _ in range(steps))}


def _problem(sizes: Sizes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unit inputs [T, L, d], and the columns and bias under which `active` features fire."""
    rng = np.random.default_rng(0)

    def unit_rows(*shape: int) -> np.ndarray:
        rows = rng.standard_normal((*shape, sizes.width), np.float32)
        rows /= np.sqrt(np.einsum("...d,...d", rows, rows))[..., None]
        return rows

    x = unit_rows(sizes.tokens, sizes.layers)
    columns = unit_rows(sizes.layers, sizes.features)
    offset = statistics.NormalDist().inv_cdf(sizes.active / sizes.features) / sizes.width**0.5
    return x, columns, np.full(columns.shape[:2], offset, np.float32)


def _our_step(sizes: Sizes) -> Callable[[], float]:
    import jax

    from latent_jax.crosscoder import TrainSettings
    from latent_jax.crosscoder.mesh import feature_shardings, training_mesh
    from latent_jax.crosscoder.model import Normalisation, Weights
    from latent_jax.crosscoder.recipe import make_optimiser
    from latent_jax.crosscoder.step import State, Stepper
    from latent_jax.crosscoder.tracking import mean_loss

    x, columns, bias = _problem(sizes)
    settings = TrainSettings(
        features=sizes.features, batch_tokens=sizes.tokens, learning_rate=LEARNING_RATE
    )
    identity = Normalisation(np.zeros(x.shape[1:], np.float32), np.ones(sizes.layers, np.float32))
    mesh = training_mesh(sizes.features)
    weights = Weights(columns, bias, columns)
    stepper = Stepper(settings, identity, mesh)
    shardings = feature_shardings(stepper.state_shapes, mesh)
    weights = jax.block_until_ready(jax.jit(lambda w: w, out_shardings=shardings.weights)(weights))
    del columns
    state = State(
        weights, jax.jit(make_optimiser(settings).init, out_shardings=shardings.optimiser)(weights)
    )
    gradient = stepper.zero_gradient(state.weights)

    def step() -> float:
        nonlocal state, gradient
        gradient, sums = stepper.accumulate(gradient, state.weights, x, ALPHA)
        state = jax.block_until_ready(stepper.update(state, gradient))
        return mean_loss(sums, ALPHA)

    return step


def _torch_step(sizes: Sizes, compiled: bool) -> Callable[[], float]:
    from torch_crosscoder import DenseCrosscoder

    x, columns, bias = _problem(sizes)
    model = DenseCrosscoder([columns, bias, columns.copy()], compiled)
    inputs = model.put(x)
    return lambda: model.step(inputs, ALPHA, LEARNING_RATE)
