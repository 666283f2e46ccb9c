import itertools

import numpy as np
import pytest

from latent_jax.presence import Concepts
from latent_jax.rules import Levels, describe_sample, strata, stratified_sample

SUPPORT = 12


@pytest.fixture(scope="module")
def levels():
    """Feature 1 follows feature 0 wherever that is present."""
    rng = np.random.default_rng(0)
    levels = rng.integers(2, 5, (120, 16)) * (rng.random((120, 16)) < np.linspace(0.4, 0.1, 16))
    levels[:, 1] = levels[:, 0] > 0
    return levels


def draw(levels, most, seed=0, support=SUPPORT):
    def restating(premises):
        return np.isin(np.arange(levels.shape[1]) // 2, np.array(premises) // 2)

    return stratified_sample(levels > 0, Levels(levels), restating, support, most, seed)


def listed(sample):
    return list(map(tuple, np.column_stack([sample.premises, sample.conclusions]).tolist()))


def every_rule(levels):
    features = range(levels.shape[1])
    pairs = itertools.combinations_with_replacement(features, 2)
    supported = [pair for pair in pairs if np.all(levels[:, pair], axis=1).sum() >= SUPPORT]
    return [(*pair, q) for pair in supported for q in features if q not in pair]


def test_a_long_sample_holds_every_rule_once(levels):
    sample = draw(levels, 10**6)
    assert sorted(listed(sample)) == every_rule(levels)
    assert np.all(sample.weights(np.ones(len(sample), bool)) == 1)


@pytest.mark.parametrize("most", [1, 14, 100])
def test_a_sample_is_the_start_of_a_longer_one(levels, most):
    assert listed(draw(levels, most)) == listed(draw(levels, 300).first(most))
    assert listed(draw(levels, 100, seed=1)) != listed(draw(levels, 100))


@pytest.mark.parametrize("pool", [10, 2**12])
def test_weights_give_unbiased_totals(levels, pool, monkeypatch):
    monkeypatch.setattr(strata, "_POOL_PREMISES", pool)

    def values(rules):
        a, b, q = np.array(rules).T
        return np.array([a == b, a != b, (a == 0) & (q == 1), q * (b > 4)], float)

    labelled = np.arange(60) % 7 != 6
    labelled[:14] = True
    samples = [draw(levels, 60, seed) for seed in range(150)]
    totals = np.array([values(listed(sample)) @ sample.weights(labelled) for sample in samples])
    error = totals.mean(axis=0) - values(every_rule(levels)).sum(axis=1)
    assert np.all(np.abs(error) <= 3 * totals.std(axis=0) / np.sqrt(150) + 1e-9)


def test_the_screen_ranks_a_planted_rule_and_its_extensions_first(levels):
    sample = draw(levels, 10**6)
    planted = (sample.premises[:, 0] == 0) & (sample.conclusions == 1)
    assert sample.screen[planted].min() >= np.quantile(sample.screen, 0.9)
    assert np.ptp(sample.screen[planted]) == 0


@pytest.mark.parametrize("shape", [(50, 0), (50, 1), (5, 4)])
def test_no_features_or_no_supported_premise_give_no_rules(shape):
    sample = draw(np.ones(shape, int), 100)
    assert len(sample) == len(sample.weights(np.zeros(0, bool))) == sample.sizes.sum() == 0


def test_premises_that_never_meet_give_one_kind_only():
    sample = draw(np.repeat(np.eye(3, dtype=int), SUPPORT, axis=0), 100)
    assert sorted(listed(sample)) == [(p, p, q) for p, q in itertools.permutations(range(3), 2)]


def test_a_described_rule_has_its_texts_and_the_counts_of_each_table():
    common = {"passed": True, "threshold": 1.0}
    named = {4: "rain", 9: "mud"}
    concepts = Concepts(
        [common | {"feature": n, "counted_as": n, "description": named[n]} for n in named]
    )
    corpus = np.array([[2, 1], [2, 1], [0, 0], [0, 0]])
    own = np.array([[2, 1], [2, 0], [0, 1], [0, 1]])
    tables = Levels(np.minimum(corpus, 1)), Levels(corpus), Levels(own)
    rows = describe_sample(concepts, *tables, 1.0, draw(corpus, 10, support=2))
    (row,) = (row for row in rows if row["conclusion"] == 9)
    assert (row["premises"], row["premise_texts"], row["premise_supports"]) == ([4], ["rain"], [2])
    assert (row["support"], row["joint"], row["confidence"]) == (2, 0, 1 / 4)
    assert (row["corpus_excess"], row["own_excess"]) == ((2 - 1) / 4, (1 - 1.5) / 4)


def test_a_rule_needs_both_premises_only_if_neither_gives_its_conclusion_alone():
    a, b, c = np.random.default_rng(0).random((3, 2000)) < 0.3
    levels = np.column_stack([2 * a, 2 * b, 2 * c, a & b, a]).astype(np.uint8)
    sample = stratified_sample(levels > 0, Levels(levels), lambda _: np.zeros(5, bool), 30, 999, 0)
    found = sample.take(np.flatnonzero(sample.needs_both))
    assert np.column_stack([found.premises, found.conclusions]).tolist() == [[0, 1, 3]]
