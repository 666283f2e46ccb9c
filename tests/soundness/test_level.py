import dataclasses
import itertools
import json
import math

import numpy as np
import pytest
from scipy import optimize, stats

from latent_jax.errors import InputError
from latent_jax.soundness import LABELS, gate, sal


def divergence(densities):
    mixture = np.mean(densities, axis=0)
    return np.mean([stats.entropy(density, mixture) for density in densities])


def reference(confidences, labels, bins=20):
    return divergence(
        [
            np.histogram(confidences[labels == y], bins, (0, 1))[0] / np.sum(labels == y)
            for y in LABELS
        ]
    )


def draw(seed, sizes=(30, 40, 50)):
    rng = np.random.default_rng(seed)
    confidences = [rng.beta(a, 3, size) for a, size in zip((9, 4, 1), sizes, strict=True)]
    return np.concatenate(confidences), np.repeat(LABELS, sizes)


@pytest.mark.parametrize(("seed", "bins"), [(0, 20), (1, 7), (2, 50)])
def test_matches_a_literal_delete_one_jackknife(seed, bins):
    confidences, labels = draw(seed)
    plug_in = reference(confidences, labels, bins)
    value = plug_in
    variance = 0
    for y in LABELS:
        deleted = np.array(
            [
                reference(np.delete(confidences, i), np.delete(labels, i), bins)
                for i in np.flatnonzero(labels == y)
            ]
        )
        n = len(deleted)
        value -= (n - 1) * (deleted.mean() - plug_in)
        variance += (n - 1) / n * np.sum((deleted - deleted.mean()) ** 2)
    margin = 1.96 * math.sqrt(variance)

    result = sal(confidences, labels, bins)
    assert result.plug_in == pytest.approx(plug_in)
    assert result.value == pytest.approx(value)
    assert result.interval == pytest.approx((value - margin, value + margin))
    assert result.class_counts == {"strict": 30, "plausible": 40, "noise": 50}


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


@pytest.mark.parametrize("truth", [0, 0.06, 0.10, 0.20])
def test_the_interval_covers_the_truth_and_the_gate_rarely_errs(truth):
    centres = (np.arange(20) + 0.5) / 20
    sizes = (30, 150, 420)
    runs = 150

    def densities(tilt):
        weights = np.exp(np.outer([tilt, 0, -tilt], centres))
        return weights / weights.sum(1, keepdims=True)

    tilt = truth and optimize.brentq(lambda t: divergence(densities(t)) - truth, 0, 50)
    rng = np.random.default_rng(0)
    covered = passed = 0
    for _ in range(runs):
        drawn = [rng.choice(centres, n, p=p) for n, p in zip(sizes, densities(tilt), strict=True)]
        result = sal(np.concatenate(drawn), np.repeat(LABELS, sizes), permutations=39)
        covered += result.interval[0] <= truth <= result.interval[1]
        passed += gate(result, judge_competent=True).verdict == "pass"
    assert covered / runs > 0.82  # 87% to 97% in the long run, less two standard errors
    assert passed / runs < 0.11 if truth <= 0.10 else passed / runs > 0.5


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
