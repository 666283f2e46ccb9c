"""Lays token sequences end to end in chunks of one shape, so that a block compiles once."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Bool, Int

Tokens = Int[np.ndarray, "length"]

SMALLEST_LANE = 64


@dataclasses.dataclass(frozen=True)
class Chunk:
    """Consecutive sequences, in order, in lanes that are computed side by side.

    Slot i attends to slot j when j <= i < j + reach[j]. That one rule keeps documents apart and
    lets sequences share a prefix. The only padding is at the end of a lane.

    Attributes:
        tokens: The token in each slot.
        positions: Its index in its own sequence.
        reach: How many slots, from this one on, may attend to it. Zero marks padding.
        first: The index of the chunk's first sequence among all that were packed.
        slots: Where the tokens of each sequence lie.
        lanes: How many equal parts it has. No sequence crosses from one to the next.
    """

    tokens: Int[np.ndarray, "slots"]
    positions: Int[np.ndarray, "slots"]
    reach: Int[np.ndarray, "slots"]
    first: int
    slots: Sequence[Tokens]
    lanes: int

    @property
    def real(self) -> Bool[np.ndarray, "slots"]:
        """The slots that are not padding."""
        return self.reach > 0

    @functools.cached_property
    def documents(self) -> Int[np.ndarray, "slots"]:
        """The sequence that each slot belongs to, or -1 for padding."""
        documents = np.full(len(self.tokens), -1)
        for index, slots in enumerate(self.slots, self.first):
            documents[slots] = index
        return documents


def pack(
    sequences: Sequence[Tokens], capacity: int, lanes: int = 1, share_prefixes: bool = False
) -> Iterator[Chunk]:
    """Packs non-empty sequences into chunks of `lanes` lanes.

    Args:
        sequences: Token ids. A sequence is never split.
        capacity: Slots in a lane. It grows to hold the longest sequence, and a small job gets a
            shorter lane.
        lanes: Lanes in a chunk.
        share_prefixes: Whether a sequence reuses the slots of the tokens that it starts with in
            common with the one before it. Sort the sequences to share the most.
    """
    lengths = [len(sequence) for sequence in sequences]
    longest = max(lengths, default=0)
    enough = math.ceil(sum(lengths) / lanes)
    if lanes > 1:
        enough += longest  # A sequence that does not fit leaves the end of a lane empty.
    if capacity < longest:
        capacity = round_up(longest)
    capacity = min(capacity, round_up(enough))

    placed = _place(sequences, capacity, share_prefixes)
    size = lanes * capacity
    first = 0
    for _, group in itertools.groupby(placed, key=lambda slots: slots[0] // size):
        chunk_slots = [slots % size for slots in group]
        tokens, positions, reach = np.zeros((3, size), np.int32)
        for index, slots in enumerate(chunk_slots, first):
            tokens[slots] = sequences[index]
            positions[slots] = np.arange(len(slots))
            reach[slots] = np.maximum(reach[slots], slots[-1] + 1 - slots)
        yield Chunk(tokens, positions, reach, first, chunk_slots, lanes)
        first += len(chunk_slots)


def round_up(length: int) -> int:
    """The next power of two: inputs of many lengths then need few compiled shapes."""
    return max(SMALLEST_LANE, 1 << (length - 1).bit_length())


def round_up_to_multiple(number: int, step: int) -> int:
    """The first multiple of `step` that is `number` or more."""
    return (number + step - 1) // step * step


def _place(sequences: Sequence[Tokens], capacity: int, share_prefixes: bool) -> Iterator[Tokens]:
    """The slots of each sequence along an endless row of lanes."""
    free = 0
    lane_end = capacity
    previous = np.zeros(0, np.int64)
    slots = np.zeros(0, np.int64)
    for sequence in sequences:
        shared = _common_prefix(previous, sequence) if share_prefixes else 0
        if free + len(sequence) - shared > lane_end:
            free = lane_end
            lane_end += capacity
            shared = 0
        slots = np.concatenate([slots[:shared], free + np.arange(len(sequence) - shared)])
        free += len(sequence) - shared
        previous = sequence
        yield slots


def _common_prefix(first: Tokens, second: Tokens) -> int:
    """How many tokens two sequences start with in common."""
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if differences.size else length
