"""What the machine offers: devices, their memory, and the number format that suits them."""

import os
import shutil
from pathlib import Path

import jax
import psutil
from jax.experimental.compilation_cache import compilation_cache


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def local_count() -> int:
    return jax.local_device_count()


def kinds() -> list[str]:
    """The kind of each device, on all hosts."""
    return [device.device_kind for device in jax.devices()]


def describe() -> str:
    return f"{len(kinds())} × {kinds()[0]}, with {device_memory() / 1e9:.0f} GB each"


def resolve_dtype(dtype: str) -> str:
    """`auto` is bfloat16 on a TPU or a GPU from Ampere on, else float32: float16 can overflow."""
    if dtype != "auto":
        return dtype
    device = jax.local_devices()[0]
    if device.platform == "gpu":
        return "bfloat16" if float(device.compute_capability) >= 8 else "float32"
    return "float32" if on_cpu() else "bfloat16"


def device_memory() -> int:
    """Bytes of memory for each device. Virtual CPU devices share the host's."""
    if on_cpu():
        return psutil.virtual_memory().total // jax.local_device_count()
    return (jax.local_devices()[0].memory_stats() or {})["bytes_limit"]


def cache_compilations() -> None:
    """Keeps compiled programs for later processes, unless JAX already has a place for them."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "latent-jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        compilation_cache.reset_cache()  # An earlier compilation would have left it switched off.


def unused_gpu_warning() -> str | None:
    """What to tell a user whose GPU JAX cannot use."""
    if on_cpu() and not jax.config.values["jax_platforms"] and shutil.which("nvidia-smi"):
        return "JAX cannot use this machine's NVIDIA GPU: install the extra 'cuda'."
    return None
