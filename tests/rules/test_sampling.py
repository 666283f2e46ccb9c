"""The sample is uniform, has no repeats, and grows at its end."""

import collections

import numpy as np
import pytest
from scipy import stats

from latent_jax.rules import Registry, counting
from latent_jax.rules.permutation import shuffled
from tests.rules import reference


@pytest.mark.parametrize("size", [0, 1, 2, 4095, 4096, 4097, 70_000])
def test_a_shuffle_holds_every_integer_once_in_any_batches(size):
    order = np.concatenate(list(shuffled(size, seed=5, batch=1000)))
    np.testing.assert_array_equal(np.sort(order), np.arange(size))
    np.testing.assert_array_equal(np.concatenate(list(shuffled(size, 5, batch=4096))), order)


def test_a_shuffle_spreads_over_a_huge_range():
    size = 10**14
    assert stats.kstest(next(shuffled(size, 0, 20_000)) / size, "uniform").pvalue > 1e-3


def test_a_larger_sample_extends_a_smaller_one_without_a_count(monkeypatch):
    monkeypatch.delattr(counting.Counter, "count")
    levels = reference.random_levels(0, 100, 60)
    small, large = (Registry(levels, 10).sample(2, n, seed=7) for n in (100, 9000))
    assert large[:100] == small
    assert len(set(large)) == 9000
    assert Registry(levels, 10).sample(2, 100, seed=8) != small
    for rule in small:
        assert reference.counts(levels, *rule[:2]) == (rule.support, rule.joint)


@pytest.mark.parametrize("size", [1, 2])
def test_every_rule_is_as_likely_at_each_place(size):
    levels = reference.random_levels(3, 12, 7)
    registry = Registry(levels, 2)
    rules = reference.rules(levels.tolist(), size, 2, 1.0)
    samples = [registry.sample(size, 3, seed) for seed in range(1000)]
    assert len(rules) > 10
    for place in zip(*samples, strict=True):
        seen = collections.Counter(rule[:2] for rule in place)
        assert stats.chisquare([seen[rule[:2]] for rule in rules]).pvalue > 1e-3


def test_a_few_rules_among_many_features_are_all_found():
    levels = np.ones((31, 1500), int)
    levels[0, :3] = 2
    rules = Registry(levels).sample(2, 10**9)
    assert len(set(rules)) == 3 * 1497
