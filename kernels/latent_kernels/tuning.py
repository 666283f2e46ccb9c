"""All that is tuned for each kind of device. No result depends on it, beyond rounding."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Literal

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


# Counting rules
