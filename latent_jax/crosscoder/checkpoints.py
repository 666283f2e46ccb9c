"""Orbax checkpoints. Each one is enough to resume training, or to load the crosscoder."""

import contextlib
import dataclasses
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp

from latent_jax.crosscoder.model import Crosscoder, Normalisation, Weights, rescale
from latent_jax.crosscoder.settings import TrainSettings
from latent_jax.crosscoder.step import State
from latent_jax.crosscoder.tracking import Tracker
from latent_jax.errors import InputError, first_line

FORMAT_VERSION = 1


class Checkpoints:
    """The checkpoints of one run. Saving goes on in the background until `close`."""

    def __init__(
        self,
        directory: str | os.PathLike,
        settings: TrainSettings,
        normalisation: Normalisation,
        corpus: str,
    ) -> None:
        self._directory, self._normalisation = directory, normalisation
        layers, width = normalisation.mean.shape
        self._run: dict[str, Any] = {
            "version": FORMAT_VERSION,
            "settings": settings.model_dump(),
            "layers": layers,
            "width": width,
            "corpus": corpus,
        }
        options = ocp.CheckpointManagerOptions(max_to_keep=1, cleanup_tmp_directories=True)
        self._manager = ocp.CheckpointManager(Path(directory).resolve(), options=options)

    def save(self, state: State, tracker: Tracker) -> None:
        if self._manager.latest_step() == tracker.step:
            return
        model = {"weights": state.weights, "normalisation": self._normalisation}
        items = ocp.args.Composite(
            run=ocp.args.JsonSave(self._run),
            model=ocp.args.StandardSave(model),
            optimiser=ocp.args.StandardSave(state.optimiser),
            tracker=ocp.args.JsonSave(dataclasses.asdict(tracker)),
        )
        with self._writing():
            self._manager.wait_until_finished()
            needed = sum(array.nbytes for array in jax.tree.leaves(state))
            if shutil.disk_usage(self._manager.directory).free < needed:
                raise ValueError(f"the disk has less than its {needed / 1e9:.2g} GB free")
            self._manager.save(tracker.step, args=items, force=True)

    def restore(self, shapes: State) -> tuple[State, Tracker] | None:
        """The newest checkpoint, laid out as `shapes` says, or None if there is none."""
        if (step := self._manager.latest_step()) is None:
            return None
        run = _read_run(self._manager, step)
        saved = run["settings"] | {"activations": run["corpus"]}
        wanted = self._run["settings"] | {"activations": self._run["corpus"]}
        if changed := [name for name in wanted if saved[name] != wanted[name]]:
            raise InputError(
                f"the checkpoint in {self._directory} was trained with different "
                f"{', '.join(changed)}: use another folder"
            )
        model = {"weights": shapes.weights, "normalisation": self._normalisation}
        items = ocp.args.Composite(
            model=ocp.args.StandardRestore(model),
            optimiser=ocp.args.StandardRestore(shapes.optimiser),
            tracker=ocp.args.JsonRestore(),
        )
        found = self._manager.restore(step, args=items)
        return State(found.model["weights"], found.optimiser), Tracker(**found.tracker)

    def close(self) -> None:
        with self._writing():
            self._manager.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # As Orbax reports a failed write
            cause = first_line(error).partition(" [")[0]
            raise OSError(
                f"a checkpoint could not be written, and the last is kept: {cause}"
            ) from error


def load(directory: str | os.PathLike) -> Crosscoder:
    path = Path(directory).resolve()
    if not path.is_dir() or not (steps := ocp.utils.checkpoint_steps(path)):
        raise InputError(f"there is no crosscoder checkpoint in {directory}")
    options = ocp.CheckpointManagerOptions(create=False)
    with ocp.CheckpointManager(path, options=options) as manager:
        run = _read_run(manager, max(steps))
        layers, features, width = run["layers"], run["settings"]["features"], run["width"]
        matrix = _shape(layers, features, width)
        shapes = {
            "weights": Weights(matrix, _shape(layers, features), matrix),
            "normalisation": Normalisation(_shape(layers, width), _shape(layers)),
        }
        items = ocp.args.Composite(model=ocp.args.StandardRestore(shapes))
        model = manager.restore(max(steps), args=items).model
    return Crosscoder(rescale(model["weights"]), model["normalisation"], run["settings"]["decoder"])


def _read_run(manager: ocp.CheckpointManager, step: int) -> dict[str, Any]:
    run = manager.restore(step, args=ocp.args.Composite(run=ocp.args.JsonRestore())).run
    if run["version"] != FORMAT_VERSION:
        raise InputError(
            f"the checkpoint in {manager.directory} has format {run['version']}, "
            f"but this release reads format {FORMAT_VERSION}"
        )
    return run


def _shape(*shape: int) -> Any:
    """Asks for an array on the default device, whatever mesh it was saved from."""
    return jax.ShapeDtypeStruct(shape, jnp.float32, sharding=jnp.zeros(()).sharding)
