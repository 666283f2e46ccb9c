"""The training loop."""

import contextlib
import copy
import dataclasses
import functools
import itertools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from latent_jax import hosts
from latent_jax.crosscoder import data
from latent_jax.crosscoder.loss import Sums
from latent_jax.crosscoder.mesh import DATA, FEATURES, feature_shardings, training_mesh
from latent_jax.crosscoder.model import Crosscoder, rescale
from latent_jax.crosscoder.prefetch import prefetch
from latent_jax.crosscoder.settings import TrainSettings
from latent_jax.crosscoder.sources import Source, Stored
from latent_jax.crosscoder.step import State, Stepper, require_memory, training_bytes
from latent_jax.crosscoder.tracking import History, Tracker, mean_loss, summarise
from latent_jax.errors import InputError
from latent_jax.progress import progress_bar

_HELD_OUT_POINTS = 10
_MOST_STEPS_BETWEEN_POINTS = 100


@dataclasses.dataclass(frozen=True)
class Training:
    """A finished run.

    Attributes:
        crosscoder: Rescaled so that each feature's decoder columns have a mean L2 norm of 1.
            Its weights are split by feature over this host's devices.
        history: Curves under `train` and `held_out`, each a dict of lists: `step`, `loss`,
            `alpha`, `normalised_mse`, `active_per_layer`, `active_per_token` and `dead_rate`.
            On the `train` curve, dead means active on no token of the last steps / 10 batches.
            The `held_out` curve is measured on one fixed batch of held-out tokens, and also has
            `normalised_mse_by_layer` and `active_by_layer`.
        held_out: Final metrics over all held-out tokens. Dead means active on none of them.
    """

    crosscoder: Crosscoder
    history: History
    held_out: dict[str, Any]


def train(
    activations: data.Activations,
    documents: data.Documents,
    settings: TrainSettings,
    checkpoint_dir: str | os.PathLike | None = None,
    checkpoint_every: int = 500,
    mesh: Mesh | None = None,
) -> Training:
    """`train_from` an array: raw residuals of ordinary tokens, and the document of each."""
    source = Stored(activations, documents, settings)
    return train_from(source, settings, checkpoint_dir, checkpoint_every, mesh)


def train_from(
    source: Source,
    settings: TrainSettings,
    checkpoint_dir: str | os.PathLike | None = None,
    checkpoint_every: int = 500,
    mesh: Mesh | None = None,
    watch: Callable[[History], None] = lambda _: None,
) -> Training:
    """Trains a crosscoder, or goes on from the checkpoint in `checkpoint_dir`.

    Every host of a job calls this with the same arguments, and gets the same result.

    Args:
        checkpoint_every: Steps between checkpoints. The last step is always saved.
        mesh: Has the axes `data` and `features`. The default uses every device.
        watch: Is shown the history whenever its held-out curve grows, on another thread.
    """
    if checkpoint_every < 1:
        raise InputError(f"checkpoint_every must be 1 or more, not {checkpoint_every}")
    mesh = training_mesh(settings.features, mesh)
    normalisation = source.normalisation
    layers, width = normalisation.mean.shape
    require_memory(training_bytes(settings, layers, width, mesh))
    stepper = Stepper(settings, normalisation, mesh)
    held, held_rows = source.held_out
    probe_rows = data.sample_rows(held_rows, settings.batch_tokens, settings.seed)
    probe_every = min(math.ceil(settings.steps / _HELD_OUT_POINTS), _MOST_STEPS_BETWEEN_POINTS)

    def measure(rows: data.Rows) -> Sums:
        parts = np.split(rows, range(settings.batch_tokens, len(rows), settings.batch_tokens))
        sums = (
            stepper.accumulate(None, state.weights, batch, 0.0)[1]
            for batch in prefetch(held, parts, mesh)
        )
        return functools.reduce(lambda total, more: jax.tree.map(np.add, total, more), sums)

    with contextlib.ExitStack() as stack:
        store = None
        resumed = None
        if checkpoint_dir is not None:
            from latent_jax.crosscoder.checkpoints import Checkpoints  # Orbax is slow to import.

            store = Checkpoints(checkpoint_dir, settings, normalisation, source.fingerprint)
            stack.callback(store.close)
            resumed = store.restore(stepper.state_shapes)
        if resumed is None:
            state = stepper.initial_state()
            tracker = Tracker.start(settings)
        else:
            state, tracker = resumed
            del resumed
        watcher = stack.enter_context(_Watcher(watch))
        gradient = stepper.zero_gradient(state.weights)
        bar = stack.enter_context(progress_bar("Crosscoder", settings.steps, "step", tracker.step))
        steps = range(tracker.step, settings.steps)
        batches = source.batches(steps, mesh)
        # Nothing keeps a batch once it is used, so that the next can take its memory.
        drawn = list(itertools.islice(batches, 1))
        for step in steps:
            alpha = tracker.alpha(settings)
            gradient, sums = stepper.accumulate(gradient, state.weights, drawn.pop(), alpha)
            # Weights are saved only once they have given a finite loss.
            _require_finite(sums, step)
            if store is not None and step > 0 and step % checkpoint_every == 0:
                store.save(state, tracker)
            if step % probe_every == 0:
                tracker.record("held_out", settings, measure(probe_rows))
                watcher.show(tracker.history)
            state = stepper.update(state, gradient)
            drawn.extend(itertools.islice(batches, 1))
            # The devices have their next work by now, and do it while the host takes note.
            tracker.advance(settings, sums)
            bar.update()
        del gradient
        held_out = measure(held_rows)
        _require_finite(held_out, settings.steps)
        if store is not None:
            store.save(state, tracker)
        tracker.record("held_out", settings, measure(probe_rows))
        watcher.show(tracker.history)
    # Each line frees what the last one held on the devices.
    state = State(rescale(state.weights), ())
    state = State(jax.tree.map(hosts.fetch, state.weights), ())
    shards = math.gcd(settings.features, len(mesh.local_devices))
    local = Mesh(np.reshape(mesh.local_devices, (-1, shards)), (DATA, FEATURES))
    weights = jax.device_put(state.weights, feature_shardings(state.weights, local))
    crosscoder = Crosscoder(weights, jax.device_put(normalisation), settings.decoder)
    return Training(crosscoder, tracker.history, summarise(held_out))


class _Watcher(contextlib.AbstractContextManager):
    """Calls `watch` on a thread of its own. What that raises is raised by the next call here."""

    def __init__(self, watch: Callable[[History], None]) -> None:
        self._watch = watch
        self._pool = ThreadPoolExecutor(1)
        self._last = self._pool.submit(lambda: None)

    def show(self, history: History) -> None:
        self._last.result()
        self._last = self._pool.submit(self._watch, copy.deepcopy(history))

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()
        self._last.result()


def batch_bytes(settings: TrainSettings, layers: int, width: int, itemsize: int) -> int:
    """About how much host memory `train_from` takes at its peak to draw and feed batches.

    What the source holds between steps, such as a shuffle buffer, comes on top.

    Args:
        itemsize: The bytes of one number in the source's activations.
    """
    residuals = settings.batch_tokens * layers * width * itemsize
    row_numbers = 3 * 8 * settings.batch_tokens  # Of two batches, and a copy for the readers
    return residuals + row_numbers


def _require_finite(sums: Sums, step: int) -> None:
    if not math.isfinite(mean_loss(sums, alpha=1.0)):
        raise InputError(
            f"the crosscoder's loss is not finite at step {step}: the learning rate is too high, "
            "or the activations are not finite"
        )
