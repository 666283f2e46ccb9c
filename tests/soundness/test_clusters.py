import numpy as np
import pytest

from latent_jax.soundness.clusters import clustered_variance, shared_sum


@pytest.mark.parametrize("dictionary", [2, 5, 40, 2**20])
def test_the_shared_sum_matches_a_list_of_all_pairs(dictionary):
    rng = np.random.default_rng(dictionary)
    features = rng.integers(dictionary, size=(60, 3))
    features[::3, 1] = features[::3, 0]
    values = rng.normal(size=60)
    linked = np.array([[bool(set(a) & set(b)) for a in features] for b in features])
    assert shared_sum(values, features) == pytest.approx(values @ linked @ values)


def test_no_rules_sum_to_zero():
    assert shared_sum(np.zeros(0), np.zeros((0, 3), int)) == 0


def test_shared_features_raise_a_variance_and_never_lower_it():
    features = np.array([[0, 0, 1], [0, 0, 2]])
    assert clustered_variance(np.array([1.0, 1.0]), features) == 4
    assert clustered_variance(np.array([1.0, -1.0]), features) == 2
