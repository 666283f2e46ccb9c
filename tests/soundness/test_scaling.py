import math

import numpy as np
import pytest
import scipy

from latent_jax.errors import InputError
from latent_jax.soundness import PAPER_LAW, fit_scaling_law


@pytest.mark.parametrize(("alpha", "beta"), [(4.25, 1.09), (0.7, 0.4), (12, 2)])
def test_recovers_planted_constants(alpha, beta):
    s = np.linspace(0, 0.4, 200)
    law = fit_scaling_law(s, np.exp(-alpha * s**beta))
    assert (law.alpha, law.beta, law.r_squared) == pytest.approx((alpha, beta, 1))

    errors = np.exp(-alpha * s**beta * np.random.default_rng(0).lognormal(0, 0.1, s.size))
    noisy = fit_scaling_law(s, errors)
    assert (noisy.alpha, noisy.beta) == pytest.approx((alpha, beta), rel=0.06)
    residual = np.sum((errors - np.exp(-noisy.alpha * s**noisy.beta)) ** 2)
    assert noisy.r_squared == pytest.approx(1 - residual / np.sum((errors - errors.mean()) ** 2))


def test_the_papers_law():
    assert PAPER_LAW.predict(0.2) == pytest.approx(math.exp(-4.25 * 0.2**1.09))
    assert PAPER_LAW.predict([0]).tolist() == [1]


@pytest.mark.parametrize(
    ("s", "errors", "cause"),
    [
        ([0.1, 0.2], [79.1, 44.8], "fractions"),
        ([0.1, 0.2], [1, 0.5], "fractions"),
        ([0.1, None], [0.7, 0.5], "nan"),
        ([0.1, 0.1, 0], [0.7, 0.5, 0.9], "two or more different"),
        ([0.1, 0.2], [0.5], "one error rate"),
    ],
)
def test_bad_input_is_named(s, errors, cause):
    with pytest.raises(InputError, match=cause):
        fit_scaling_law(s, errors)


def test_held_out_scores_are_those_of_literal_refits():
    rng = np.random.default_rng(0)
    s = rng.uniform(0.03, 0.3, 9)
    families = np.repeat(list("abc"), 3)
    errors = np.exp(-4 * s**1.1 * rng.lognormal(0, 0.1, 9))
    law = fit_scaling_law(s, errors, families)
    for groups, score in (np.arange(9), law.held_out_r_squared), (families, law.family_r_squared):
        lines = [
            scipy.stats.linregress(np.log(s[groups != g]), np.log(-np.log(errors[groups != g])))
            for g in groups
        ]
        predicted = [
            np.exp(-np.exp(f.intercept) * x**f.slope) for f, x in zip(lines, s, strict=True)
        ]
        assert score == pytest.approx(1 - np.square(errors - predicted).mean() / errors.var())
    few = fit_scaling_law(s[:3], errors[:3], families[:3])
    assert few.held_out_r_squared is few.family_r_squared is None
    assert fit_scaling_law(s[:2], errors[:2]).interval(0.1) is None
    assert law.predict(law.value_needed(0.5)) == pytest.approx(0.5)


def test_prediction_intervals_cover_a_new_model_95_times_in_100():
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(600):
        s = rng.uniform(0.03, 0.3, 5)
        errors = np.exp(-4 * s**1.1 * rng.lognormal(0, 0.15, 5))
        low, high = fit_scaling_law(s[1:], errors[1:]).interval(s[0])
        covered += low <= errors[0] <= high
    assert covered / 600 == pytest.approx(0.95, abs=0.025)


def test_a_score_under_chance_counts_as_0_and_does_not_move_the_fit():
    s = np.array([0.2, 0.5, 0.9, 1.3])
    law = fit_scaling_law([-0.4, *s], [0.95, *np.exp(-2 * s)], predictor="score")
    assert (law.alpha, law.beta, law.predict(-1)) == pytest.approx((2, 1, 1))
    assert (law.predictor, law.fitted_range) == ("score", (0.2, 1.3))
    with pytest.raises(InputError, match="0 or more"):
        fit_scaling_law([-0.4, *s], [0.95, *np.exp(-2 * s)])
