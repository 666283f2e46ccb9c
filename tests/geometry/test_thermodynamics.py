import numpy as np
import pytest
from scipy import special

from latent_jax import geometry as g
from latent_jax.errors import InputError


def scores(tokens, scale=1.0, seed=0, window=99):
    lag = np.subtract.outer(np.arange(tokens), np.arange(tokens))
    values = np.random.default_rng(seed).normal(0, scale, (3, tokens, tokens))
    return np.where((lag >= 0) & (lag < window), values, -np.inf)


@pytest.mark.parametrize("seed", range(10))
def test_proposition_4_1_attention_minimises_free_energy(seed):
    rng = np.random.default_rng(seed)
    energies = rng.normal(0, 5, 6)
    beta = rng.uniform(0.05, 2)
    least = g.free_energy(special.softmax(-beta * energies), energies, beta)
    assert least == pytest.approx(-special.logsumexp(-beta * energies) / beta)
    others = np.concatenate([rng.dirichlet(np.ones(6), 200), np.eye(6)])
    assert (g.free_energy(others, energies, beta) > least).all()


@pytest.mark.parametrize("drop_first", [False, True])
def test_each_term_matches_a_loop_over_queries(drop_first):
    documents = [scores(9, window=4), scores(1), scores(5, seed=1)]
    beta = 0.125
    found = g.attention_thermodynamics(iter(documents), beta, drop_first)
    rows = [row[drop_first:] for document in documents for row in document[2]]
    expected = []
    for s in (row[np.isfinite(row)] for row in rows if np.isfinite(row).sum() > 1):
        a = np.exp(s) / np.exp(s).sum()
        entropy = -a @ np.log(a)
        free = -np.log(np.exp(s).sum()) / beta
        expected.append([-a @ s / beta, entropy, free, s.std(), entropy / np.log(len(s))])
    terms = found.energy, found.entropy, found.free_energy, found.energy_scale
    assert [t[2] for t in (*terms, found.relative_entropy)] == pytest.approx(np.mean(expected, 0))
    assert found.queries == len(expected)


def test_a_sink_looks_cold_until_it_is_dropped():
    sunk = scores(12, scale=0)
    sunk[..., 0] = 1000
    kept, dropped = (g.attention_thermodynamics([sunk], 1.0, drop) for drop in (False, True))
    assert kept.relative_entropy == pytest.approx(0) and dropped.relative_entropy == pytest.approx(
        1
    )
    assert dropped.first_key_weight == pytest.approx(1)


@pytest.mark.parametrize(
    ("first", "last", "verdict"),
    [(0.5, 4, "supported"), (4, 0.5, "not supported"), (1, 1, "not supported")],
)
def test_growing_scores_cool(first, last, verdict):
    scales = enumerate(np.linspace(first, last, 12))
    found = g.cooling([g.attention_thermodynamics([scores(64, s, i)], 1.0) for i, s in scales])
    assert found.energy_scale_change.value == pytest.approx(last - first, abs=0.3)
    assert g.claims.cooling(found).verdict == verdict


@pytest.mark.parametrize("documents", [[], [scores(1)], [scores(4) * np.nan], [scores(4)[0]]])
def test_scores_without_a_distribution_are_refused(documents):
    with pytest.raises(InputError):
        g.attention_thermodynamics(documents, 1.0)
