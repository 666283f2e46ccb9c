"""A seeded subset of several sources: equal among them, and stratified within each."""

import collections
import hashlib
from collections.abc import Hashable, Sequence


def draw(
    sources: Sequence[Sequence[tuple[str, Hashable]]], size: int | None, seed: int
) -> list[tuple[int, int]]:
    """The (source, index) of up to `size` items, each given as its text and its stratum.

    Sources take turns until they run out, and each spreads its strata evenly over its turns. So
    every start of the result is such a subset too, whatever order the files were in.
    """
    turns = [
        (turn, source, index)
        for source, items in enumerate(sources)
        for turn, index in enumerate(_interleave(items, seed)[:size])
    ]
    return [(source, index) for _, source, index in sorted(turns)[:size]]


def _interleave(items: Sequence[tuple[str, Hashable]], seed: int) -> list[int]:
    """The items' indices: each stratum shuffled, and spread evenly from the start to the end."""
    strata = collections.defaultdict(list)
    for index, (text, stratum) in enumerate(items):
        shuffle_key = hashlib.sha256(f"{seed}:{text}".encode()).digest()
        strata[stratum].append((shuffle_key, index))
    places = [
        ((rank + 0.5) / len(members), shuffle_key, index)
        for members in strata.values()
        for rank, (shuffle_key, index) in enumerate(sorted(members))
    ]
    return [index for _, _, index in sorted(places)]
