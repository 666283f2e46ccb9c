"""The registry against a literal transcription of its definition."""

import doctest
import itertools
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from latent_jax.errors import InputError
from latent_jax.rules import Registry, candidates, count_rules, registry
from tests.rules import reference


@pytest.mark.parametrize("seed", range(40))
def test_random_levels_match_the_definition(seed):
    rng = np.random.default_rng(seed)
    highest = int(rng.choice([1, 2, 8, 127, 255, 300, 2**32 - 1]))
    levels = reference.random_levels(seed, rng.integers(1, 70), rng.integers(1, 11), highest)
    levels.flat[0] = highest
    min_support = int(rng.integers(0, 12))
    bins = int(rng.choice([20, 20, 7]))
    smoothing = float(rng.choice([1, 0, 0.5, 0.1, 3]))
    rules = count_rules(levels, min_support, smoothing, bins=bins)
    reference.assert_matches(rules, levels, min_support, smoothing)


@pytest.mark.parametrize("seed", range(3))
def test_any_rule_has_its_counts(seed):
    levels = reference.random_levels(seed, 50, 6)
    rules = Registry(levels, smoothing=0.5)
    for size, conclusion in itertools.product([1, 2], range(6)):
        for premises in itertools.permutations(range(6), size):
            support, joint = reference.counts(levels, premises, conclusion)
            assert rules.counts(premises=premises, conclusion=conclusion) == (support, joint)
            assert rules.confidence(premises, conclusion) == (joint + 0.5) / (support + 1)
    assert rules.counts(3, 5) == rules.counts([np.int8(3)], jnp.int32(5))


def test_no_evidence_gives_even_odds():
    assert Registry([[0, 0]], smoothing=0).confidence(0, 1) == 0.5


@pytest.mark.parametrize(("support", "smoothing"), [(98, 1.0), (100, 0), (99, 0.5)])
def test_a_confidence_on_an_edge_is_in_the_upper_bin(support, smoothing):
    """Feature 0 comes before feature j in j documents, so p̂ takes every hundredth."""
    levels = (np.arange(support)[:, None] < np.arange(support + 1)).astype(int)
    levels[:, 0] = 2
    found = [(joint + smoothing) * 2 // 2 for joint in range(1, support + 1)]
    expected = np.bincount(np.minimum(found, 99).astype(int), minlength=100)
    np.testing.assert_array_equal(
        count_rules(levels, 1, smoothing, bins=100).histogram(1), expected
    )


def test_totals_are_right_past_2_to_the_32():
    early = 1500
    late = 4096
    rules = count_rules([[2] * early + [1] * late], min_support=1)
    total = rules.num_rules(premises=2)
    assert type(total) is int
    assert total == early * (early - 1) // 2 * late > 2**32
    assert rules.histogram(2)[13] == total  # p̂ = 2/3
    assert rules.num_rules(premises=1) == early * late
    assert rules.top(2, 1) == [((0, 1), early, 1, 1, 2 / 3)]


@pytest.mark.parametrize(
    "levels",
    [np.zeros((4, 0), int), np.zeros((0, 4), int), [[], []], [[0, 0]], [[3, 3, 3]] * 40, [[2, 1]]],
)
def test_an_empty_registry_is_valid(levels):
    rules = count_rules(levels)
    for size in 1, 2:
        assert rules.num_rules(size) == 0
        assert rules.histogram(size).tolist() == [0] * 20
        assert rules.top(size, 5) == rules.sample(size, 5, 0) == []


def test_lists_and_arrays_agree_in_any_precision():
    levels = reference.random_levels(0, 60, 8)
    forms = levels.tolist(), levels.astype(np.int8), np.asfortranarray(levels), jnp.asarray(levels)
    for form in forms:
        reference.assert_matches(count_rules(form, 5), levels, 5, 1.0)
    with jax.enable_x64():
        reference.assert_matches(count_rules(levels, 5), levels, 5, 1.0)


def test_changing_the_input_afterwards_changes_nothing():
    levels = np.asfortranarray([[2, 1]], np.uint8)
    rules = Registry(levels, 1)
    levels[:] = 0
    assert rules.counts(0, 1) == (1, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: count_rules([1, 2]), "documents, features"),
        (lambda: count_rules([[1, 2], [1]]), "same number"),
        (lambda: count_rules([[0.5]]), "integers"),
        (lambda: count_rules([[True]]), "integers"),
        (lambda: count_rules([["1"]]), "integers"),
        (lambda: count_rules([[-1]]), "must lie in"),
        (lambda: count_rules([[2**32]]), "must lie in"),
        (lambda: count_rules(np.broadcast_to(1, (2**21, 2**21))), "limit"),
        (lambda: count_rules([[1]], min_support=-1), "min_support"),
        (lambda: count_rules([[1]], min_support=2.5), "min_support"),
        (lambda: count_rules([[1]], smoothing=-1), "smoothing"),
        (lambda: count_rules([[1]], smoothing=float("nan")), "smoothing"),
        (lambda: count_rules([[1]], smoothing="1"), "smoothing"),
        (lambda: count_rules([[1]], bins=0), "bins"),
        (lambda: Registry([[1]]).num_rules(3), "premises"),
        (lambda: Registry([[1]]).sample(0), "premises"),
        (lambda: Registry([[1]]).top(2, -1), "n must"),
        (lambda: Registry([[1]]).sample(2, 1, seed=-1), "seed"),
        (lambda: Registry([[1, 1]]).counts((0, 0), 1), "distinct"),
        (lambda: Registry([[1, 1]]).counts((), 1), "one premise"),
        (lambda: Registry([[1, 1]]).counts((-1,), 1), "feature"),
        (lambda: Registry([[1, 1]]).counts((0,), 2), "feature"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(candidates, "MAX_PAIRS", 5)
    with pytest.raises(InputError, match="raise min_support"):
        count_rules([[2, 2, 2, 1]], min_support=1)


@pytest.mark.parametrize(("density", "min_support"), [(1.0, 1), (0.5, 8), (0.1, 1), (0.1, 2)])
def test_the_limit_on_pairs_is_exact(density, min_support, monkeypatch):
    rng = np.random.default_rng(0)
    levels = rng.integers(1, 4, (30, 60)) * (rng.random((30, 60)) < density)
    expected = Registry(levels, min_support).candidates
    monkeypatch.setattr(candidates, "_BAND", 4)
    monkeypatch.setattr(candidates, "MAX_PAIRS", len(expected.second))
    np.testing.assert_array_equal(Registry(levels, min_support).candidates.second, expected.second)
    monkeypatch.setattr(candidates, "MAX_PAIRS", len(expected.second) - 1)
    with pytest.raises(InputError, match="raise min_support"):
        count_rules(levels, min_support)


def test_too_many_pairs_are_refused_before_they_are_listed():
    """Listed, these 2^30 pairs would take 3.2 GB."""
    levels = np.random.default_rng(0).integers(1, 200, (2, 48_000))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="raise min_support"):
            count_rules(levels, min_support=1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200e6


def test_the_docstring_example_runs():
    failed, attempted = doctest.testmod(registry)
    assert attempted and not failed
