"""The weight files of a model's folder: one file, or the shards that an index lists."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from latent_jax.errors import InputError
from latent_jax.models.tensors import Tensor
from latent_jax.models.weights import pytorch_file, safetensors_file
from latent_jax.models.weights.files import read_json

# In transformers' order of preference. An index names the shards, which keeps stray files out.
WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)

_READERS = {".safetensors": safetensors_file.list_tensors, ".bin": pytorch_file.list_tensors}


def shard_names(weight_file: Path) -> list[str]:
    """The files that hold the weights: those that an index lists, or the file itself."""
    names = _indexed_names(weight_file) if weight_file.suffix == ".json" else [weight_file.name]
    pickled = [name for name in names if not name.endswith(".safetensors")]
    if pickled and not importlib.util.find_spec("torch"):
        raise InputError(
            f"reading {pickled[0]} needs PyTorch: install latent-jax with the extra 'bin'"
        )
    return names


def _indexed_names(index: Path) -> list[str]:
    weight_map = read_json(index).get("weight_map")
    if not weight_map or not isinstance(weight_map, dict):
        raise InputError(f"{index} has no weight_map from tensors to files")
    names = sorted(set(map(str, weight_map.values())))
    for name in names:
        path = PureWindowsPath(name)  # It knows the separators and roots of every system.
        if path.anchor or ".." in path.parts or path.suffix not in _READERS:
            raise InputError(f"{index} lists {name!r}, which is not a weight file in its folder")
    return names


def open_tensors(shards: Sequence[Path], buffers: tuple[str, ...]) -> dict[str, Tensor]:
    """Every tensor whose name does not end in one of `buffers`. Only the headers are read."""
    tensors: dict[str, Tensor] = {}
    for shard in shards:
        if not shard.is_file():
            raise InputError(f"the weight file {shard} is missing")
        for name, tensor in _READERS[shard.suffix](shard, buffers):
            if name in tensors:
                raise InputError(f"the tensor {name} is in two weight files, one of them {shard}")
            tensors[name] = tensor
    return tensors
