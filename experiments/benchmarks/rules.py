"""Times `count_rules` against NumPy/BLAS and against the soundness paper's Algorithm 2.

    python experiments/benchmarks/rules.py [--levels=levels.npz] [--json]

Our time covers compilation, both histograms and a sample of 1,000 rules of each kind. The
baselines would take minutes to days, so they are timed on a sample of their work and scaled up.
"""

import collections
import dataclasses
import time
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import harness
import numpy as np
from absl import flags
from jaxtyping import Int
from scipy.linalg import blas

from latent_jax.rules import Registry, count_rules
from latent_jax.rules.candidates import Candidates
from latent_jax.rules.shifts import count_all
from latent_kernels.backends import backends_used

_LEVELS = flags.DEFINE_string("levels", None, "An .npz file with `levels` [documents, features].")
_DOCUMENTS = flags.DEFINE_integer("documents", 640, "Without --levels: documents to make.", 100)
_FEATURES = flags.DEFINE_integer("features", 2048, "Without --levels: features to make.", 10)
_CONCLUSIONS = flags.DEFINE_integer("conclusions", 32, "Conclusions to time NumPy/BLAS on.", 1)

MIN_SUPPORT = 30
BINS = 20
Levels = Int[np.ndarray, "documents features"]


def make_levels(documents: int, features: int) -> Levels:
    """Independent features with levels 1..8, about 40% of them active in a document."""
    rng = np.random.default_rng(0)
    active = rng.random((documents, features)) < rng.beta(0.8, 1.1, features)
    return rng.integers(1, 9, active.shape, np.int8) * active


def time_ours(levels: Levels) -> tuple[float, Registry]:
    start = time.perf_counter()
    registry = count_rules(levels, MIN_SUPPORT, bins=BINS)
    for premises in 1, 2:
        registry.histogram(premises)
        registry.sample(premises, 1000)
    return time.perf_counter() - start, registry


def time_blas(levels: Levels, conclusions: Sequence[int]) -> tuple[float, float, np.ndarray]:
    """A Gram matrix for each conclusion, over its own documents and the frequent premises.

    Returns:
        Seconds to prepare, seconds for each conclusion, and the two-premise histogram.
    """
    start = time.perf_counter()
    premises = levels[:, np.count_nonzero(levels, axis=0) >= MIN_SUPPORT]
    active = (premises > 0).astype(np.float32)
    gram = blas.ssyrk(1, active.T, lower=True).T  # The upper triangle alone.
    pairs = np.flatnonzero(np.triu(gram >= MIN_SUPPORT, k=1))
    below = gram.take(pairs).astype(np.int32) + 2
    histogram = np.zeros(BINS, np.int64)
    prepared = time.perf_counter()
    for conclusion in conclusions:
        documents = np.flatnonzero(levels[:, conclusion])
        earlier = (premises[documents] > levels[documents, conclusion, None]).astype(np.float32)
        if not len(documents):
            continue
        gram = blas.ssyrk(1, earlier.T, c=gram.T, lower=True, overwrite_c=True).T
        joint = gram.take(pairs).astype(np.int32)
        histogram += np.bincount(((joint + 1) * BINS // below)[joint > 0], minlength=BINS)
    return prepared - start, (time.perf_counter() - prepared) / len(conclusions), histogram


def time_algorithm_2(levels: Levels, documents: int = 4, features: int = 256) -> float:
    """Its C × C × C tensor and dictionary on a few active features, scaled by the updates made."""
    counts: dict = collections.defaultdict(lambda: collections.defaultdict(int))
    start = time.perf_counter()
    updates = 0
    for x in levels[:: max(1, len(levels) // documents)]:
        x = x[x > 0][:features]
        smaller = x[None, :] < x[:, None]
        both = np.einsum("ac,bc->abc", smaller, smaller)
        both[np.tril_indices(len(x))] = False
        for first, second, conclusion in zip(*(i.tolist() for i in both.nonzero()), strict=True):
            counts[first, second][conclusion] += 1
        updates += int(np.count_nonzero(both))
    seconds = time.perf_counter() - start
    needed = 0
    for x in levels:
        x = np.sort(x[x > 0])
        earlier = len(x) - np.searchsorted(x, x, side="right")
        needed += int((earlier * (earlier - 1) // 2).sum())
    return seconds * needed / max(1, updates)


def our_histogram(candidates: Candidates, conclusions: Sequence[int]) -> np.ndarray:
    """The two-premise histogram of some conclusions alone."""
    kept = np.isin(candidates.conclusions, conclusions)
    some = dataclasses.replace(
        candidates, conclusions=candidates.conclusions[kept], follows=candidates.follows[kept]
    )
    return count_all(some, Fraction(1), BINS, None).histogram[1]


def benchmark() -> dict[str, Any]:
    if _LEVELS.value:
        levels = np.load(_LEVELS.value)["levels"]
    else:
        levels = make_levels(_DOCUMENTS.value, _FEATURES.value)
    ours, registry = time_ours(levels)
    peak_gb = harness.peak_host_gb()

    by_frequency = np.argsort(np.count_nonzero(levels, axis=0))
    strata = np.array_split(by_frequency, min(_CONCLUSIONS.value, levels.shape[1]))
    sampled = [int(stratum[len(stratum) // 2]) for stratum in strata]
    preparation, each, histogram = time_blas(levels, sampled)
    grams = preparation + each * levels.shape[1]
    algorithm_2 = time_algorithm_2(levels)
    np.testing.assert_array_equal(our_histogram(registry.candidates, sampled), histogram)

    print(f"levels {list(levels.shape)}; the histograms agree on {len(sampled)} conclusions")
    print(f"count_rules  {ours:12,.1f} s  whole, {peak_gb:.1f} GB at most")
    print(f"NumPy/BLAS   {grams:12,.1f} s  {grams / ours:,.0f}×, scaled up from those conclusions")
    print(
        f"Algorithm 2  {algorithm_2:12,.1f} s  {algorithm_2 / ours:,.0f}×, scaled up from a sample"
    )
    return {
        "shape": levels.shape,
        "backend": backends_used()["pair_counts"],
        "seconds": ours,
        "peak_gb": peak_gb,
        "blas_seconds": grams,
        "algorithm_2_seconds": algorithm_2,
        "baselines_sampled": True,
        "speedup": min(grams, algorithm_2) / ours,
    }


if __name__ == "__main__":
    harness.run(benchmark)
