import numpy as np
import pytest
from scipy.spatial.distance import cdist

from latent_jax import geometry as g
from latent_jax.errors import InputError
from latent_jax.geometry.samples import distinct


def torus(dimension, tokens=800, seed=0):
    """A curved manifold without a boundary, far from the origin of a wider space."""
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 2 * np.pi, (tokens, dimension))
    axes = np.linalg.qr(rng.normal(size=(40, 2 * dimension))).Q
    return (np.hstack([np.cos(angles), np.sin(angles)]) @ axes.T + 0.5).astype(np.float32)


@pytest.mark.parametrize("dimension", [1, 2, 4])
def test_a_planted_dimension_comes_back(dimension):
    found = g.two_nn(torus(dimension))
    assert abs(found.dimension - dimension) < 3 * found.error


def test_the_error_is_the_scatter_between_samples():
    runs = [g.two_nn(torus(3, 200, seed)) for seed in range(150)]
    scatter = np.std([run.dimension for run in runs])
    assert np.mean([run.error for run in runs]) == pytest.approx(scatter, rel=0.2)


@pytest.mark.parametrize("dimension", [1, 6])
def test_the_estimate_matches_exact_distances(dimension):
    x = distinct(torus(dimension, 900))[:800]
    _, first, second = np.sort(cdist(x, x))[:, :3].T
    ratios = np.sort(second / first)[:720]
    survival = 1 - np.arange(1, 721) / 800
    (slope,) = np.linalg.lstsq(np.log(ratios)[:, None], -np.log(survival))[0]
    assert g.two_nn(x).dimension == pytest.approx(slope, rel=1e-5)


def test_repeated_tokens_count_once():
    x = torus(3)
    found = g.two_nn(np.concatenate([x, x[:300], x[:100] * np.float32(1 + 1e-6)]))
    assert found.tokens == len(x) and found.dimension == pytest.approx(g.two_nn(x).dimension)


@pytest.mark.parametrize(
    ("x", "message"), [(np.tile(np.eye(5), (20, 1)), "distinct"), (np.eye(64), "equally far")]
)
def test_degenerate_clouds_are_refused(x, message):
    with pytest.raises(InputError, match=message):
        g.two_nn(x)


@pytest.mark.live
@pytest.mark.parametrize("dimension", [2, 5, 12])
def test_agrees_with_scikit_dimension(dimension):
    skdim = pytest.importorskip("skdim")
    x = torus(dimension)
    expected = skdim.id.TwoNN().fit(x.astype(float)).dimension_
    assert g.two_nn(x).dimension == pytest.approx(expected, rel=1e-4)
    ratio = skdim.id.lPCA(ver="participation_ratio").fit(x.astype(float)).dimension_
    spectrum = g.covariance_spectrum(g.Moments.of(x).covariance())
    assert g.participation_ratio(spectrum) == pytest.approx(ratio, rel=1e-4)
