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


class Step(NamedTuple):
    """How a batch is cut up, and when its code is listed. Sizes are those on one device."""

    micro_batch_tokens: int
    """The most in a micro-batch, each of which rewrites most rows of the gradient."""
    micro_batch_elements: int
    """The most tokens × layers × features in a micro-batch. Each takes one bit."""
    token_multiple: int
    """A micro-batch is padded to a multiple of this, which the kernels then need not do."""
    dense_elements: int
    """The most tokens × layers × features in a dense tile."""
    break_even: int
    """Lists are faster than dense products until about one feature in this many is active."""
    least_room: int
    """The entries that the shortest list holds for each token and layer."""
    packed_sort: bool
    """Whether one array of integers sorts much faster than keys with a payload do."""


STEP = Table(
    {
        "cpu": Step(2**12, 2**30, 1, 2**26, 32, 64, packed_sort=True),
        "gpu": Step(2**15, 2**33, 128, 2**29, 384, 32, packed_sort=False),
        "tpu": Step(2**13, 2**31, 512, 2**27, 384, 32, packed_sort=False),
    }
)


UNTIMED: Table[tuple[str, ...]] = Table({"cpu": (), "gpu": ("threshold", "sparse"), "tpu": ()})
"""Operations whose Pallas version runs only on request, as it has yet to be timed against XLA."""


class Threshold(NamedTuple):
    """Thresholding in XLA."""

    tile_elements: int
    """The products that exist at a time: they stay in a CPU's cache, or keep a chip busy."""


THRESHOLD = Table({"cpu": Threshold(2**20), "gpu": Threshold(2**27), "tpu": Threshold(2**26)})


class Sparse(NamedTuple):
    """Sparse products in XLA."""

    segment: int
    """The entries of a row that are gathered in one pass."""
    tile_elements: int
    """Segments × width in each turn of the loop."""
    folds: int
    """Where XLA writes products out before it sums them, a row is first folded so many times."""


SPARSE = Table(
    {"cpu": Sparse(8, 2**17, 4), "gpu": Sparse(16, 2**26, 1), "tpu": Sparse(8, 2**24, 1)}
)


# Feeding the crosscoder, and applying it


# Counting rules
