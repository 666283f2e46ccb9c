import numpy as np
import pytest

from latent_jax import geometry as g
from latent_jax.errors import InputError

K = 3
D = 16


def flow(q, noise=0.05, leak=0.0, growth=1.0, layers=6, tokens=2000, seed=0):
    """Eq. 16, with a full upper right block, in a random basis and off the origin."""
    rng = np.random.default_rng(seed)
    h = [rng.normal(size=(tokens, D)) * np.where(np.arange(D) < K, 10, 1)]
    for _ in range(layers - 1):
        a = np.eye(D)
        a[:K, K:] = rng.normal(0, 0.05, (K, D - K))
        a[K:, K:] = q * np.linalg.qr(rng.normal(size=(D - K, D - K))).Q
        a[K:, :K] = leak * np.linalg.qr(rng.normal(size=(D - K, K))).Q
        h.append(h[-1] @ a.T + rng.normal(0, noise, (tokens, D)))
    rotation = np.linalg.qr(rng.normal(size=(D, D))).Q
    return (np.stack(h) @ rotation + 7) * growth ** np.arange(layers)[:, None, None]


@pytest.mark.parametrize(("q", "verdict"), [(0.7, "supported"), (1.2, "not supported")])
def test_a_planted_q_comes_back(q, verdict):
    found = g.transverse_contraction(flow(q), np.arange(2000) // 50, k=K)
    for estimate in found.raw.q, found.raw.q_held_out, found.raw.q_typical:
        assert estimate == pytest.approx(q, abs=0.04)
    assert found.raw.noise == pytest.approx(0.05**2, rel=0.3)
    assert found.held_out_fit.min() > 0.99 and found.leak_share.max() < 0.05
    assert (found.raw.bound is None) == (q > 1)
    assert g.claims.contraction(found).verdict == verdict


@pytest.mark.parametrize("seed", range(6))
def test_theorem_6_1_bounds_the_trace(seed):
    q, noise = np.random.default_rng(seed).uniform([0.3, 0.1], [0.85, 0.4])
    found = g.transverse_contraction(flow(q, noise, seed=seed), k=K).raw
    assert (found.trace <= found.bound).all() and found.bound[-1] < 5 * found.trace[-1]
    assert (found.trace[1:] <= 1.01 * found.step_bound).all()


def test_corollary_6_2_without_noise_the_rank_falls_to_k():
    h = flow(0.5, noise=0.001)
    trace = g.transverse_contraction(h, k=K).raw.trace
    assert trace[1:4] / trace[:3] == pytest.approx(0.25, rel=0.1)
    rank = g.effective_rank(g.covariance_spectrum(np.cov(h[-1].T)))
    assert rank == pytest.approx(K, rel=0.01)


def test_growth_hides_contraction_until_it_is_scaled_out():
    found = g.transverse_contraction(flow(0.7, growth=2), k=K)
    assert found.raw.q == pytest.approx(1.4, abs=0.08)
    assert found.normalised.q == pytest.approx(0.7, abs=0.04)
    assert g.claims.contraction(found).verdict == "inconclusive"


def test_a_leak_is_measured_and_spoils_the_claim():
    found = g.transverse_contraction(flow(0.5, leak=0.1), k=K)
    assert found.raw.leak == pytest.approx(0.1, abs=0.06) and found.leak_share.min() > 0.1
    assert g.claims.contraction(found).verdict != "supported"


def test_unrelated_layers_have_a_small_q_that_supports_nothing():
    found = g.transverse_contraction(np.random.default_rng(0).normal(size=(6, 500, D)), k=K)
    assert found.raw.q.max() < 1 and found.held_out_fit.max() < 0.02
    assert g.claims.contraction(found).verdict != "supported"


def test_an_unchanged_stream_does_not_contract():
    h = flow(0.7, layers=1) + np.random.default_rng(0).normal(0, 1e-6, (6, 1, D))
    assert (
        g.claims.contraction(g.transverse_contraction(h, k=1, dimensions=2)).verdict != "supported"
    )


def test_one_document_or_too_few_directions_are_refused():
    with pytest.raises(InputError, match="too few documents"):
        g.transverse_contraction(flow(0.7), np.zeros(2000, int))
    with pytest.raises(InputError, match="vary in all"):
        g.transverse_contraction(flow(0.7)[..., :2] @ np.ones((2, D)))
