import jax
import numpy as np
import pytest

from latent_jax.errors import InputError
from latent_jax.geometry import omega
from latent_jax.geometry.order import GAUSSIAN_OMEGA
from latent_jax.geometry.sinks import MEDIAN_TOKENS, find_sinks, median_norm, token_norms


@pytest.mark.parametrize("d", [1, 2, 576])
def test_omega_follows_equation_7_within_its_bounds(d):
    h = np.random.default_rng(d).standard_cauchy((3, 50, d))
    expected = 1 - np.abs(h).sum(-1) / (d**0.5 * np.linalg.norm(h, axis=-1))
    values = np.asarray(omega(h))
    np.testing.assert_allclose(values, expected, atol=1e-6)
    assert values.min() >= 0 and values.max() <= 1 - d**-0.5 + 1e-6


def test_only_the_extremisers_reach_the_bounds():
    flat = np.resize([3.0, -3.0], 16)
    sparse = -7 * np.eye(16)[4]
    assert omega(flat) == 0 < omega(flat + sparse / 7)
    assert omega(sparse + np.eye(16)[0]) < omega(sparse) == pytest.approx(0.75)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_omega_ignores_scale(scale):
    h = np.random.default_rng(0).normal(size=16)
    assert omega(h * scale) == pytest.approx(float(omega(h)), abs=1e-6)


def test_a_long_gaussian_vector():
    assert omega(np.random.default_rng(0).normal(size=10**5)) == pytest.approx(0.202, abs=3e-3)
    assert abs(GAUSSIAN_OMEGA - 0.202) < 1e-3


@pytest.mark.parametrize("value", [0.0, np.nan, np.inf])
def test_a_vector_without_omega_is_refused(value):
    with pytest.raises(InputError, match="zero vector" if value == 0 else "not finite"):
        omega([[1.0, 2.0], [value, 0.0]])


def test_omega_can_be_traced():
    assert jax.jit(omega)(np.eye(4)[0]) == 0.5


def test_sinks_are_first_special_or_huge():
    norms = np.asarray(token_norms(np.diag([1.0, 1.0, 5.0, 5.1, 1.0])))
    sinks = find_sinks(norms, median_norm(norms), np.arange(5) == 0)
    assert sinks.tolist() == [True, False, False, True, False]


def test_the_median_comes_from_the_first_tokens():
    assert median_norm(np.repeat([2.0, 9.0, 9.0], MEDIAN_TOKENS)) == 2
