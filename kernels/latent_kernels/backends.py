"""Chooses the version of a kernel that suits the device, and remembers the choice."""

import os
import warnings
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import jax

from latent_kernels import tuning

Backend = Literal["xla", "gpu", "tpu"]

_chosen: dict[str, Backend] = {}


def native_backend() -> Backend:
    """The Pallas back end for this machine, or XLA. Our GPU kernels use Hopper's `wgmma`.

    LATENT_JAX_KERNELS=xla in the environment turns Pallas off.
    """
    device = jax.local_devices()[0]
    if os.environ.get("LATENT_JAX_KERNELS") == "xla":
        return "xla"
    if device.platform == "tpu":
        return "tpu"
    if device.platform == "gpu" and device.compute_capability == "9.0":
        return "gpu"
    return "xla"


def choose_backend(
    operation: str,
    check: Callable[[Backend], None],
    versions: Collection[Backend] = ("gpu", "tpu"),
) -> Backend:
    """The back end for `operation`, settled on first use.

    Pallas versions that `tuning.UNTIMED` names need LATENT_JAX_KERNELS=pallas in the environment.

    Args:
        operation: The name under which `backends_used` reports the choice.
        check: Runs a back end on a small input, and raises unless it agrees with XLA. A Pallas
            kernel that fails gives way to XLA, with a warning.
        versions: The Pallas back ends that the operation has.
    """
    if operation not in _chosen:
        backend = native_backend()
        requested = os.environ.get("LATENT_JAX_KERNELS") == "pallas"
        if backend not in versions or (operation in tuning.UNTIMED() and not requested):
            backend = "xla"
        if backend != "xla":
            # First use is often inside `jit`. Another thread is outside that trace.
            with ThreadPoolExecutor(1) as pool:
                failure = pool.submit(check, backend).exception()
            if failure is not None:
                warnings.warn(
                    f"the {backend} kernel of {operation} failed its check, so XLA runs in its "
                    f"place: {failure}",
                    stacklevel=2,
                )
                backend = "xla"
        _chosen[operation] = backend
    return _chosen[operation]


def backends_used() -> dict[str, Backend]:
    """The back end of each operation that this process has used."""
    return dict(_chosen)
