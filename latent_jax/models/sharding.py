"""How a model is spread over a (data, model) mesh.

The model axis splits the heads and the MLP's hidden units, so a block sums over it twice.
"""

import dataclasses
import math
from collections.abc import Hashable

import jax
import numpy as np
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from latent_jax import devices
from latent_jax.errors import InputError
from latent_jax.models.architecture import Architecture
from latent_jax.models.parameters import count_parameters

# The rest is for activations and statistics.
_MEMORY_SHARE_FOR_WEIGHTS = 0.6

# Parameters that are split along their rows, and along their columns.
_SPLIT_OUTPUTS = {"query", "key", "value", "gate", "up", "logits"}
_SPLIT_INPUTS = {"output", "down", "tokens"}


def fits(weight_bytes: int, model_shards: int) -> bool:
    """Whether each device can hold its share of the weights, and still have room to compute."""
    return weight_bytes / model_shards <= _MEMORY_SHARE_FOR_WEIGHTS * devices.device_memory()


def make_mesh(architecture: Architecture, weight_bytes: int, model_shards: int | None) -> Mesh:
    """This host's devices. By default the model is split only as far as it must be to fit."""
    most = math.gcd(jax.local_device_count(), architecture.kv_heads, architecture.hidden)
    possible = [count for count in range(1, most + 1) if most % count == 0]
    if model_shards is None:
        model_shards = next((count for count in possible if fits(weight_bytes, count)), most)
    if model_shards not in possible:
        raise InputError(
            f"on these devices the model splits into {' or '.join(map(str, possible))} shards, "
            f"not {model_shards}"
        )
    return Mesh(np.reshape(jax.local_devices(), (-1, model_shards)), ("data", "model"))


@dataclasses.dataclass(frozen=True)
class Placement:
    """Where a model's weights go.

    Attributes:
        streamed: Whether the devices hold one block at a time.
        device_bytes: The weights that each device holds at once.
    """

    mesh: Mesh
    streamed: bool
    device_bytes: int


def place(
    architecture: Architecture, dtype: np.dtype, stream_layers: bool | None, shards: int | None
) -> Placement:
    """By default, layers are streamed only if the model does not fit however it is split."""
    held = count_parameters(architecture) * dtype.itemsize
    mesh = make_mesh(architecture, held, shards)
    if stream_layers is None:
        stream_layers = not fits(held, mesh.shape["model"])
    if stream_layers:
        table = architecture.vocabulary * architecture.width * dtype.itemsize
        tables = table if architecture.tied_head else 2 * table
        held = table + 2 * (held - tables) // architecture.blocks  # One block, and the next.
    return Placement(mesh, stream_layers, held // mesh.shape["model"])


def partition(path: tuple[Hashable, ...], shape: tuple[int, ...], mesh: Mesh) -> P:
    """How one parameter is split."""
    if _SPLIT_OUTPUTS.intersection(path):
        axis = max(len(shape) - 2, 0)
    elif _SPLIT_INPUTS.intersection(path) and len(shape) > 1:
        axis = len(shape) - 1
    else:
        return P()
    if shape[axis] % mesh.shape["model"]:
        return P()  # Only a vocabulary can fail to divide, and then the head stays whole.
    whole_axes = [None] * axis
    return P(*whole_axes, "model")


def one_shard(architecture: Architecture, mesh: Mesh) -> Architecture:
    """The part of a block that one device holds."""
    shards = mesh.shape["model"]
    return dataclasses.replace(
        architecture,
        heads=architecture.heads // shards,
        kv_heads=architecture.kv_heads // shards,
        hidden=architecture.hidden // shards,
    )
