"""Checkpoints with the shapes of the Hub's models, and no weights."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import jax
import ml_dtypes
import numpy as np

from latent_jax import models
from latent_jax.models import model as loading
from latent_jax.models.families import read_architecture
from latent_jax.models.parameters import Parts, parameter_shapes
from latent_jax.models.tensors import Tensor

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from model_shapes import MODEL_SHAPES
from random_model import SMALL, write_random_model


@contextlib.contextmanager
def in_place_of_the_hub(folder: Path) -> Iterator[set[tuple[int, ...]]]:
    """Yields the shapes of the weight matrices of all the models that have been opened."""
    small = models.open_checkpoint(str(write_random_model(SMALL, folder)))
    matrices: set[tuple[int, ...]] = set()

    def tensor(array: jax.ShapeDtypeStruct) -> Tensor:
        if array.ndim > 1:
            matrices.add(array.shape)
        return Tensor(array.shape, lambda: np.broadcast_to(ml_dtypes.bfloat16(0), array.shape))

    def open_checkpoint(name: str, revision: str | None = None) -> models.Checkpoint:
        architecture = read_architecture(MODEL_SHAPES[Path(name).name.removesuffix("-Instruct")])
        tensors = Parts(**jax.tree.map(tensor, vars(parameter_shapes(architecture))))
        return dataclasses.replace(
            small, name=name, architecture=architecture, tensors=tensors, local_files=()
        )

    with (
        mock.patch.object(models, "preview_checkpoint", open_checkpoint),
        mock.patch.object(loading, "open_checkpoint", open_checkpoint),
    ):
        yield matrices
