import dataclasses
import itertools
import json
import math

import numpy as np
import pytest
from scipy import stats

from experiments.planted.classes import TRUTHS, sal_results
from latent_jax.errors import InputError
from latent_jax.soundness import LABELS, gate, sal


def divergence(densities):
    mixture = np.mean(densities, axis=0)
    return np.mean([stats.entropy(density, mixture) for density in densities])


def reference(confidences, labels, bins=20, weights=1.0):
    masses = [weights * (labels == y) for y in LABELS]
    return divergence(
        [np.histogram(confidences, bins, (0, 1), weights=own / own.sum())[0] for own in masses]
    )


def draw(seed, sizes=(30, 40, 50)):
    rng = np.random.default_rng(seed)
    confidences = [rng.beta(a, 3, size) for a, size in zip((9, 4, 1), sizes, strict=True)]
    return np.concatenate(confidences), np.repeat(LABELS, sizes)


@pytest.mark.parametrize(
    ("seed", "bins", "weighted"), [(0, 20, False), (1, 7, False), (2, 50, False), (3, 20, True)]
)
def test_matches_a_literal_delete_one_jackknife(seed, bins, weighted):
    confidences, labels = draw(seed)
    rng = np.random.default_rng(seed)
    weights = rng.choice([1.0, 2.5, 4.0], 120) if weighted else np.ones(120)
    features = rng.integers(60, size=(120, 3))
    features[:, 2] = 60 + np.argsort(np.argsort(confidences)) // 6
    plug_in = reference(confidences, labels, bins, weights)
    deleted = np.array([reference(confidences, labels, bins, weights * k) for k in 1 - np.eye(120)])
    value = plug_in
    influence = np.zeros(120)
    drops = []
    for y in LABELS:
        own = labels == y
        n = own.sum()
        value -= (n - 1) * (deleted[own].mean() - plug_in)
        influence[own] = math.sqrt((n - 1) / n) * (deleted[own] - deleted[own].mean())
        more = np.append(labels, y), bins, np.append(weights, weights[own].max())
        grown = [reference(np.append(confidences, (k + 0.5) / bins), *more) for k in range(bins)]
        drops.append(plug_in - min(grown))
    linked = np.array([[bool(set(a) & set(b)) for a in features] for b in features])
    variance = influence @ (linked if weighted else np.eye(120)) @ influence
    smallest = weights[:30].sum() ** 2 / np.sum(weights[:30] ** 2)
    margin = stats.t.ppf(0.975, smallest - 1) * math.sqrt(variance + np.sum(np.square(drops)))

    sampled = {"weights": weights, "features": features} if weighted else {}
    result = sal(confidences, labels, bins, **sampled)
    assert result.plug_in == pytest.approx(plug_in)
    assert result.value == pytest.approx(value)
    assert result.interval == pytest.approx((value - margin, value + margin))
    assert result.class_counts == {"strict": 30, "plausible": 40, "noise": 50}


def test_equal_weights_of_any_size_change_nothing_but_the_null():
    plain = sal(*draw(0))
    weighted = sal(*draw(0), weights=np.full(120, 1e-3))
    assert (weighted.value, *weighted.interval) == pytest.approx((plain.value, *plain.interval))
    assert weighted.null_p_value is None


@pytest.mark.parametrize("weight", [0, -1, math.inf, math.nan])
def test_a_bad_weight_is_refused(weight):
    with pytest.raises(InputError, match="weights"):
        sal([0.5], ["noise"], weights=[weight])


def test_disjoint_classes_score_ln_3_and_identical_ones_zero():
    labels = np.repeat(LABELS, 40)
    apart = sal(np.repeat([0.9, 0.5, 0.1], 40), labels, permutations=99)
    assert (apart.value, apart.null_p_value) == pytest.approx((math.log(3), 0.01))
    same = sal(np.tile([0.1, 0.9], 60), labels)
    assert (same.value, same.plug_in, same.null_p_value) == pytest.approx((0, 0, 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("bins", [10, 20, 49, 100])
def test_a_fraction_falls_in_the_bin_that_exact_arithmetic_gives(bins, dtype):
    top, bottom = np.array([(k, n) for n in range(1, 201) for k in range(n + 1)]).T
    result = sal(top.astype(dtype) / bottom.astype(dtype), ["noise"] * len(top), bins)
    exact = np.bincount(np.minimum(top * bins // bottom, bins - 1))
    assert result.histograms["noise"] == exact.tolist()


def test_the_null_matches_every_permutation_within_kinds():
    confidences = np.array([0.9, 0.9, 0.5, 0.1, 0.5, 0.1, 0.1])
    first = ("strict", "strict", "plausible", "noise")
    second = ("plausible", "noise", "noise")
    null = np.array(
        [
            reference(confidences, np.array(a + b))
            for a in set(itertools.permutations(first))
            for b in set(itertools.permutations(second))
        ]
    )
    result = sal(confidences, first + second, kinds=[1] * 4 + [2] * 3, permutations=20_000)
    assert result.null_mean == pytest.approx(null.mean(), abs=0.005)
    assert result.null_p_value == pytest.approx(np.mean(null > result.plug_in - 1e-9), abs=0.005)


def test_a_difference_between_kinds_does_not_beat_the_null():
    labels = np.repeat(LABELS * 2, [80, 20, 10, 10, 20, 80])
    confidences = np.repeat([0.9, 0.1], 110)
    kinds = np.repeat([1, 2], 110)
    assert sal(confidences, labels).null_p_value < 0.01
    assert sal(confidences, labels, kinds=kinds).null_p_value == 1


@pytest.mark.parametrize("truth", TRUTHS)
def test_the_interval_covers_the_truth_and_the_gate_rarely_errs(truth):
    results = list(sal_results(truth, runs=600, seed=0))
    covered = np.mean([result.interval[0] <= truth <= result.interval[1] for result in results])
    passed = np.mean([gate(result, judge_competent=True).verdict == "pass" for result in results])
    assert covered > 0.91  # 93%, less two standard errors
    assert passed < 0.11 if truth <= 0.10 else passed > 0.5


@pytest.mark.parametrize("sizes", [(0, 5, 5), (0, 0, 0)])
def test_an_empty_class_leaves_sal_undefined(sizes):
    result = sal(*draw(0, sizes))
    assert result.value is result.plug_in is result.interval is result.null_p_value is None
    assert "strict" in result.reason
    json.dumps(dataclasses.asdict(result), allow_nan=False)


def test_a_class_of_one_rule_gives_the_widest_interval():
    result = sal(*draw(0, (1, 40, 50)))
    assert result.interval == (0, math.log(3))
    json.dumps(dataclasses.asdict(result), allow_nan=False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1.5], ["noise"]), "1.5"),
        (([math.nan], ["noise"]), "nan"),
        (([0.5], ["Noisy"]), "'Noisy'"),
        (([0.5], [None]), "None"),
        (([0.5, 0.5], ["noise"]), "one entry for each rule"),
        (([0.5], ["noise"], 0), "bins"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        sal(*arguments)
