"""Run with 8 devices: prints how far results on a 2 × 4 mesh are from those of one device."""

import json
import sys

import jax
import numpy as np

from latent_jax.crosscoder import TrainSettings, load_crosscoder, train
from latent_jax.crosscoder.mesh import feature_shardings, training_mesh
from latent_jax.crosscoder.step import Stepper
from tests.crosscoder.reference import identity_normalisation, literal_loss, random_weights


def distance(ours, theirs):
    pairs = zip(*(jax.device_get(jax.tree.leaves(t)) for t in (ours, theirs)), strict=True)
    return max(float(np.abs(a - b).max() / np.abs(b).max()) for a, b in pairs)


def main(directory):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(205, 3, 12)).astype(np.float32)
    eight = jax.make_mesh((2, 4), ("data", "features"))
    one = jax.make_mesh((1, 1), ("data", "features"), devices=jax.devices()[:1])
    settings = TrainSettings(features=64, steps=4, batch_tokens=51, learning_rate=1e-3)
    mesh = training_mesh(settings.features, eight)
    found = {}

    stepper = Stepper(settings, identity_normalisation(3, 12), mesh)
    for name, offset in {"sparse": -2.5, "dense": 0}.items():
        weights = random_weights(rng, 3, 64, 12, offset)
        expected = jax.jit(jax.grad(literal_loss), static_argnums=3)(weights, x, 0.1, "target")
        weights = jax.device_put(weights, feature_shardings(weights, mesh))
        gradient, _ = stepper.accumulate(stepper.zero_gradient(weights), weights, x, 0.1)
        mean = [sum(np.split(np.asarray(shards), 2)) / len(x) for shards in gradient]
        found[name] = distance(mean, expected)

    documents = np.arange(len(x)) // 5
    wide = train(x, documents, settings, directory, mesh=eight)
    narrow = train(x, documents, settings, mesh=one)
    losses = [np.array(run.history["train"]["loss"]) for run in (wide, narrow)]
    found["training"] = distance((wide.crosscoder, losses[0]), (narrow.crosscoder, losses[1]))
    found["loaded"] = distance(load_crosscoder(directory), wide.crosscoder)
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1])
