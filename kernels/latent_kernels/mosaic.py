"""What our Mosaic GPU kernels share."""

from typing import Any

from jax import lax
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxtyping import Array, Int

type Ref = Any  # Mosaic GPU exports no type for its references.

EXPLICIT_LAYOUTS = plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane)
NO_BARRIERS = EXPLICIT_LAYOUTS.replace(unsafe_no_auto_barriers=True)
"""For a kernel in which no thread reads what another has stored."""


def store_narrow(ref: Ref, value: Array) -> None:
    """Stores less than whole cache lines to main memory, for which jax 0.12 wants to be asked."""
    if hasattr(plgpu, "store"):
        plgpu.store(ref, value, optimized=False)
    else:
        ref[...] = value


def unravel(index: Int[Array, ""], *sizes: int) -> list[Int[Array, ""]]:
    """The coordinates of `index`, given the sizes of all axes but the first."""
    coordinates: list[Array] = []
    for size in reversed(sizes):
        coordinates.insert(0, lax.rem(index, size))
        index = lax.div(index, size)
    return [index, *coordinates]
