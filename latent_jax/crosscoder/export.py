"""A trained crosscoder as one safetensors file, and loading one from wherever it is kept."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from latent_jax.crosscoder.dictionary import Weights
from latent_jax.crosscoder.model import Crosscoder, Normalisation
from latent_jax.crosscoder.tap import Tap
from latent_jax.errors import InputError, first_line

FILE_NAME = "crosscoder.safetensors"
FORMAT_VERSION = 1

_TENSORS = Weights._fields + Normalisation._fields


def save_crosscoder(crosscoder: Crosscoder, path: str | os.PathLike) -> None:
    """Writes `encoder`, `bias`, `decoder`, `mean` and `scale`, and the rest as metadata."""
    arrays = crosscoder.weights._asdict() | crosscoder.normalisation._asdict()
    tap = None if crosscoder.tap is None else dataclasses.asdict(crosscoder.tap)
    about = {"format_version": FORMAT_VERSION, "form": crosscoder.form, "tap": tap}
    tensors = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    partial = Path(path).with_name(f".{Path(path).name}.partial")
    try:
        # safetensors makes its file private. An empty one shows the mode that any other would get.
        partial.unlink(missing_ok=True)
        partial.touch()
        mode = partial.stat().st_mode
        safetensors.numpy.save_file(tensors, partial, {"latent_jax": json.dumps(about)})
        if partial.stat().st_mode != mode:  # A file system without modes may refuse to set one.
            partial.chmod(mode)
        partial.replace(path)
    except safetensors.SafetensorError as error:
        raise OSError(f"the crosscoder could not be written: {first_line(error)}") from error
    finally:
        partial.unlink(missing_ok=True)


def load_crosscoder(path: str | os.PathLike) -> Crosscoder:
    """Opens a run folder, a safetensors file, or the newest checkpoint in a folder of them."""
    file = Path(path).expanduser()
    if (file / FILE_NAME).exists():
        file /= FILE_NAME
    if not file.is_file():
        from latent_jax.crosscoder import checkpoints  # Orbax is slow to import.

        return checkpoints.load(file)
    return jax.device_put(read_crosscoder(file))


def read_crosscoder(file: Path) -> Crosscoder:
    """That of a safetensors file, with its arrays on the host."""
    try:
        with safetensors.safe_open(file, "numpy") as stored:
            about = json.loads(stored.metadata()["latent_jax"])
            if about["format_version"] > FORMAT_VERSION:
                raise InputError(f"{file} was written by a newer latent-jax: upgrade to read it")
            arrays = {name: stored.get_tensor(name) for name in _TENSORS}
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise InputError(f"{file} is not a whole crosscoder: {first_line(error)}") from error
    weights = Weights(arrays["encoder"], arrays["bias"], arrays["decoder"])
    normalisation = Normalisation(arrays["mean"], arrays["scale"])
    return Crosscoder(weights, normalisation, about["form"], _read_tap(about["tap"]))


def _read_tap(fields: dict[str, Any] | None) -> Tap | None:
    if not fields:
        return None
    return Tap(
        model=fields["model"],
        revision=fields["revision"],
        dtype=fields["dtype"],
        layers=tuple(fields["layers"]),
        median_norms=tuple(fields["median_norms"]),
    )
