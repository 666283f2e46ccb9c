"""Jobs that the tests run in processes of their own: `python -m tests.scale.jobs JOB FOLDER`."""

import sys
import time
from pathlib import Path

import jax
import numpy as np

from latent_jax import devices, hosts, presence
from latent_jax.crosscoder import Crosscoder, TrainSettings, top_activations, train
from latent_jax.crosscoder.firings import Firings, firings
from latent_jax.crosscoder.mesh import training_mesh
from latent_jax.crosscoder.step import Stepper, training_bytes
from latent_jax.files import ArrayFolder
from latent_jax.rules import count_rules, document_levels
from latent_kernels import tuning
from tests.crosscoder.lowering import lowered_parts
from tests.crosscoder.reference import identity_normalisation, random_weights


def training(folder, steps=60):
    x = np.random.default_rng(0).normal(size=(600, 3, 12)).astype(np.float32)
    settings = TrainSettings(
        features=64, steps=steps, batch_tokens=51, learning_rate=1e-3, target_active=3.0
    )
    run = train(x, np.arange(len(x)) // 5, settings, folder and folder / "checkpoints", 5)
    return run.crosscoder.weights._asdict() | {"loss": run.history["train"]["loss"]}


def count(folder):
    rng = np.random.default_rng(0)
    levels = rng.integers(1, 6, (90, 150)) * (rng.random((90, 150)) < 0.6)
    registry = count_rules(levels, 20, store=folder and SlowFolder(folder / "shifts"))
    rules = [*registry.top(2, 20), *registry.sample(2, 50)]
    histograms = [registry.histogram(1), registry.histogram(2)]
    return {"histograms": histograms, "rules": [(*r.premises, *r[1:4]) for r in rules]}


def applying():
    """Three blocks of features on two chunks. Strengths are given as their bits."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2500, 2, 12)).astype(np.float32)
    documents, positions = np.divmod(np.arange(len(x)), 50)
    crosscoder = Crosscoder(random_weights(rng, 2, 600, 12, -2.5), identity_normalisation(2, 12))
    floors = np.linspace(0, 1, 600)
    strengths, rows = top_activations(crosscoder, x, documents, 5)
    fired = Firings(*map(np.hstack, zip(*firings(crosscoder, x, documents, floors), strict=True)))
    reading = presence.Reading(x, documents, positions, 50, str)
    return {
        "top": [strengths.view(np.int32), rows],
        "fired": [fired.rows, fired.features, fired.strengths.view(np.int32)],
        "first": presence.first_positions(crosscoder, reading, floors),
        "levels": document_levels(crosscoder, x, documents, 50),
    }


def both(folder):
    return training(folder, steps=3) | count(folder) | applying()


def widest(_):
    """The bytes that each part of a step takes on a device, at Qwen2.5-14B's width."""
    settings = TrainSettings(dtype="bfloat16")
    mesh = training_mesh(2**15)
    layers = 8
    width = 5120
    stepper = Stepper(settings, identity_normalisation(layers, width), mesh)
    state = stepper.state_shapes
    gradient = stepper.zero_gradient.eval_shape(state.weights)
    programs = [part.compile() for part in lowered_parts(stepper).values()]
    resident = sum(4 * array.size for array in jax.tree.leaves((state, gradient))) // mesh.size
    extra = [
        m.temp_size_in_bytes + m.output_size_in_bytes - m.alias_size_in_bytes
        for m in (program.memory_analysis() for program in programs)
    ]
    # The rounded tables stay, and so do the residuals and bits of two micro-batches.
    peak = resident + extra[0] + 2 * 2 * stepper._tokens * layers * width + max(extra[1:])
    return {"peak": peak, "forecast": training_bytes(settings, layers, width, mesh)}


class SlowFolder(ArrayFolder):
    def __setitem__(self, name, arrays):
        super().__setitem__(name, arrays)
        time.sleep(0.02)


if __name__ == "__main__":
    job, folder, *team = sys.argv[1:]
    if team:
        hosts.connect(team[0], 2, int(team[1]))
    devices.cache_compilations()
    tuning.COUNT_XLA.values["cpu"] = tuning.COUNT_XLA()._replace(rows=16, columns=32, shift=1)
    np.savez(Path(folder) / f"result-{jax.process_index()}.npz", **globals()[job](Path(folder)))
