"""GPUs that are not there: enough of a description for XLA's compiler, which needs no driver."""

import os
from typing import NamedTuple

import jax
from jax.experimental import topologies


class Card(NamedTuple):
    name: str
    capability: tuple[int, int]
    multiprocessors: int
    shared_bytes: int
    cache_bytes: int
    bytes_per_second: int
    memory_bytes: int

    @property
    def usable_bytes(self) -> int:
        """What JAX takes of its memory."""
        share = float(os.environ.get("XLA_PYTHON_CLIENT_MEM_FRACTION", 0.75))
        return int(share * self.memory_bytes)


_A100 = Card("NVIDIA A100-SXM4-80GB", (8, 0), 108, 167936, 40 << 20, 2039 * 10**9, 79 << 30)
CARDS = {
    "H100": Card("NVIDIA H100 80GB HBM3", (9, 0), 132, 233472, 50 << 20, 3352 * 10**9, 79 << 30),
    "A100": _A100,
    "A100-40GB": _A100._replace(
        name="NVIDIA A100-SXM4-40GB", bytes_per_second=1555 * 10**9, memory_bytes=39 << 30
    ),
    "T4": Card("Tesla T4", (7, 5), 40, 65536, 4 << 20, 320 * 10**9, 14_900 << 20),
}


def absent_devices(card: Card, count: int) -> list[jax.Device]:
    """Devices that programs can be compiled for, but not run on."""
    major, minor = card.capability
    target = f"""
        platform_name: "CUDA"
        device_description_str: "{card.name}"
        dnn_version_info {{ major: 9 minor: 12 }}
        runtime_version {{ major: 13 }}
        gpu_device_info {{
            cuda_compute_capability {{ major: {major} minor: {minor} }}
            core_count: {card.multiprocessors}
            fpus_per_core: 128
            clock_rate_ghz: 1.6
            memory_bandwidth: {card.bytes_per_second}
            device_memory_size: {card.memory_bytes}
            l2_cache_size: {card.cache_bytes}
            shared_memory_per_core: {card.shared_bytes}
            shared_memory_per_block: 49152
            shared_memory_per_block_optin: {card.shared_bytes - 1024}
            threads_per_warp: 32
            threads_per_block_limit: 1024
            threads_per_core_limit: 2048
            registers_per_core_limit: 65536
            registers_per_block_limit: 65536
            block_dim_limit_x: 2147483647
            block_dim_limit_y: 65535
            block_dim_limit_z: 65535
        }}"""
    jax.devices()  # Loads the CUDA plug-in.
    topology = topologies.get_topology_desc(
        card.name, "cuda", target_config=target, topology=f"1x1x{count}"
    )
    return topology.devices
