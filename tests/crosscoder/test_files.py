"""Checkpoints and the exported file, on disk."""

import gc
import os
import shutil
import stat
import tracemalloc

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest

from latent_jax.crosscoder import (
    Crosscoder,
    Stored,
    TrainSettings,
    checkpoints,
    load_crosscoder,
    save_crosscoder,
    train_from,
    training_mesh,
)
from latent_jax.crosscoder.step import Stepper
from latent_jax.errors import DamagedFile
from tests.crosscoder.reference import identity_normalisation, random_weights

SETTINGS = TrainSettings(features=64, steps=2, batch_tokens=16)
DAMAGE = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: os.truncate(file, 0),
    "halved": lambda file: os.truncate(file, file.stat().st_size // 2),
    "one byte short": lambda file: os.truncate(file, file.stat().st_size - 1),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder with one checkpoint, and the two ways to read such a folder."""
    x = np.random.default_rng(0).normal(size=(200, 2, 16)).astype(np.float32)
    source = Stored(x, np.arange(200) // 5, SETTINGS)
    directory = tmp_path_factory.mktemp("checkpoints")
    train_from(source, SETTINGS, directory)
    shapes = Stepper(SETTINGS, source.normalisation, training_mesh(64)).state_shapes

    def restore(path):
        store = checkpoints.Checkpoints(path, SETTINGS, source.normalisation, source.fingerprint)
        try:
            return store.restore(shapes)
        finally:
            store.close()

    return directory, {"restore": restore, "load": load_crosscoder}


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("reader", ["restore", "load"])
def test_damage_to_any_file_is_found_or_changes_nothing(reader, damage, saved, tmp_path, capfd):
    """Orbax also leaves markers and superseded indexes, which no reader needs."""
    directory, readers = saved
    expected = readers[reader](directory)
    refused = set()
    files = [file.relative_to(directory) for file in directory.rglob("*") if file.is_file()]
    for index, file in enumerate(files):
        copy = shutil.copytree(directory, tmp_path / str(index))
        DAMAGE[damage](copy / file)
        try:
            found = readers[reader](copy)
        except DamagedFile as error:
            assert error.path == copy
            refused.add(file)
        else:
            jax.tree.map(np.testing.assert_array_equal, found, expected)
    needed = {"run", "model"} if reader == "load" else {"run", "model", "optimiser", "tracker"}
    assert {file.parts[1] for file in refused} == needed
    weights = [file for file in files if file.parts[1] == "model"]
    if damage != "one byte short":  # A file of weights may end with a superseded index.
        assert max(weights, key=lambda file: (directory / file).stat().st_size) in refused
    gc.collect()
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize("item", ["run", "model", "optimiser", "tracker"])
def test_a_missing_folder_is_damage(item, saved, tmp_path):
    directory, readers = saved
    copy = shutil.copytree(directory, tmp_path / "copy")
    shutil.rmtree(copy / "2" / item)
    with pytest.raises(DamagedFile):
        readers["restore"](copy)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (MemoryError(), MemoryError),
        (jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory"), RuntimeError),
        (ValueError("RESOURCE_EXHAUSTED: Too many open files"), (ValueError, OSError)),
        (PermissionError(), PermissionError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
@pytest.mark.parametrize(
    "place",
    [(ocp.CheckpointManager, "restore"), (checkpoints, "_read_ends")],
    ids=["read", "check"],
)
def test_a_failure_of_the_machine_is_not_damage(place, error, expected, saved, monkeypatch):
    def fail(*arguments, **options):
        raise error

    directory, readers = saved
    monkeypatch.setattr(*place, fail)
    for read in readers.values():
        with pytest.raises(expected) as raised:
            read(directory)
        assert raised.type is not DamagedFile


@pytest.mark.parametrize("umask", [0o022, 0o002, 0o077])
def test_the_export_follows_the_umask_and_copies_no_weights(umask, tmp_path):
    weights = random_weights(np.random.default_rng(0), 2, 4096, 64, 0)
    crosscoder = Crosscoder(weights, identity_normalisation(2, 64))
    file = tmp_path / "crosscoder.safetensors"
    before = os.umask(umask)
    tracemalloc.start()
    try:
        save_crosscoder(crosscoder, file)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        os.umask(before)
    assert stat.S_IMODE(file.stat().st_mode) == 0o666 & ~umask
    assert list(tmp_path.iterdir()) == [file]
    if jax.default_backend() == "cpu":  # An accelerator's weights must first come to the host.
        assert peak < weights.encoder.nbytes / 4
    jax.tree.map(np.testing.assert_array_equal, load_crosscoder(file), crosscoder)
