import json
import shutil
import subprocess
import sys

import jax
import ml_dtypes
import numpy as np
import pytest

from latent_jax.crosscoder import TrainSettings, data, load_crosscoder, train
from latent_jax.crosscoder.mesh import training_mesh
from latent_jax.crosscoder.step import Stepper
from latent_jax.errors import InputError
from tests.crosscoder.reference import literal_code

SETTINGS = TrainSettings(
    features=48, steps=300, batch_tokens=64, learning_rate=5e-3, target_active=6.0, seed=1
)


@pytest.fixture(scope="module")
def corpus():
    """Layers of very different means and scales, in bfloat16."""
    rng = np.random.default_rng(0)
    causes = rng.random((3000, 24)) < 0.1
    x = (causes @ rng.normal(size=(24, 32))).reshape(3000, 2, 16) + rng.normal(size=(2, 16))
    return (x * [[0.01], [300]]).astype(ml_dtypes.bfloat16), np.arange(3000) // 30 * 2


@pytest.fixture(scope="module")
def run(corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("checkpoints")
    return train(*corpus, SETTINGS, directory), directory


class Faulty:
    """Activations that turn to NaN after some reads, and that count the largest read."""

    def __init__(self, array, good_reads):
        self.array = array
        self.shape = array.shape
        self.left = good_reads
        self.largest = 0

    def __getitem__(self, rows):
        assert (np.diff(rows) >= 0).all()
        self.left = self.left - 1
        self.largest = max(self.largest, len(rows))
        return self.array[rows] if self.left >= 0 else np.full_like(self.array[rows], np.nan)


def assert_same(ours, theirs):
    jax.tree.map(np.testing.assert_array_equal, ours, theirs)


def test_held_out_metrics_are_those_of_the_returned_crosscoder(corpus, run):
    x, documents = corpus
    crosscoder = run[0].crosscoder
    metrics = run[0].held_out
    held = x[data.split_documents(documents, 0.05, SETTINGS.seed)[1]].astype(np.float32)
    error = np.square(crosscoder.reconstruct(held) - held).sum(axis=(0, 2))
    energy = np.square(held - crosscoder.normalisation.mean).sum(axis=(0, 2))
    active = literal_code(crosscoder, held) > 0
    np.testing.assert_allclose(metrics["normalised_mse_by_layer"], error / energy, rtol=1e-4)
    np.testing.assert_allclose(metrics["active_by_layer"], active.sum(axis=2).mean(axis=0))
    np.testing.assert_allclose(crosscoder.encode(held), literal_code(crosscoder, held), atol=1e-5)
    assert metrics["active_per_token"] == pytest.approx(active.sum() / len(held))
    assert metrics["dead_rate"] == np.mean(~active.any(axis=(0, 1)))
    assert metrics["tokens"] == len(held) == 150
    assert metrics["normalised_mse"] < 0.5


def test_decoder_columns_have_a_mean_norm_of_one(run):
    norms = np.linalg.norm(run[0].crosscoder.weights.decoder, axis=-1)
    np.testing.assert_allclose(norms.mean(axis=0), 1, rtol=1e-5)


def test_alpha_warms_up_and_is_then_steered_to_the_target(run):
    history = json.loads(json.dumps(run[0].history, allow_nan=False))
    alpha = history["train"]["alpha"]
    np.testing.assert_allclose(alpha[:61], np.linspace(0, 5e-3, 61))
    assert history["train"]["active_per_layer"][60] > 9
    assert np.mean(history["train"]["active_per_layer"][-20:]) == pytest.approx(6, rel=0.1)
    assert history["held_out"]["step"] == list(range(0, 301, 30))


def test_a_reloaded_crosscoder_is_the_same(run, tmp_path):
    moved = shutil.copytree(run[1], tmp_path / "moved")
    assert_same(load_crosscoder(moved), run[0].crosscoder)


def test_a_stopped_run_keeps_a_usable_checkpoint_and_resumes_exactly(corpus, run, tmp_path):
    x, documents = corpus
    unbroken = run[0]
    faulty = Faulty(x, good_reads=190)
    with pytest.raises(InputError, match=r"not finite at step 1[789]"):
        train(faulty, documents, SETTINGS, tmp_path, checkpoint_every=75)
    assert faulty.largest <= 1024
    assert [path.name for path in tmp_path.iterdir()] == ["150"]
    middle = load_crosscoder(tmp_path)
    raw = x[:500].astype(np.float32)
    assert_same(middle.normalisation, unbroken.crosscoder.normalisation)
    assert (np.square(middle.reconstruct(raw) - raw).mean(0).sum(1) < raw.var(0).sum(1) / 2).all()

    # Too few reads to start again from step 0.
    resumed = train(Faulty(x, good_reads=180), documents, SETTINGS, tmp_path, checkpoint_every=75)
    assert_same(resumed.crosscoder, unbroken.crosscoder)
    assert (resumed.history, resumed.held_out) == (unbroken.history, unbroken.held_out)


def test_a_checkpoint_of_another_run_is_refused_and_kept(corpus, run):
    x, documents = corpus
    with pytest.raises(InputError, match="different learning_rate"):
        train(x, documents, SETTINGS.model_copy(update={"learning_rate": 1e-4}), run[1])
    with pytest.raises(InputError, match="different activations"):
        train(x[::-1], documents, SETTINGS, run[1])
    assert_same(load_crosscoder(run[1]), run[0].crosscoder)


def test_a_missing_or_newer_checkpoint_is_refused(run, tmp_path):
    for missing in (tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match="no crosscoder checkpoint"):
            load_crosscoder(missing)
    record = shutil.copytree(run[1], tmp_path / "newer") / "300" / "run" / "metadata"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"version": 99}))
    with pytest.raises(InputError, match="format 99"):
        load_crosscoder(tmp_path / "newer")


def test_mixed_precision_learns_as_well_and_keeps_float32_state(corpus, run):
    settings = SETTINGS.model_copy(update={"dtype": "bfloat16"})
    mixed = train(*corpus, settings)
    assert mixed.held_out["normalised_mse"] == pytest.approx(
        run[0].held_out["normalised_mse"], rel=0.15
    )
    shapes = Stepper(settings, mixed.crosscoder.normalisation, training_mesh(48)).state_shapes
    assert {array.dtype.name for array in jax.tree.leaves(shapes) if array.ndim} == {"float32"}


def test_the_printed_form_trains_without_a_bias(corpus, tmp_path):
    changes = {"decoder": "source", "bias": False, "steps": 60, "target_active": None}
    training = train(*corpus, SETTINGS.model_copy(update=changes), tmp_path)
    assert not training.crosscoder.weights.bias.any()
    assert training.held_out["normalised_mse"] < 0.5
    assert load_crosscoder(tmp_path).form == "source"


@pytest.mark.parametrize(
    "change",
    [
        {"features": 0},
        {"features": 2**40},
        {"steps": 1.5},
        {"batch_tokens": -1},
        {"learning_rate": 0},
        {"sparsity": float("nan")},
        {"weight_decay": "0"},
        {"target_active": 2**15},
        {"decoder": "both"},
        {"bias": "no"},
        {"held_out_fraction": 1},
        {"seed": -1},
    ],
)
def test_bad_settings_are_named(change):
    with pytest.raises(InputError, match=next(iter(change))):
        TrainSettings(**change)


def test_importing_loads_neither_orbax_nor_pallas():
    script = "import sys, latent_jax.crosscoder; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"orbax.checkpoint", "jax.experimental.pallas"} & set(modules)
