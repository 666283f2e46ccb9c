"""Reads the metadata of a GGUF file, and its tensors one at a time, dequantised."""

import math
import struct
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from jaxtyping import Float

from latent_jax.errors import InputError
from latent_jax.models.tensors import Tensor
from latent_jax.models.weights.files import (
    FLOAT_TYPES,
    damaged,
    float_tensor,
    read_bytes,
    unsupported_type,
)

# Dequantising makes several temporary copies, so it goes a piece at a time.
_VALUES_PER_PIECE = 2**20


class Metadata(dict[str, Any]):
    """The keys and values of a GGUF file."""

    def __missing__(self, key: str) -> Any:
        raise InputError(f"the GGUF file lacks the key {key}")


class _Reader(gguf.GGUFReader):
    """Skims arrays. The library makes several NumPy views for each token of a vocabulary."""

    def _get_field_parts(self, start: int, raw_type: int) -> tuple[int, list, list[int], list]:
        if self.endianess != gguf.GGUFEndian.LITTLE:
            raise ValueError("it is big-endian")
        if raw_type != gguf.GGUFValueType.ARRAY:
            return super()._get_field_parts(start, raw_type)
        data = self.data.data
        item_type, count = struct.unpack_from("<IQ", data, start)
        end = start + struct.calcsize("<IQ")
        parts: list[Any] = []
        if item_type == gguf.GGUFValueType.STRING:
            for _ in range(count):
                (length,) = struct.unpack_from("<Q", data, end)
                parts.append(data[end + 8 : end + 8 + length])
                end += 8 + length
        else:
            parts.append(np.frombuffer(data, self.gguf_scalar_to_np[item_type], count, end))
            end += parts[0].nbytes
        types = [gguf.GGUFValueType.ARRAY, gguf.GGUFValueType(item_type)]
        return end - start, parts, list(range(len(parts))), types


def read_gguf(path: Path) -> tuple[Metadata, dict[str, Tensor]]:
    """The metadata and the tensors, under llama.cpp's names. Only the header is read."""
    try:
        reader = _Reader(path)
        metadata = Metadata({key: field.contents() for key, field in reader.fields.items()})
    except (ValueError, LookupError, OverflowError, OSError, struct.error) as error:
        raise damaged(path, error) from error
    parts = metadata.get("split.count", 1)
    if parts > 1:
        raise InputError(
            f"{path} is one of {parts} parts of a split GGUF: join them with "
            "`llama-gguf-split --merge`"
        )
    return metadata, {tensor.name: _tensor(path, tensor) for tensor in reader.tensors}


def _tensor(path: Path, entry: gguf.ReaderTensor) -> Tensor:
    # The result must not refer to `entry`, which keeps the whole file mapped.
    kind = entry.tensor_type
    offset = entry.data_offset
    shape = tuple(entry.shape.tolist()[::-1])
    if kind.name in FLOAT_TYPES:
        return float_tensor(path, offset, shape, kind.name)
    block_size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    try:
        gguf.dequantize(np.zeros((1, block_bytes), np.uint8), kind)
    except NotImplementedError as error:
        raise unsupported_type(path, entry.name, kind.name) from error

    def read() -> Float[np.ndarray, "..."]:
        values = np.empty(math.prod(shape), np.float32)
        for start in range(0, values.size, _VALUES_PER_PIECE):
            piece = values[start : start + _VALUES_PER_PIECE]
            first_block = start // block_size
            block_count = piece.size // block_size
            blocks = read_bytes(path, offset + first_block * block_bytes, block_count * block_bytes)
            piece[:] = gguf.dequantize(blocks, kind)
        return values.reshape(shape)

    return Tensor(shape, read)
