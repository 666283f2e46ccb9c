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


# Geometry


# Generation


# The crosscoder's step


# Feeding the crosscoder, and applying it


class Feeding(NamedTuple):
    """How activations reach a crosscoder.

    Attributes:
        readers: Threads that each read a part of a batch and send it to the devices.
        chunk_tokens: Tokens that a trained crosscoder is applied to at once.
        block_features: Features that it is applied with at once, on each device.
        batches_in_a_part: Batches of a model's own text that are written, and saved, together.
    """

    readers: int
    chunk_tokens: int
    block_features: int
    batches_in_a_part: int


# A CPU's cores are busy with the step. One thread cannot copy as fast as an accelerator trains.
_ACCELERATOR_FEEDING = Feeding(
    readers=8, chunk_tokens=8192, block_features=2048, batches_in_a_part=16
)
FEEDING = Table(
    {
        "cpu": Feeding(readers=1, chunk_tokens=2048, block_features=256, batches_in_a_part=4),
        "gpu": _ACCELERATOR_FEEDING,
        "tpu": _ACCELERATOR_FEEDING,
    }
)


# Counting rules
