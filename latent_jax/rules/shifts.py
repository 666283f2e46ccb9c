"""Shares the count among hosts in shifts of a few tiles, and keeps each shift that is finished."""

import contextlib
import hashlib
import itertools
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Protocol

import jax
import numpy as np
from jaxtyping import Int

from latent_jax import hosts
from latent_jax.progress import progress_bar
from latent_jax.rules.candidates import Candidates
from latent_jax.rules.counting import Counter, Summary, Tile


class Store(Protocol):
    """Where finished work is kept, as named arrays. A dict will do."""

    def get(self, name: str, /) -> Mapping[str, np.ndarray] | None: ...

    def __setitem__(self, name: str, arrays: Mapping[str, np.ndarray], /) -> None: ...


def count_all(candidates: Candidates, beta: Fraction, bins: int, store: Store | None) -> Summary:
    """The summary of every rule. Every host of a job calls this, and gets the same."""
    counter = Counter(candidates, beta, bins)
    size = counter.tiling.shift
    job = _job_name(candidates, beta, bins, counter.tiling._replace(threads=0))
    firsts = range(0, len(counter.tiles), size)
    own_firsts = firsts[jax.process_index() :: jax.process_count()]
    total = Summary(np.zeros((2, bins), np.int64), np.zeros_like(candidates.support))

    def pairs_of(tiles: Sequence[Tile]) -> slice:
        start = candidates.offsets[tiles[0].rows.start]
        stop = candidates.offsets[tiles[-1].rows.stop]
        return slice(start, stop)

    def merge(pairs: slice | Int[np.ndarray, " n"], found: Summary, into: Summary) -> None:
        into.histogram[:] += found.histogram
        into.peaks[pairs] = np.maximum(into.peaks[pairs], found.peaks)

    unfinished = {}
    for first in own_firsts:
        name = f"{job}-{first}"
        tiles = counter.tiles[first : first + size]
        kept = None if store is None else store.get(name)
        if kept:
            merge(pairs_of(tiles), Summary(**kept), total)
        else:
            unfinished[name] = tiles

    queue = list(itertools.chain(*unfinished.values()))
    with (
        contextlib.closing(counter.count(queue)) as counted,
        progress_bar("Counting rules", len(queue), "tile") as bar,
    ):
        for name, tiles in unfinished.items():
            span = pairs_of(tiles)
            shift = Summary(np.zeros_like(total.histogram), np.zeros_like(total.peaks[span]))
            for pairs, found in itertools.islice(counted, len(tiles)):
                merge(pairs - span.start, found, shift)
                bar.update()
            if store is not None:
                store[name] = shift._asdict()
            merge(span, shift, total)
    histograms = hosts.gather(total.histogram)
    peaks = hosts.gather(total.peaks)
    return Summary(np.sum(histograms, axis=0), np.max(peaks, axis=0))


def _job_name(candidates: Candidates, *settings: object) -> str:
    """Differs between two counts unless their shifts are the same."""
    digest = hashlib.sha256(repr((candidates.levels.shape, settings)).encode())
    for array in candidates.levels, candidates.offsets, candidates.second:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
