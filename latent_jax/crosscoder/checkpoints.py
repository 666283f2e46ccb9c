"""Orbax checkpoints. Each one is enough to resume training, or to load the crosscoder."""

import contextlib
import dataclasses
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
import tensorstore

from latent_jax.crosscoder.dictionary import Weights
from latent_jax.crosscoder.model import Crosscoder, Normalisation, rescale
from latent_jax.crosscoder.settings import TrainSettings
from latent_jax.crosscoder.step import State
from latent_jax.crosscoder.tracking import Tracker
from latent_jax.errors import DamagedFile, InputError, first_line

FORMAT_VERSION = 1

# How TensorStore's errors begin when a file is missing, short or corrupt.
_DAMAGE_CODES = ("NOT_FOUND", "FAILED_PRECONDITION", "OUT_OF_RANGE", "DATA_LOSS")


class Checkpoints:
    """The checkpoints of one run. Saving goes on in the background until `close`."""

    def __init__(
        self,
        directory: str | os.PathLike,
        settings: TrainSettings,
        normalisation: Normalisation,
        corpus: str,
    ) -> None:
        self._directory = Path(directory)
        self._normalisation = normalisation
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
        """The newest checkpoint, laid out as `shapes` says, or None if there is none.

        Raises:
            DamagedFile: If a file that it needs is missing or cut short.
        """
        step = self._manager.latest_step()
        if step is None:
            return None
        run = _read_run(self._manager, step, self._directory)
        saved = run["settings"] | {"activations": run["corpus"]}
        wanted = self._run["settings"] | {"activations": self._run["corpus"]}
        changed = [name for name in wanted if saved[name] != wanted[name]]
        if changed:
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
        _require_whole(self._directory, step, records=["tracker"], trees=["model", "optimiser"])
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
            raise OSError(
                f"a checkpoint could not be written, and the last is kept: {_cause(error)}"
            ) from error


def load(directory: str | os.PathLike) -> Crosscoder:
    """The crosscoder of the newest checkpoint. Raises `DamagedFile` as `restore` does."""
    directory = Path(directory)
    steps = ocp.utils.checkpoint_steps(directory.resolve()) if directory.is_dir() else []
    if not steps:
        raise InputError(f"there is no crosscoder checkpoint in {directory}")
    step = max(steps)
    options = ocp.CheckpointManagerOptions(create=False)
    with ocp.CheckpointManager(directory.resolve(), options=options) as manager:
        run = _read_run(manager, step, directory)
        layers = run["layers"]
        features = run["settings"]["features"]
        matrix = _shape(layers, features, run["width"])
        shapes = {
            "weights": Weights(matrix, _shape(layers, features), matrix),
            "normalisation": Normalisation(_shape(layers, run["width"]), _shape(layers)),
        }
        items = ocp.args.Composite(model=ocp.args.StandardRestore(shapes))
        _require_whole(directory, step, trees=["model"])
        model = manager.restore(step, args=items).model
    return Crosscoder(rescale(model["weights"]), model["normalisation"], run["settings"]["decoder"])


def _require_whole(
    directory: Path, step: int, records: Sequence[str] = (), trees: Sequence[str] = ()
) -> None:
    """Raises `DamagedFile` unless these JSON records and trees of arrays can be read to the end.

    Orbax cannot be left to find out. Its errors do not tell damage from a lack of memory, and the
    reads that it abandons at the first of them each print a traceback.
    """
    checkpoint = directory.resolve() / str(step)
    try:
        for name in records:
            json.loads((checkpoint / name / "metadata").read_bytes())
        for name in trees:
            _read_ends(checkpoint / name)
    except (FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise DamagedFile(directory) from error
    except ValueError as error:
        if str(error).startswith(_DAMAGE_CODES):
            raise DamagedFile(directory) from error
        raise OSError(f"the checkpoint could not be read: {_cause(error)}") from error


def _read_ends(tree: Path) -> None:
    """Reads a tree's metadata, and the last byte of each chunk of its arrays."""
    for file in [tree / "_METADATA", *tree.glob("array_metadatas/*")]:
        json.loads(file.read_bytes())
    files = {"driver": "file", "path": f"{tree}/"}
    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": files}).result()
    keys = store.list().result()
    if not keys:
        raise FileNotFoundError(f"{tree} has no index of its arrays")
    for key in keys:
        # A chunk whose file is gone reads as empty.
        if not store.read(key, byte_range=slice(-1, None)).result().value:
            raise FileNotFoundError(f"{tree} lacks the file that holds {key.decode()}")


def _cause(error: ValueError) -> str:
    """TensorStore's message, without the details that follow it in brackets."""
    return first_line(error).partition(" [")[0]


def _read_run(manager: ocp.CheckpointManager, step: int, directory: Path) -> dict[str, Any]:
    _require_whole(directory, step, records=["run"])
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
