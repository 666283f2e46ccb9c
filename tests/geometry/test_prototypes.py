import numpy as np
import pytest

from latent_jax import geometry as g


def mixture(k, tokens=600, d=48, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.choice(k, tokens, p=rng.dirichlet(np.full(k, 20)))
    return rng.normal(0, 2, (k, d))[labels] + rng.normal(size=(tokens, d)) * noise, labels


@pytest.mark.parametrize(("k", "tokens", "d"), [(2, 600, 48), (5, 600, 48), (9, 300, 400)])
def test_theorem_6_3_k_prototypes_give_k_minus_1_spikes(k, tokens, d):
    h, labels = mixture(k, tokens, d)
    found = g.prototype_mixture(h)
    assert (found.k, found.spikes, found.noise_spikes, found.consistent) == (k, k - 1, 0, True)
    assert len(set(zip(labels, found.labels, strict=True))) == k
    assert found.noise_variance == pytest.approx(1, rel=0.03)


def test_anisotropic_noise_is_rejected():
    noise = np.linspace(0.6, 1.4, 48)
    found = g.prototype_mixture(mixture(4, noise=noise)[0])
    assert found.k == 4 and found.isotropy_p_value < 1e-6 and not found.consistent
    assert found.anisotropy == pytest.approx(np.var(noise**2) / np.mean(noise**2) ** 2, rel=0.15)


@pytest.mark.parametrize("decay", [0.0, 0.5])
def test_one_gaussian_has_no_prototypes(decay):
    noise = np.arange(1, 49) ** -decay
    runs = [g.prototype_mixture(mixture(1, 400, noise=noise, seed=s)[0]) for s in range(20)]
    assert sum(run.k > 1 for run in runs) <= 1
    assert decay or sum(run.isotropy_p_value < 0.01 for run in runs) <= 1


def stream(q=0.8, seed=0, perturbation=0.02):
    """Four classes exist at layers 3 to 7 of 11. The other layers are unrelated noise."""
    rng = np.random.default_rng(seed)
    labels = np.arange(480) % 4
    h = rng.normal(size=(11, 480, 32))
    h[3:8] = rng.normal(0, 3, (4, 32))[labels] + h[3] * q ** np.arange(5)[:, None, None]
    growth = 1.5 ** np.arange(11)[:, None, None]
    return h * growth, (h + rng.normal(0, perturbation, h.shape)) * growth, labels


def test_planted_objects_come_back():
    h, perturbed, labels = stream()
    found = g.transient_class_objects(h, np.arange(480) // 20, perturbed)
    assert found.clusters.tolist() == [1] * 3 + [4] * 5 + [1] * 3
    members = sorted(o.members.tolist() for o in found.objects)
    assert members == [np.flatnonzero(labels == c).tolist() for c in range(4)]
    for o in found.objects:
        assert (o.first, o.last, o.invariance, o.stability, o.holds) == (3, 7, 1, 1, True)
        assert o.contraction == pytest.approx(0.8, abs=0.03) and o.radius < 0.6


@pytest.mark.parametrize("fault", [{"q": 1.0}, {"q": 1.1}, {"perturbation": 20}])
def test_classes_that_do_not_contract_or_are_unstable_are_no_objects(fault):
    h, perturbed, _ = stream(**fault)
    found = g.transient_class_objects(h, perturbed=perturbed, max_clusters=6)
    assert [o.holds for o in found.objects] == [False] * 4


def test_stability_is_unknown_without_a_perturbation():
    found = g.transient_class_objects(stream()[0], max_clusters=6)
    assert [(o.stability, o.holds) for o in found.objects] == [(None, None)] * 4


def test_a_gaussian_that_persists_holds_no_objects():
    h = np.random.default_rng(0).normal(0, 0.1, (8, 480, 32))
    h[0] *= 10
    assert g.transient_class_objects(h.cumsum(0)).objects == ()
