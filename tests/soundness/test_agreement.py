import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latent_jax.soundness import LABELS, agreement, rank


def test_kappa_of_a_table_worked_by_hand():
    result = agreement(
        ["strict"] * 25 + ["noise"] * 25, np.repeat(["strict", "noise"] * 2, [20, 5, 10, 15])
    )
    assert (result.agreement, result.kappa) == pytest.approx((0.7, 0.4))  # Chance agreement is 0.5.
    assert result.confusion["strict"]["noise"] == 5
    assert agreement(["noise"] * 9, ["noise"] * 9).kappa is None


def test_the_interval_covers_a_planted_kappa():
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(200):
        first, other = rng.choice(LABELS, (2, 100), p=[0.1, 0.3, 0.6])
        low, high = agreement(first, np.where(rng.random(100) < 0.6, first, other)).interval
        covered += low <= 0.6 <= high
    assert covered >= 182


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)).map(sorted), max_size=6))
def test_overlapping_intervals_tie_and_a_better_rank_is_clear(intervals):
    for (a, i), (b, j) in itertools.permutations(zip(intervals, rank(intervals), strict=True), 2):
        assert i >= j or a[0] > b[1]
    assert rank([(0, 1), (4, 5), (2, 3)]) == [3, 1, 2]
