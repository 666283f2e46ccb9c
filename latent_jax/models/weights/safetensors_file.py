"""Reads the tensors of a safetensors file, one at a time."""

import json
from collections.abc import Iterator
from pathlib import Path

import safetensors

from latent_jax.models.tensors import Tensor
from latent_jax.models.weights.files import FLOAT_TYPES, damaged, float_tensor, unsupported_type


def list_tensors(path: Path, buffers: tuple[str, ...]) -> Iterator[tuple[str, Tensor]]:
    """Each name and tensor, but for the names that end in one of `buffers`.

    The library checks the file. We read its bytes, since it gives NumPy no float8.
    """
    try:
        safetensors.safe_open(path, "numpy")
    except (safetensors.SafetensorError, OSError) as error:
        raise damaged(path, error) from error
    with path.open("rb") as file:
        header_bytes = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(header_bytes))
        data_start = file.tell()
    for name, entry in header.items():
        if name == "__metadata__" or name.endswith(buffers):
            continue
        if entry["dtype"] not in FLOAT_TYPES:
            raise unsupported_type(path, name, entry["dtype"])
        offset = data_start + entry["data_offsets"][0]
        yield name, float_tensor(path, offset, tuple(entry["shape"]), entry["dtype"])
