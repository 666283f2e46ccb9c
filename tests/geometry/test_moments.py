import functools
import operator

import jax
import numpy as np
import pytest

from latent_jax.errors import InputError
from latent_jax.geometry import (
    Moments,
    covariance_spectrum,
    effective_rank,
    participation_ratio,
    spectral_entropy,
)
from latent_jax.geometry.gram import gram_by_parts, gram_by_strips


def stream_with_sinks(tokens=4096, d=96):
    """Norms near 130, mostly a shared mean, and one token in 128 with a norm of 19,000."""
    rng = np.random.default_rng(0)
    h = rng.normal(size=(tokens, d)) * 20 / np.arange(1, d + 1) ** 0.6 + 125 / d**0.5
    sinks = np.arange(tokens) % 128 == 0
    direction = rng.normal(size=d) ** 3
    h[sinks] += 19_000 * direction / np.linalg.norm(direction)
    return h.astype(np.float32), sinks


@pytest.mark.parametrize("with_sinks", [False, True])
@pytest.mark.parametrize("chunks", [1, 16])
def test_merged_moments_match_float64(with_sinks, chunks):
    h, sinks = stream_with_sinks()
    sets = [~sinks, sinks] if with_sinks else [~sinks]
    parts = [
        Moments.of(h[rows], keep[rows])
        for keep in sets
        for rows in np.split(np.arange(len(h)), chunks)
    ]
    merged = functools.reduce(operator.add, parts)
    exact = h[np.any(sets, 0)].astype(float)
    assert merged.count == len(exact)
    np.testing.assert_allclose(merged.mean, exact.mean(0), rtol=1e-3, atol=1e-4)

    spectrum = covariance_spectrum(merged.covariance())
    expected = np.linalg.eigvalsh(np.cov(exact.T))
    shares = expected / expected.sum()
    entropy = -shares @ np.log(shares)
    assert spectrum[0] == pytest.approx(expected[-1], rel=1e-3)
    assert spectral_entropy(spectrum) == pytest.approx(entropy, rel=1e-3)
    assert effective_rank(spectrum) == pytest.approx(np.exp(entropy), rel=1e-3)
    assert participation_ratio(spectrum) == pytest.approx(1 / (shares @ shares), rel=1e-3)


@pytest.mark.parametrize("gram", [gram_by_parts, gram_by_strips])
def test_small_eigenvalues_survive_a_few_huge_coordinates(gram):
    """The largest is about 40,000 times the smallest."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4096, 64)) @ (rng.normal(size=(64, 64)) / 30 + np.eye(64))
    x[:, [3, 20, 50]] += 100 * rng.normal(size=(4096, 1)) * [1, -0.7, 0.4]
    x = x.astype(np.float32)
    expected = np.linalg.eigvalsh(x.astype(float).T @ x)[::-1]
    np.testing.assert_allclose(covariance_spectrum(jax.jit(gram)(x)), expected, rtol=0.005)


def test_an_empty_set_adds_nothing():
    h, _ = stream_with_sinks(256)
    some = Moments.of(h)
    none = Moments.of(h, np.zeros(256, bool))
    for merged in some + none, none + some, none + none + some:
        np.testing.assert_array_equal(merged.covariance(), some.covariance())
    with pytest.raises(InputError, match="two tokens"):
        none.covariance()


def test_a_constant_layer_has_no_effective_rank():
    constant = Moments.of(np.full((256, 96), 0.1))
    spectrum = covariance_spectrum((constant + constant + constant).covariance())
    with pytest.raises(InputError, match="positive eigenvalue"):
        effective_rank(spectrum)


@pytest.mark.parametrize("seed", range(20))
def test_proposition_2_1(seed):
    rng = np.random.default_rng(seed)
    rank = rng.integers(1, 13)
    x = rng.standard_cauchy((rank, 12))
    spectrum = covariance_spectrum(x.T @ x)
    assert (np.diff(spectrum) <= 0).all() and spectrum[-1] >= 0
    assert 1 <= participation_ratio(spectrum) <= effective_rank(spectrum) + 1e-9 <= rank + 1e-6
