import itertools

import numpy as np
import pytest
import scipy

from latent_jax.baselines import Loss, mean_loss, pass_at_k, pass_rates


def test_pass_at_k_is_the_share_of_subsets_with_a_right_attempt():
    for correct, k in itertools.product(range(7), range(1, 7)):
        subsets = itertools.combinations([True] * correct + [False] * (6 - correct), k)
        assert pass_at_k(correct, 6, k) == pytest.approx(np.mean(list(map(any, subsets))))


def test_the_interval_of_pass_at_k_is_the_exact_binomial_one():
    exact = scipy.stats.binomtest(5, 16).proportion_ci()
    assert pass_rates([2] * 5 + [0] * 11, 4)["pass_at_k_interval"] == pytest.approx(exact)


@pytest.mark.parametrize(("a", "b"), [(0.2, 2), (0.3, 0.3), (20, 20)])
@pytest.mark.parametrize(("problems", "samples"), [(16, 4), (256, 8)])
def test_the_interval_of_pass_at_1_covers_problems_of_unequal_difficulty(a, b, problems, samples):
    rng = np.random.default_rng(0)
    counts = rng.binomial(samples, rng.beta(a, b, (600, problems)))
    low, high = np.transpose([pass_rates(own, samples)["pass_at_1_interval"] for own in counts])
    assert np.mean((low <= a / (a + b)) & (a / (a + b) <= high)) >= 0.93


def test_the_interval_of_the_loss_covers_it():
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(600):
        tokens = rng.integers(20, 200, 24)
        nats = tokens * rng.gamma(25, 2 / 25, 24)
        low, high = mean_loss(list(map(Loss, nats, tokens, tokens)))["loss_interval"]
        covered += low <= 2 <= high
    assert covered / 600 == pytest.approx(0.95, abs=0.025)
    assert mean_loss([Loss(1.0, 1, 0)])["loss_interval"] is None
