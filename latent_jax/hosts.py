"""Several hosts that run one job together, through `jax.distributed`."""

from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding

# Arrays cross between hosts through the devices, so they go in pieces.
_PIECE_BYTES = 2**26
_A_YEAR_IN_MILLISECONDS = 365 * 24 * 3600 * 1000


def connect(coordinator: str, count: int, index: int) -> None:
    """Joins the job. Call it on every host, before anything else uses JAX.

    Nothing is detected, because detection asks cloud metadata addresses.

    Args:
        coordinator: `HOST:PORT` of host 0.
        count: How many hosts there are.
        index: This host's number, from 0.
    """
    if jax.distributed.is_initialized():
        return
    loopback = coordinator.startswith(("127.", "localhost:"))
    jax.distributed.initialize(
        coordinator,
        count,
        index,
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator if loopback else None,
    )


def count() -> int:
    return jax.process_count()


def index() -> int:
    return jax.process_index()


def leads() -> bool:
    """Whether this is host 0, which alone writes results."""
    return index() == 0


def post(name: str, message: str) -> None:
    """Leaves a message for the other hosts, if there are any. Each name serves once."""
    if count() > 1:
        _coordinator().key_value_set(name, message)


def wait_for(name: str) -> str:
    """A message from `post`. If its host dies first, `jax.distributed` ends this one too."""
    return _coordinator().blocking_key_value_get(name, _A_YEAR_IN_MILLISECONDS)


def _coordinator() -> Any:
    from jax._src import distributed  # JAX has no public name for it. Orbax uses this one too.

    return distributed.global_state.client


def replicate(array: jax.typing.ArrayLike, mesh: Mesh) -> jax.Array:
    """An array that every host has, on every device of a mesh."""
    whole = np.asarray(array)
    return jax.make_array_from_callback(whole.shape, NamedSharding(mesh, jax.P()), lambda _: whole)


def fetch(array: jax.Array) -> np.ndarray:
    """The whole of an array, wherever its parts lie. Every host calls this, and gets it."""
    if array.is_fully_addressable or array.is_fully_replicated:
        return jax.device_get(array)
    return multihost_utils.process_allgather(array, tiled=True)


def concatenate(own: jax.Array) -> jax.Array:
    """Every host's array end to end, in the order of the hosts, and still on their own devices.

    Args:
        own: Of one shape on all hosts, and split along its first axis over this host's devices.
    """
    if count() == 1:
        return own
    assert isinstance(own.sharding, NamedSharding)
    local = own.sharding.mesh

    def sharding(devices: list[jax.Device]) -> NamedSharding:
        grid = np.array(devices).reshape(-1, *local.axis_sizes[1:])
        return NamedSharding(Mesh(grid, local.axis_names), jax.P(local.axis_names[0]))

    by_host = sorted(jax.devices(), key=lambda device: device.process_index)
    shape = count() * len(own), *own.shape[1:]
    parts = [shard.data for shard in own.addressable_shards]
    whole = jax.make_array_from_single_device_arrays(shape, sharding(by_host), parts)
    # The chips of a TPU pod are not numbered host by host.
    return jax.device_put(whole, sharding(jax.devices()))


def gather(array: np.ndarray) -> list[np.ndarray]:
    """Every host's array, in the order of the hosts. They may differ in their first axis."""
    if jax.process_count() == 1:
        return [array]
    own = np.ascontiguousarray(array).ravel().view(np.uint8)
    rows = multihost_utils.process_allgather(np.int32(len(array))).tolist()
    sizes = [count * array.itemsize * np.prod(array.shape[1:], dtype=int) for count in rows]
    # Powers of two, so that few shapes are compiled.
    piece = min(_PIECE_BYTES, 1 << int(max(sizes)).bit_length())
    padded = np.pad(own, (0, (max(sizes) // piece + 1) * piece - len(own)))
    everyone = np.hstack([multihost_utils.process_allgather(p) for p in padded.reshape(-1, piece)])
    return [
        data[:size].view(array.dtype).reshape(count, *array.shape[1:])
        for data, size, count in zip(everyone, sizes, rows, strict=True)
    ]
