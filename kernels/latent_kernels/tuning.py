"""All that is tuned for each kind of device. No result depends on it, beyond rounding."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Literal, NamedTuple

import jax

type Kind = Literal["cpu", "gpu", "tpu"]


def device_kind() -> Kind:
    """That of this machine, unless LATENT_JAX_TUNING names one to tune for."""
    return os.environ.get("LATENT_JAX_TUNING") or jax.default_backend()  # type: ignore[return-value]


@dataclasses.dataclass(frozen=True)
class Table[Values]:
    """One part's values on each kind of device. Calling it gives those in force."""

    values: Mapping[Kind, Values]

    def __call__(self) -> Values:
        return self.values[device_kind()]


# The model's pass


class ModelPass(NamedTuple):
    """How a chunk of tokens goes through a model.

    Attributes:
        chunk_tokens: Tokens in a chunk, on each device.
        streamed_chunk_tokens: The same if weights are streamed. They are read once a chunk.
        lane_multiple: A lane's length is a multiple of this, so that few shapes compile.
        lanes: Lanes of a chunk on a lone device, each with a thread of its own.
        long_document: From about this length, those threads share a lane that has one.
        step_tokens: Tokens in a step of a lane, unless attention is fused.
        attention_tile: Queries and keys in a tile of that attention.
        long_attention_tile: The same in a lane that threads share.
        tiles_together: Whether all its tiles of queries advance at once, or one after another.
        few_rows: A product with no more rows than this has its small operand on the right.
        narrow_hidden: Whether the MLP's first products are written in the model's dtype.
    """

    chunk_tokens: int
    streamed_chunk_tokens: int
    lane_multiple: int
    lanes: int
    long_document: int
    step_tokens: int
    attention_tile: int
    long_attention_tile: int
    tiles_together: bool
    few_rows: int
    narrow_hidden: bool


# A CPU wants tiles that stay in its cache, and a second lane for the cores that small steps leave
# idle. It repacks the right operand of each product. An accelerator wants few and large tiles.
_CPU_PASS = ModelPass(
    chunk_tokens=2**13,
    streamed_chunk_tokens=2**13,
    lane_multiple=1024,
    lanes=2,
    long_document=2048,
    step_tokens=256,
    attention_tile=64,
    long_attention_tile=128,
    tiles_together=False,
    few_rows=128,
    narrow_hidden=False,
)
_ACCELERATOR_PASS = ModelPass(
    chunk_tokens=2**15,
    streamed_chunk_tokens=2**17,
    lane_multiple=8192,
    lanes=1,
    long_document=2048,
    step_tokens=8192,
    attention_tile=256,
    long_attention_tile=256,
    tiles_together=True,
    few_rows=0,
    narrow_hidden=True,
)
MODEL_PASS = Table({"cpu": _CPU_PASS, "gpu": _ACCELERATOR_PASS, "tpu": _ACCELERATOR_PASS})


# Geometry


class Geometry(NamedTuple):
    """How the statistics of layers are gathered.

    Attributes:
        memory_share: Of the memory that the weights leave, how much the statistics may take.
        tensor_cores: Whether a bfloat16 model's covariances come from bfloat16 products.
        float64: Whether the device has it. If not, the host's CPU adds up the sinks and Ω.
        spectra_on_device: Whether it finds eigenvalues. LAPACK need not find eigenvectors too.
    """

    memory_share: float
    tensor_cores: bool
    float64: bool
    spectra_on_device: bool


GEOMETRY = Table(
    {
        "cpu": Geometry(0.1, tensor_cores=False, float64=True, spectra_on_device=False),
        "gpu": Geometry(0.55, tensor_cores=True, float64=True, spectra_on_device=True),
        "tpu": Geometry(0.3, tensor_cores=True, float64=False, spectra_on_device=False),
    }
)


# Generation


# The crosscoder's step


# Feeding the crosscoder, and applying it


# Counting rules
