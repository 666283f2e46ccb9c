"""No result depends on the tiling, the integer widths or the back end."""

import functools
import importlib

import numpy as np
import pytest

from latent_jax.rules import Registry, candidates, count_rules, counting, selection
from latent_jax.rules.counting import Counter
from latent_kernels import backends, tuning
from latent_kernels.tuning import CountTiling
from tests.rules import reference
from tests.rules.interpreted import interpreted


@pytest.mark.parametrize(
    "tiling",
    [
        CountTiling(3, 5, 2, 8, narrow=True),
        CountTiling(1, 2, 1, 100, narrow=True, queued=1),
        CountTiling(16, 4, 5, 256),
    ],
)
def test_any_tiling_matches_the_definition(monkeypatch, tiling):
    levels = reference.random_levels(0, 420, 11)
    sample = Registry(levels, 40).sample(2, 50, seed=3)
    monkeypatch.setattr(tuning, "COUNT_XLA", lambda: tiling)
    monkeypatch.setattr(counting, "_WORTH_NARROWING", 0)
    monkeypatch.setattr(candidates, "_BAND", 4)
    monkeypatch.setattr(selection, "_BATCH", 2**14)
    rules = count_rules(levels, 40)
    reference.assert_matches(rules, levels, 40, 1.0)
    assert rules.sample(2, 50, seed=3) == sample


@pytest.mark.parametrize("kind", ["gpu", "tpu"])
def test_an_accelerators_tiling_matches_the_definition(monkeypatch, kind):
    monkeypatch.setenv("LATENT_JAX_TUNING", kind)
    levels = reference.random_levels(0, 420, 11)
    reference.assert_matches(count_rules(levels, 40), levels, 40, 1.0)


def test_tiles_shrink_until_their_packed_premises_fit():
    tiling = CountTiling(512, 256, 128, 32, words=768_000)
    assert counting.fit_tiling(tiling, 1000) == tiling
    assert counting.fit_tiling(tiling, 2001)[:2] == (128, 64)
    assert counting.fit_tiling(tiling, 10**9)[:2] == (1, 1)


def test_top_rules_are_found_across_batches_of_pairs(monkeypatch):
    levels = reference.random_levels(1, 12, 12, highest=3)
    monkeypatch.setattr(selection, "_BATCH", 7)
    expected = [rule[:4] for rule in reference.rules(levels.tolist(), 2, 2, 1.0)]
    assert [rule[:4] for rule in count_rules(levels, 2).top(2, 20)] == expected[:20]


@pytest.mark.parametrize("documents", [127, 128, 255, 256, 2**15 - 1, 2**15, 2**16])
def test_counts_at_the_edge_of_an_integer_type(monkeypatch, documents):
    monkeypatch.setattr(counting, "_WORTH_NARROWING", 0)
    rules = count_rules(np.tile([2, 2, 1], (documents, 1)))
    assert rules.histogram(2).tolist() == [0] * 19 + [1]
    assert [rule[:4] for rule in rules.top(2, 5)] == [((0, 1), 2, documents, documents)]


def test_many_conclusions_do_not_overflow_a_tally():
    rules = count_rules([[2, 2] + [1] * 40_000, [2, 2] + [0] * 40_000], min_support=2)
    assert (rules.num_rules(1), rules.num_rules(2)) == (80_000, 40_000)


def test_several_real_tiles_match_gram_matrices(monkeypatch):
    monkeypatch.setattr(counting, "_WORTH_NARROWING", 0)
    levels = reference.random_levels(2, 500, 230)
    active = (levels > 0).astype(np.float32)
    support = (active.T @ active).astype(int)
    expected = np.zeros(20, int)
    for conclusion in levels.T[:, :, None]:
        earlier = ((levels > conclusion) & (conclusion > 0)).astype(np.float32)
        joint = (earlier.T @ earlier).astype(int)
        kept = np.triu((support >= 30) & (joint > 0), k=1)
        expected += np.bincount((joint[kept] + 1) * 20 // (support[kept] + 2), minlength=20)
    np.testing.assert_array_equal(count_rules(levels).histogram(2), expected)


def test_stored_shifts_are_not_counted_again_and_serve_no_other_count(monkeypatch):
    monkeypatch.setattr(tuning, "COUNT_XLA", lambda: CountTiling(3, 5, 2, 8, shift=2))
    levels = reference.random_levels(0, 420, 11)
    store = {}
    counted = []
    count_rules(levels, 40, store=store)
    del store[list(store)[1]]
    count = Counter._count
    monkeypatch.setattr(Counter, "_count", lambda *a: counted.append(a) or count(*a))
    reference.assert_matches(count_rules(levels, 40, store=store), levels, 40, 1.0)
    assert len(counted) == 2 < len(store)
    reference.assert_matches(count_rules(levels, 40, 3.0, store=store), levels, 40, 3.0)
    other = np.roll(levels, 1, axis=1)
    reference.assert_matches(count_rules(other, 40, store=store), other, 40, 1.0)


@pytest.mark.parametrize("backend", ["gpu", "tpu"])
def test_each_back_end_is_chosen_and_matches_the_definition(monkeypatch, backend):
    version = importlib.import_module(f"latent_kernels.pair_counts.{backend}")
    kernel = interpreted(backend)
    calls = []

    @functools.wraps(kernel)
    def spy(left, *args):
        calls.append(left.shape)
        return kernel(left, *args)

    monkeypatch.setattr(version, "pair_counts", spy)
    monkeypatch.setattr(backends, "native_backend", lambda: backend)
    monkeypatch.setattr(backends, "_chosen", {})
    monkeypatch.setenv("LATENT_JAX_KERNELS", "pallas")
    # The interpreters keep global state, so they take one thread.
    tiling = CountTiling(2, 4, 128, 32, least_slabs=1, queued=1)
    monkeypatch.setitem(tuning.COUNT_PALLAS.values, backend, tiling)
    levels = reference.random_levels(4, 100, 4)
    reference.assert_matches(count_rules(levels, 10, bins=4), levels, 10, 1.0)
    assert backends.backends_used() == {"pair_counts": backend}
    assert (1024, 2) in calls
