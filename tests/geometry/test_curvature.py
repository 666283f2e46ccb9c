import itertools

import numpy as np
import pytest
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from latent_jax import geometry as g
from latent_jax.errors import InputError


def tree(nodes=255):
    edges = np.zeros((nodes, nodes))
    edges[np.arange(1, nodes), (np.arange(1, nodes) - 1) // 2] = 1
    return csgraph.shortest_path(edges, directed=False)


def plane(side=16):
    points = np.array(list(itertools.product(range(side), repeat=2)))
    return cdist(points, points)


def sphere():
    """The corners of an icosahedron."""
    corners = itertools.product([1, -1], np.array([1, -1]) * (1 + 5**0.5) / 2)
    points = [np.roll([0, *corner], shift) for corner in corners for shift in range(3)]
    return np.arccos(np.clip(1 - cdist(points, points, "cosine"), -1, 1))


def test_ricci_tells_a_tree_a_plane_and_a_sphere_apart():
    # Away from leaves, two of four neighbours move three edges.
    assert g.ollivier_ricci(tree(), 3)[1:63] == pytest.approx(-0.5)
    assert g.ollivier_ricci(plane(), 4).reshape(16, 16)[2:-2, 2:-2] == pytest.approx(0)
    assert (g.ollivier_ricci(sphere(), 5) > 0.2).all()


def test_delta_tells_a_tree_a_plane_and_a_sphere_apart():
    points = np.random.default_rng(0).normal(size=(256, 3))
    round_sphere = np.arccos(np.clip(1 - cdist(points, points, "cosine"), -1, 1))
    assert g.gromov_delta(tree()) == 0
    assert 0.03 < g.gromov_delta(plane()) < 0.8 * g.gromov_delta(round_sphere)


def test_delta_matches_every_quadruple():
    d = sphere()
    gaps = [
        np.diff(sorted([d[a, b] + d[c, e], d[a, c] + d[b, e], d[a, e] + d[b, c]]))[1] / 2
        for a, b, c, e in itertools.product(range(12), repeat=4)
    ]
    assert g.gromov_delta(d) == pytest.approx(np.mean(gaps) / d.mean(), rel=0.04)


@pytest.mark.parametrize("decay", [0, 0.5])
def test_a_gaussian_cloud_matches_its_null(decay):
    rng = np.random.default_rng(0)
    scales = np.arange(1, 65) ** -float(decay)
    clouds = [rng.normal(size=(384, 64)) * scales for _ in range(12)]
    runs = [g.cloud_curvature(x, points=48, draws=5, seed=i) for i, x in enumerate(clouds)]
    assert sum(r.delta_excess.high < 0 for r in runs) <= 2
    assert sum(r.ricci_excess.high < 0 for r in runs) <= 2
    assert g.claims.negative_curvature(runs).verdict == "not supported"


def hierarchy(seed):
    """Every node of a binary tree, each a random step from its parent."""
    rng = np.random.default_rng(seed)
    x = np.zeros((1023, 32))
    for node in range(1, len(x)):
        x[node] = x[(node - 1) // 2] + rng.normal(size=32) * 0.6 ** int(np.log2(node + 1))
    return x


def test_a_hierarchy_is_thinner_than_its_null():
    found = g.cloud_curvature(hierarchy(0), draws=6)
    assert found.delta_excess.high < 0 and found.delta < 0.5 * found.null_delta


def test_branches_support_the_claim_and_clusters_or_a_sphere_do_not():
    rng = np.random.default_rng(0)
    nodes = hierarchy(0)[:7]
    edges = rng.integers(1, 7, 1000)
    along = rng.random((1000, 1))
    branches = along * nodes[edges] + (1 - along) * nodes[(edges - 1) // 2]
    clusters = nodes[edges] + rng.normal(0, 0.2, (1000, 32))
    ball = rng.normal(size=(1000, 3))
    clouds = branches, clusters, ball / np.linalg.norm(ball, axis=1, keepdims=True)
    verdicts = [g.claims.negative_curvature([g.cloud_curvature(x)]).verdict for x in clouds]
    assert verdicts == ["supported", "inconclusive", "not supported"]


def test_the_fisher_metric_sees_only_what_the_head_reads():
    x = np.random.default_rng(0).normal(size=(256, 4))
    fisher = g.cloud_curvature(x, lambda h: h[..., :1] * np.float32([1, -1]), points=48)
    assert fisher.metric == "fisher" and fisher.delta < 1e-3 < g.cloud_curvature(x).delta


def test_copies_of_a_few_tokens_are_refused():
    with pytest.raises(InputError, match="distinct"):
        g.cloud_curvature(np.tile(np.eye(8), (32, 1)))
    with pytest.raises(InputError, match="all zero"):
        g.gromov_delta(np.zeros((9, 9)))
