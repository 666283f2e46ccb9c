"""The registry, transcribed from its definition with no thought for speed."""

import itertools
import math
from fractions import Fraction

import numpy as np


def counts(levels, premises, conclusion):
    support = sum(all(x[p] > 0 for p in premises) for x in levels)
    joint = sum(all(x[p] > x[conclusion] > 0 for p in premises) for x in levels)
    return support, joint


def rules(levels, size, min_support, smoothing):
    """(premises, conclusion, support, joint, exact confidence) of every rule, best first."""
    beta = Fraction(str(smoothing))
    features = range(len(levels[0]))
    found = []
    for premises, conclusion in itertools.product(itertools.combinations(features, size), features):
        support, joint = counts(levels, premises, conclusion)
        if support >= min_support and joint >= 1:
            confidence = (joint + beta) / (support + 2 * beta)
            found.append((premises, conclusion, support, joint, confidence))
    return sorted(found, key=lambda rule: (-rule[4], -rule[2], rule[:2]))


def histogram(found, bins):
    indices = [min(math.floor(rule[4] * bins), bins - 1) for rule in found]
    return [indices.count(index) for index in range(bins)]


def assert_matches(registry, levels, min_support, smoothing):
    """Totals, histogram, top rules and the exhausted sample, with one premise and with two."""
    for size in 1, 2:
        found = rules(levels.tolist(), size, min_support, smoothing)
        expected = [(*rule[:4], float(rule[4])) for rule in found]
        assert registry.num_rules(size) == len(found)
        assert registry.histogram(size).tolist() == histogram(found, registry.bins)
        for n in 0, 1, 7, len(found) + 1:
            assert registry.top(size, n) == expected[:n]
        assert sorted(registry.sample(size, len(found) + 1, seed=1)) == sorted(expected)


def random_levels(seed, documents, features, highest=8):
    """Features of very different frequencies."""
    rng = np.random.default_rng(seed)
    active = rng.random((documents, features)) < rng.random(features)
    return rng.integers(1, highest + 1, active.shape) * active
