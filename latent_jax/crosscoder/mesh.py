"""How training is laid out over devices: tokens along one axis, features along the other."""

import math
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from latent_jax.errors import InputError

DATA = "data"
FEATURES = "features"


def training_mesh(features: int, mesh: Mesh | None = None) -> Mesh:
    """Checks `mesh`. The default shards the features, and so the memory, as widely as it can."""
    if mesh is None:
        feature_shards = math.gcd(features, jax.device_count())
        devices = np.array(jax.devices()).reshape(-1, feature_shards)
        return Mesh(devices, (DATA, FEATURES))
    if set(mesh.axis_names) != {DATA, FEATURES}:
        raise InputError(f"the mesh needs the axes {(DATA, FEATURES)}, not {mesh.axis_names}")
    if features % mesh.shape[FEATURES]:
        raise InputError(f"{features} features do not divide among {mesh.shape[FEATURES]} devices")
    # `jax.make_mesh` gives explicit axes, which would follow the weights into the caller's code.
    return Mesh(mesh.devices, mesh.axis_names)


def sum_over(axis: str, tree: Any) -> Any:
    """`lax.psum`, without the copies that XLA makes even for an axis of one device."""
    return tree if jax.lax.axis_size(axis) == 1 else jax.lax.psum(tree, axis)


def feature_specs(tree: Any) -> Any:
    """Splits every [L, C, ...] array of `tree` by feature, and copies its scalars."""
    return jax.tree.map(lambda array: P(None, FEATURES) if array.ndim else P(), tree)


def feature_shardings(tree: Any, mesh: Mesh) -> Any:
    return jax.tree.map(lambda spec: NamedSharding(mesh, spec), feature_specs(tree))
