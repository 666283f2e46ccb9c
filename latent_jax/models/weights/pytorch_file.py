"""Reads the tensors of a PyTorch `.bin` file, one at a time, without running its code."""

import functools
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import ml_dtypes
import numpy as np
from jaxtyping import Float

from latent_jax.errors import InputError
from latent_jax.models.tensors import Tensor
from latent_jax.models.weights.files import damaged, unsupported_type

if TYPE_CHECKING:
    import torch


def list_tensors(path: Path, buffers: tuple[str, ...]) -> Iterator[tuple[str, Tensor]]:
    """Each name and tensor, but for the names that end in one of `buffers`."""
    for name, tensor in _map_file(path).items():
        if name.endswith(buffers):
            continue
        if not tensor.is_floating_point():
            raise unsupported_type(path, name, tensor.dtype)
        yield name, Tensor(tuple(tensor.shape), functools.partial(_read, path, name))


def _map_file(path: Path) -> dict[str, "torch.Tensor"]:
    import torch

    not_tensors = InputError(f"{path} holds more than tensors; we never run its code")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        raise not_tensors from error
    except (RuntimeError, OSError) as error:
        raise damaged(path, error) from error
    if not isinstance(content, dict) or not all(map(torch.is_tensor, content.values())):
        raise not_tensors
    return content


def _read(path: Path, name: str) -> Float[np.ndarray, "..."]:
    import torch

    # Mapped afresh and copied, so that mapped pages do not pile up while layers stream.
    tensor = _map_file(path)[name].detach().clone()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    if tensor.dtype == torch.float16:
        return tensor.numpy()
    return tensor.float().numpy()
