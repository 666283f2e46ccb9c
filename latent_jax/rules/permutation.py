"""A seeded shuffle of more integers than memory holds."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Int, UInt64

_ROUNDS = 8
_MIN_HALF_BITS = 6  # A Feistel network on fewer bits is measurably far from uniform.


def shuffled(size: int, seed: int, batch: int) -> Iterator[Int[np.ndarray, " n"]]:
    """Every integer below `size` once, in pieces of at most `batch` that do not affect the order.

    A Feistel network is a keyed one-to-one hash of the integers below a power of four. Feeding it
    0, 1, 2, … lists those integers in the order of the inverse hash.
    """
    half = max(_MIN_HALF_BITS, (size.bit_length() + 1) // 2)
    keys = np.random.SeedSequence(seed).generate_state(_ROUNDS, np.uint64)
    for start in range(0, 4**half, batch):
        numbers = np.arange(start, min(start + batch, 4**half), dtype=np.uint64)
        high, low = np.divmod(numbers, 2**half)
        for key in keys:
            high ^= _mix(low + key) >> (64 - half)
            high, low = low, high
        values = high << half | low
        yield values[values < size].astype(np.int64)


def _mix(x: UInt64[np.ndarray, " n"]) -> UInt64[np.ndarray, " n"]:
    """The multiply and shift steps of SplitMix64, whose high bits depend on every bit of x."""
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    return (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
