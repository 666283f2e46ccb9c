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


class Decoding(NamedTuple):
    """How texts are generated.

    Attributes:
        tokens_per_call: New tokens in one compiled call. Rows are refilled between calls.
        prefill_tokens: Tokens of waiting prompts that each device runs at once.
        room: New tokens that a cache has room for at first. Each growth compiles again.
        size_step: A cache's length is a multiple of this, so that similar calls share a program.
        attention: `thin` suits a CPU's products of a few rows, and like `plain` reads the whole
            cache. `cudnn` stops at each row's length, and is `plain` where cuDNN cannot serve.
        compile_flops: The arithmetic that takes as long as compiling does. Finished rows are
            dropped from a batch when that would save more.
    """

    tokens_per_call: int
    prefill_tokens: int
    room: int
    size_step: int
    attention: Literal["thin", "plain", "cudnn"]
    compile_flops: float


DECODING = Table(
    {
        "cpu": Decoding(8, 2048, 256, 32, "thin", compile_flops=2e11),
        "gpu": Decoding(16, 8192, 1024, 256, "cudnn", compile_flops=float("inf")),
        "tpu": Decoding(16, 8192, 512, 128, "plain", compile_flops=float("inf")),
    }
)


# The crosscoder's step


# Feeding the crosscoder, and applying it


# Counting rules
