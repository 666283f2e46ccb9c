import dataclasses
import json

import numpy as np
import pytest
from scipy import stats

from latent_jax.soundness import LABELS, LabelledRules, Rate, ScoredRules, score
from latent_jax.soundness.scoring import share


def planted(sizes=(40, 60, 200), seed=0):
    rng = np.random.default_rng(seed)
    rules = sum(sizes)
    corpus = np.repeat([0.5, 0.2, 0.02], sizes) + rng.normal(0, 0.02, rules)
    own = np.repeat([0.3, 0.2, -0.01], sizes) + rng.normal(0, 0.05, rules)
    features = np.arange(3 * rules).reshape(-1, 3)
    return ScoredRules(features, np.repeat(LABELS, sizes), rng.uniform(1, 3, rules), own, corpus)


def ratio_of_gaps(rules):
    def gap(excess):
        strict, _, noise = (
            np.average(excess, weights=rules.weights * (rules.labels == label)) for label in LABELS
        )
        return strict - noise

    return gap(rules.own) / gap(rules.corpus)


def test_the_score_is_the_ratio_of_the_gaps():
    rules = planted()
    result = score(rules)
    assert result.value == pytest.approx(ratio_of_gaps(rules))
    assert result.interval[0] < result.value < result.interval[1]
    assert score(rules._replace(own=rules.corpus, drawn=1.0)).interval == pytest.approx((1, 1))
    assert score(rules._replace(own=-rules.corpus)).value == pytest.approx(-1)
    json.dumps(dataclasses.asdict(result), allow_nan=False)


def test_the_sampling_error_matches_a_literal_jackknife():
    rules = planted()
    without = [rules._replace(weights=rules.weights * kept) for kept in 1 - np.eye(300)]
    error = np.std([ratio_of_gaps(own) for own in without]) * np.sqrt(299)
    assert score(rules).sampling_width == pytest.approx(2 * 1.96 * error, rel=0.05)


def test_labelling_every_rule_leaves_only_the_choice_of_features():
    rules = planted()
    census = score(rules._replace(drawn=1.0))
    assert census.sampling_width == 0
    low, high = score(rules).interval
    assert low < census.interval[0] < census.value - 0.02 and census.interval[1] < high


def test_repeating_rules_of_the_same_features_does_not_narrow_the_interval():
    rules = planted()
    repeated = score(
        ScoredRules(*(np.repeat(column, 5, axis=0) for column in rules[:5]), drawn=1.0)
    )
    assert repeated.interval == pytest.approx(score(rules._replace(drawn=1.0)).interval)


def test_a_known_rate_of_false_strict_labels_is_undone():
    rules = planted()
    others = rules.labels != "strict"
    twice = ScoredRules(*(np.concatenate([column, column[others]]) for column in rules[:5]))
    twice.labels[300:] = "strict"
    twice.weights[300:] *= 0.1
    twice.weights[:300][others] *= 0.9
    corrected = score(twice, Rate(0.1, 0.12))
    assert corrected.value == pytest.approx(score(rules).value)
    assert corrected.interval[0] < score(twice).value < corrected.interval[1]
    assert corrected.sampling_width > score(twice).value - corrected.value > 0.01


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("rules", "rate", "cause"),
    [
        (planted((0, 0, 0)), Rate(), "judged strict"),
        (planted((40, 5, 0)), Rate(), "judged noise"),
        (planted((3, 5, 50)), Rate(), "too few"),
        (planted()._replace(corpus=np.zeros(300)), Rate(), "too few"),
        (planted()._replace(features=np.zeros((300, 3), int)), Rate(), "too few"),
        (planted((10, 200, 50)), Rate(0, 0.5), "whole gap"),
    ],
)
def test_an_undefined_score_says_why(rules, rate, cause):
    result = score(rules, rate)
    assert result.value is result.interval is None
    assert cause in result.reason
    json.dumps(dataclasses.asdict(result), allow_nan=False)


def test_a_share_of_equal_weights_has_jeffreys_interval():
    rate = share(np.arange(500) < 3, np.full(500, 7.0))
    assert rate == pytest.approx((0.006, stats.beta.ppf(0.975, 3.5, 497.5)))
    assert share(np.zeros(0, bool), np.zeros(0)) == (0, 0.5)


def rows(premises, own, weight=1.0, **changes):
    common = {
        "weight": weight,
        "restates": False,
        "corpus_support": 50,
        "screen": 9,
        "needs_both": False,
    }
    return [
        common
        | {"label": label, "own_excess": own * excess, "corpus_excess": excess}
        | {"premises": [3 * n, 3 * n + 1][:premises], "conclusion": 3 * n + 2}
        | {"premise_supports": [50] * premises}
        | changes
        for n, (label, excess) in enumerate([("strict", 0.5), ("noise", 0.0)] * 10)
    ]


def test_a_rule_of_two_premises_counts_only_if_it_needs_both():
    assert LabelledRules(rows(1, 1) + rows(2, 0, 99)).score(30, Rate()).value == pytest.approx(1)
    table = rows(1, 1) + rows(2, 0, 3, needs_both=True)
    assert LabelledRules(table).score(30, Rate()).value == pytest.approx(0.25)
    picked = rows(2, 0, 99, needs_both=True, label="noise")
    assert LabelledRules(table + picked).score(30, Rate()).value == pytest.approx(0.25)


@pytest.mark.parametrize(
    "change", [{"label": None}, {"restates": True}, {"corpus_support": 29}, {"screen": 2}]
)
def test_unlabelled_restating_and_unsupported_rules_are_left_out(change):
    table = rows(1, 1) + rows(1, 0, **change)
    assert LabelledRules(table).score(30, Rate()).value == pytest.approx(1)
