"""The step against autodiff of the dictionary's loss and of a literal one, and Adam written out."""

import functools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from latent_jax.crosscoder import ReluDictionary, TrainSettings, code, model, step
from latent_jax.crosscoder.mesh import training_mesh
from latent_jax.crosscoder.step import Stepper
from latent_jax.errors import InputError
from latent_kernels import tuning
from tests.crosscoder.lowering import lowered_parts
from tests.crosscoder.reference import identity_normalisation, literal_loss, random_weights
from tests.kernels.versions import retune

LAYERS = 3
FEATURES = 200
WIDTH = 12
ALPHA = 0.1
reference = jax.jit(jax.value_and_grad(literal_loss), static_argnums=3)


@functools.partial(jax.jit, static_argnums=3)
def formula(weights, x, alpha, form):
    return jax.value_and_grad(ReluDictionary(form).loss)(weights, x.swapaxes(0, 1), alpha)


def make_stepper(**settings):
    settings = TrainSettings(**{"features": FEATURES, "batch_tokens": 32} | settings)
    return Stepper(settings, identity_normalisation(LAYERS, WIDTH), training_mesh(FEATURES))


def assert_matches_autodiff(stepper, weights, x, form):
    stale = jax.tree.map(lambda zeros: zeros + np.nan, stepper.zero_gradient(weights))
    gradient, sums = stepper.accumulate(stale, weights, x, ALPHA)
    assert sums.tokens == len(x)
    mean_loss = (sums.error.sum() + ALPHA * sums.penalty) / len(x)
    for differentiate in formula, reference:
        loss, expected = differentiate(weights, x, ALPHA, form)
        np.testing.assert_allclose(mean_loss, loss, rtol=1e-5)
        for ours, theirs in zip(gradient, expected, strict=True):
            np.testing.assert_allclose(ours / len(x), theirs, atol=1e-5 * np.abs(theirs).max())
    active = np.einsum("tld,lcd->tlc", x, weights.encoder) + weights.bias > 0
    np.testing.assert_array_equal(sums.fired, active.sum(axis=0))


@pytest.mark.parametrize("form", ["target", "source"])
def test_loss_and_gradient_equal_dense_autodiff_at_any_activity(form, monkeypatch):
    capacities = set()

    def spy(*arguments):
        capacities.add(capacity := code.list_capacity(*arguments))
        return capacity

    monkeypatch.setattr(step, "list_capacity", spy)
    retune(monkeypatch, tuning.STEP, dense_elements=7000, least_room=2 if form == "target" else 64)
    stepper = make_stepper(decoder=form)
    for seed, offset in enumerate([-50, -2.8, -2.2, -2.0, -1, 50]):
        rng = np.random.default_rng(seed)
        weights = random_weights(rng, LAYERS, FEATURES, WIDTH, offset)
        # Two micro-batches, the second of them partly empty.
        x = rng.normal(size=(50, LAYERS, WIDTH)).astype(np.float32)
        assert_matches_autodiff(stepper, weights, x, form)
        if offset == -2.2:
            # One token and one feature can hold much of the activity.
            x[7] *= 5
            skewed = weights._replace(bias=weights.bias.at[:, -1].set(9))
            assert_matches_autodiff(stepper, skewed, x, form)
    assert capacities == ({192, 600, None} if form == "target" else {600, None})


@pytest.mark.parametrize("form", ["target", "source"])
def test_encoding_and_decoding_leave_the_error_of_the_literal_loss(form):
    rng = np.random.default_rng(0)
    weights = random_weights(rng, LAYERS, FEATURES, WIDTH, -1)
    x = rng.normal(size=(LAYERS, 20, WIDTH)).astype(np.float32)
    decoded = model.decode(weights.decoder, model.encode(weights, x), form)
    expected = literal_loss(weights, x.swapaxes(0, 1), 0.0, form)
    np.testing.assert_allclose(np.square(x - decoded).sum() / 20, expected, rtol=1e-5)


@pytest.mark.parametrize(("count", "limit"), [(1, 1), (1000, 7), (70_000, 2**25)])
def test_radix_sort_is_a_stable_argsort(count, limit):
    keys = np.random.default_rng(0).integers(0, limit, count, np.int32)
    order = jax.jit(code._stable_argsort, static_argnums=1)(keys, limit)
    np.testing.assert_array_equal(order, np.argsort(keys, kind="stable"))


def test_update_is_appendix_c_adamw_in_float32_and_in_place():
    stepper = make_stepper(steps=10, learning_rate=0.01, weight_decay=0.5)
    state = stepper.initial_state()
    rng = np.random.default_rng(0)
    expected = [np.array(w, np.float64) for w in state.weights]
    first, second = ([np.zeros_like(w) for w in expected] for _ in range(2))
    for count, rate in enumerate([0.01] * 9 + [0.005], start=1):
        # Gradients near ε show whether it is the paper's.
        mean = [1e-9 * rng.normal(size=w.shape) for w in expected]
        old = state
        state = stepper.update(old, type(old.weights)(*(np.float32(32 * g) for g in mean)))
        for w, m, v, g, decay in zip(expected, first, second, mean, (0.5, 0, 0.5), strict=True):
            m[:] = 0.9 * m + 0.1 * g
            v[:] = 0.999 * v + 0.001 * g**2
            change = m / (1 - 0.9**count) / (np.sqrt(v / (1 - 0.999**count)) + 6.25e-10)
            w -= rate * (change + decay * w)
    for ours, theirs in zip(state.weights, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-6)
    assert old.weights.encoder.is_deleted()
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state) if leaf.ndim} == {"float32"}


def test_a_mesh_without_our_axes_is_refused():
    with pytest.raises(InputError, match="needs the axes"):
        training_mesh(8, jax.make_mesh((1,), ("x",)))


def test_eight_devices_agree_with_one(tmp_path):
    """The batch and the held-out set both divide unevenly, and every mesh finishes and saves."""
    environment = os.environ | {
        "JAX_NUM_CPU_DEVICES": "8",
        "JAX_PLATFORMS": "cpu",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    }
    output = subprocess.run(
        [sys.executable, "-m", "tests.crosscoder.meshes", str(tmp_path)],
        cwd=Path(__file__).parents[2],
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert output.returncode == 0, output.stderr
    differences = json.loads(output.stdout)
    assert differences.keys() == {"sparse", "dense", "training", "loaded"}
    assert max(differences.values()) < 1e-5


def test_an_accelerators_step_in_bfloat16_is_autodiff_within_rounding(monkeypatch):
    """E and x are bfloat16 numbers already, so that rounding moves no feature across 0."""
    monkeypatch.setenv("LATENT_JAX_TUNING", "gpu")
    retune(monkeypatch, tuning.STEP, token_multiple=24, break_even=32)
    stepper = make_stepper(dtype="bfloat16")
    rng = np.random.default_rng(0)
    x = jnp.asarray(rng.normal(size=(50, LAYERS, WIDTH)), jnp.bfloat16)
    for offset in -2.5, 0:  # Lists, and then dense tiles
        weights = random_weights(rng, LAYERS, FEATURES, WIDTH, offset)
        weights = weights._replace(encoder=jnp.float32(jnp.bfloat16(weights.encoder)))
        gradient, sums = stepper.accumulate(stepper.zero_gradient(weights), weights, x, ALPHA)
        loss, expected = reference(weights, jnp.float32(x), ALPHA, "target")
        assert sums.tokens == len(x)
        assert (sums.error.sum() + ALPHA * sums.penalty) / len(x) == pytest.approx(loss, rel=2**-8)
        for ours, theirs in zip(gradient, expected, strict=True):
            assert np.linalg.norm(ours / len(x) - theirs) < 2**-8 * np.linalg.norm(theirs)
        on_host = stepper.accumulate(stepper.zero_gradient(weights), weights, np.asarray(x), ALPHA)
        jax.tree.map(np.testing.assert_array_equal, on_host, (gradient, sums))


def test_in_bfloat16_no_product_is_float32_and_no_list_passes_over_a_table(monkeypatch):
    monkeypatch.setenv("LATENT_JAX_TUNING", "gpu")
    parts = lowered_parts(make_stepper(dtype="bfloat16"))
    for name in "screen", "dense":
        products = [line for line in parts[name].as_text().splitlines() if "dot_general" in line]
        assert products and all(
            "xbf16>, tensor" in line and "xbf16>) ->" in line for line in products
        )
    table = rf"stablehlo\.(\w+) .*tensor<{LAYERS}x{FEATURES}x{WIDTH}x\w+>$"
    assert set(re.findall(table, parts["sparse"].as_text(), re.MULTILINE)) <= {"while", "return"}
    assert "sign" in re.findall(table, parts["pull"].as_text(), re.MULTILINE)
