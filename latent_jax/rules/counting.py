"""Cuts the count into independent tiles, and runs them on this host's devices."""

import dataclasses
import itertools
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int, UInt

from latent_jax.rules.candidates import ALWAYS, Candidates
from latent_jax.rules.confidence import bin_limits
from latent_kernels import tuning
from latent_kernels.backends import Backend
from latent_kernels.pair_counts import default_backend, pair_counts
from latent_kernels.pair_counts.operands import WORD
from latent_kernels.pair_counts.schedule import Schedule, make_schedule, padded_size
from latent_kernels.tuning import CountTiling

# Candidate rules beyond which 8-bit counts repay compiling a second program.
_WORTH_NARROWING = 2**31
_LEAST_DOCUMENTS = 1024  # Smaller inputs share one compiled program.


class Tile(NamedTuple):
    """A band of first premises, some of their partners, and one part of the conclusions."""

    rows: range
    columns: Int[np.ndarray, " columns"]
    part: int


class Summary(NamedTuple):
    """What is kept of the rules of one tile, or of several.

    Attributes:
        histogram: The rules in each bin of confidence, with one premise and with two.
        peaks: The largest count(P, Q) of each pair, from which the top rules can be found.
    """

    histogram: Int[np.ndarray, "2 bins"]
    peaks: UInt[np.ndarray, " pairs"]


@dataclasses.dataclass(frozen=True)
class _Part:
    """Conclusions whose counts share an integer type, which is that of `limits`.

    Each device of this host has its own copy of their schedule and limits.
    """

    schedules: list[Schedule]
    limits: list[Int[Array, "bins supports"]]


class Counter:
    """The full count, as `tiles` that can be counted in any order and in any place."""

    def __init__(self, candidates: Candidates, beta: Fraction, bins: int) -> None:
        self._candidates = candidates
        self._backend = default_backend()
        tiling = tiling_for(self._backend)
        self._parts = _split_conclusions(candidates, beta, bins, tiling)
        words = max((part.schedules[0].documents.size // WORD for part in self._parts), default=0)
        self.tiling = fit_tiling(tiling, words)
        self.tiles = _plan_tiles(candidates, len(self._parts), self.tiling)

    def count(
        self, tiles: Sequence[Tile]
    ) -> Generator[tuple[Int[np.ndarray, " n"], Summary], None, None]:
        """The pairs of each tile in turn, and their summary. This host's devices share the work."""
        devices = jax.local_devices()
        threads = max(self.tiling.threads, self.tiling.queued * len(devices))
        with ThreadPoolExecutor(threads) as pool:
            yield from pool.map(self._count, tiles, itertools.cycle(range(len(devices))))

    def _count(self, tile: Tile, device: int) -> tuple[Int[np.ndarray, " n"], Summary]:
        candidates = self._candidates
        tiling = self.tiling
        part = self._parts[tile.part]
        start, stop = candidates.offsets[[tile.rows.start, tile.rows.stop]]
        second = candidates.second[start:stop]
        pairs = start + np.flatnonzero((second >= tile.columns[0]) & (second <= tile.columns[-1]))
        row = candidates.first(pairs) - tile.rows.start
        column = np.searchsorted(tile.columns, candidates.second[pairs])
        support = np.zeros((tiling.rows, tiling.columns), np.int32)
        support[row, column] = candidates.support[pairs]

        left = _block(candidates.ranked[tile.rows], tiling.rows)
        right = _block(candidates.ranked[tile.columns], tiling.columns)
        schedule = part.schedules[device]
        counts = pair_counts(left, right, support, part.limits[device], schedule, self._backend)
        above, peaks = jax.device_get(counts)

        in_bin = -np.diff(above[: len(tile.rows)].astype(np.int64), append=0)
        single = candidates.features[tile.rows] == ALWAYS
        histogram = np.stack([in_bin[single].sum(axis=0), in_bin[~single].sum(axis=0)])
        return pairs, Summary(histogram, peaks[row, column].astype(candidates.support.dtype))


def _split_conclusions(
    candidates: Candidates, beta: Fraction, bins: int, tiling: CountTiling
) -> list[_Part]:
    """Conclusions in order of frequency, the rare ones apart where 8-bit counts save time."""
    frequency = np.count_nonzero(candidates.follows, axis=1)
    order = np.argsort(frequency, kind="stable")
    rare = int(np.count_nonzero(frequency < 2**7))
    if rare * len(candidates.second) < _WORTH_NARROWING or not tiling.narrow:
        rare = 0
    wide = np.int16 if frequency.max(initial=0) < 2**15 else np.int32
    limits = bin_limits(padded_size(candidates.levels.shape[1], _LEAST_DOCUMENTS) + 1, beta, bins)
    parts = []
    for members, dtype in (order[:rare], np.int8), (order[rare:], wide):
        if len(members):
            levels = candidates.levels[candidates.conclusions[members]]
            follows = candidates.follows[members]
            schedule = make_schedule(
                levels, follows, tiling.conclusions, tiling.documents, tiling.least_slabs
            )
            narrow_limits = np.minimum(limits, np.iinfo(dtype).max).astype(dtype)
            parts.append(_Part(_on_each_device(schedule), _on_each_device(narrow_limits)))
    return parts


def _on_each_device(arrays: Any) -> list[Any]:
    return [jax.device_put(arrays, device) for device in jax.local_devices()]


def tiling_for(backend: Backend) -> CountTiling:
    return tuning.COUNT_XLA() if backend == "xla" else tuning.COUNT_PALLAS.values[backend]


def fit_tiling(tiling: CountTiling, words: int) -> CountTiling:
    """Halves a tile until its premises, at `words` words each, are within `tiling.words`."""
    while (
        tiling.words and tiling.rows > 1 and (tiling.rows + tiling.columns) * words > tiling.words
    ):
        tiling = tiling._replace(rows=tiling.rows // 2, columns=max(1, tiling.columns // 2))
    return tiling


def _plan_tiles(candidates: Candidates, parts: int, tiling: CountTiling) -> list[Tile]:
    """Tiles that between them hold every candidate once."""
    tiles = []
    ranks = len(candidates.features)
    for start in range(0, ranks, tiling.rows):
        rows = range(start, min(start + tiling.rows, ranks))
        partners = candidates.second[candidates.offsets[start] : candidates.offsets[rows.stop]]
        columns = np.flatnonzero(np.bincount(partners))
        for first in range(0, len(columns), tiling.columns):
            some_columns = columns[first : first + tiling.columns]
            tiles += [Tile(rows, some_columns, part) for part in range(parts)]
    return tiles


def _block(levels: UInt[np.ndarray, "n documents"], width: int) -> UInt[np.ndarray, "padded width"]:
    """`levels` transposed, and padded with zeros to a shape that is already compiled."""
    block = np.zeros((padded_size(levels.shape[1], _LEAST_DOCUMENTS), width), levels.dtype)
    block[: levels.shape[1], : len(levels)] = levels.T
    return block
