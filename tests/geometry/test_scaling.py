import numpy as np
import pytest

from latent_jax import geometry as g
from latent_jax.errors import InputError

SIZES = [1e8, 4e8, 2e9]
BLOCKS = [24, 32, 48]


def profiles(centres=(0.42,) * 3, beta=0.15, nu=3.0, noise=0.002, seed=0):
    rng = np.random.default_rng(seed)
    return [
        n ** (-beta / nu)
        * (0.5 + 0.2 * np.tanh(6 * (np.linspace(0, 1, blocks + 1) - centre) * n ** (1 / nu)))
        + rng.normal(0, noise, blocks + 1)
        for n, blocks, centre in zip(np.divide(SIZES, 4e8), BLOCKS, centres, strict=True)
    ]


@pytest.mark.parametrize(("centre", "beta", "nu"), [(0.42, 0.15, 3.0), (0.6, 0.3, 2.0)])
@pytest.mark.parametrize("noise", [0, 0.003])
def test_planted_exponents_collapse(centre, beta, nu, noise):
    found = g.finite_size_scaling(SIZES, profiles((centre,) * 3, beta, nu, noise))
    assert found.collapses
    for estimate, truth in (found.gamma_c, centre), (found.beta, beta), (found.nu, nu):
        assert abs(estimate.value - truth) < 3 * estimate.error < 0.15 * truth
    order = np.argsort(found.x[2])
    common = np.interp(found.x[0], found.x[2][order], found.y[2][order])
    np.testing.assert_allclose(found.y[0], common, atol=0.03)


def test_steps_at_different_depths_do_not_collapse():
    assert not g.finite_size_scaling(SIZES, profiles((0.3, 0.65, 0.4))).collapses


@pytest.mark.parametrize("seed", range(4))
def test_profiles_that_ignore_size_do_not_collapse(seed):
    assert not g.finite_size_scaling(SIZES, profiles(beta=0, nu=np.inf, seed=seed)).collapses


def test_flat_profiles_have_no_exponents():
    found = g.finite_size_scaling(SIZES, [np.full(25, 0.3)] * 3)
    assert found.gamma_c is found.beta is found.nu is None and not found.collapses


def test_two_sizes_or_few_layers_are_refused():
    with pytest.raises(InputError, match="three sizes"):
        g.finite_size_scaling([1e8, 1e8, 2e9], profiles())
    with pytest.raises(InputError, match="8 layers"):
        g.finite_size_scaling(SIZES, [np.ones(5)] * 3)
