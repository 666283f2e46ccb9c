"""A whole training run, ours or PyTorch's, on the same real activations, batches and start."""

import time
from typing import Any

import numpy as np


def store_activations(model: str, data: str | None, documents: int, folder: str) -> dict[str, Any]:
    import latent_jax as lj
    from latent_jax.pipeline.store.folder import RunFolder

    config = {"model.name": model, "data.path": data, "data.max_documents": documents}
    lj.audit(config, folder, "activations")
    (stored,) = RunFolder(folder).stored("activations")
    return {"stage": stored}


def train(name: str, stage: Any, recipe: dict[str, Any]) -> dict[str, Any]:
    """Compilation is timed. The loss is that of one held-out batch, at the end."""
    from latent_jax.crosscoder import Stored, TrainSettings, train_from
    from latent_jax.pipeline.residuals import Activations

    activations = Activations(stage)
    settings = TrainSettings(**recipe)
    source = Stored(activations, activations.documents, settings)
    start = time.perf_counter()
    if name == "ours":
        loss = train_from(source, settings).history["held_out"]["loss"][-1]
    else:
        loss = _train_in_torch(source, settings, name)
    return {"seconds": time.perf_counter() - start, "loss": loss}


def _train_in_torch(source: Any, settings: Any, name: str) -> float:
    import jax
    from torch_crosscoder import make_crosscoder

    from latent_jax.crosscoder import data, recipe, training_mesh
    from latent_jax.crosscoder.model import initial_weights

    jax.config.update("jax_platforms", "cpu")  # It only draws the start, and leaves the GPU free.
    (mean, scale) = source.normalisation
    (held, rows) = source.held_out
    key = jax.random.key(settings.seed)
    rates = recipe.learning_rate(settings)(np.arange(settings.steps))
    weights = initial_weights(key, len(mean), settings.features, mean.shape[1], settings.bias)
    model = make_crosscoder(name, list(map(np.array, weights)))
    batches = source.batches(range(settings.steps), training_mesh(settings.features))
    for step, (rate, batch) in enumerate(zip(rates.tolist(), batches, strict=True)):
        inputs = model.put((np.asarray(batch) - mean) / scale[:, None])
        model.step(inputs, settings.sparsity * recipe.warm_up(settings, step), rate)
    probe = held[data.sample_rows(rows, settings.batch_tokens, settings.seed)]
    return model.measure(model.put((probe - mean) / scale[:, None]), settings.sparsity)
