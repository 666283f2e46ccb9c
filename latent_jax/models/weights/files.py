"""What the readers of all formats share: raw bytes, float tensors, JSON, and their errors."""

import json
import math
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from jaxtyping import Float, UInt8

from latent_jax.errors import InputError, first_line
from latent_jax.models.tensors import Tensor

# Each stored type, and the type that it is read as: one that every device computes in.
FLOAT_TYPES: dict[str, tuple[type, type]] = {
    "F64": (np.float64, np.float32),
    "F32": (np.float32, np.float32),
    "F16": (np.float16, np.float16),
    "BF16": (ml_dtypes.bfloat16, ml_dtypes.bfloat16),
    "F8_E4M3": (ml_dtypes.float8_e4m3fn, np.float16),
    "F8_E5M2": (ml_dtypes.float8_e5m2, np.float16),
    "F8_E4M3FNUZ": (ml_dtypes.float8_e4m3fnuz, np.float16),
    "F8_E5M2FNUZ": (ml_dtypes.float8_e5m2fnuz, np.float16),
}

# JAX on a CPU takes an array that starts at such an address without copying it.
_ALIGNMENT = 64


def read_bytes(path: Path, offset: int, count: int) -> UInt8[np.ndarray, "count"]:
    """Part of a file. It is copied, because mapped pages would pile up while layers stream."""
    padded = np.empty(count + _ALIGNMENT, np.uint8)
    aligned_start = -padded.ctypes.data % _ALIGNMENT
    data = padded[aligned_start : aligned_start + count]
    with path.open("rb") as file:
        file.seek(offset)
        if file.readinto(data.data) != count:
            raise InputError(f"{path} is truncated")
    return data


def float_tensor(path: Path, offset: int, shape: tuple[int, ...], type_name: str) -> Tensor:
    """The tensor, of one of the `FLOAT_TYPES`, that starts `offset` bytes into a file."""
    stored, computed = FLOAT_TYPES[type_name]

    def read() -> Float[np.ndarray, "..."]:
        data = read_bytes(path, offset, math.prod(shape) * np.dtype(stored).itemsize)
        return data.view(stored).reshape(shape).astype(computed, copy=False)

    return Tensor(shape, read)


def read_json(path: Path) -> dict[str, Any]:
    """The object that a JSON file holds."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} does not hold a JSON object")
    return content


def damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is truncated or damaged: {first_line(error)}")


def unsupported_type(path: Path, name: str, stored_type: object) -> InputError:
    return InputError(f"the tensor {name} in {path} has type {stored_type}, which we do not read")
