"""A run stores an `UndefinedResult` for good and stops at any other error, so the two never mix."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

from latent_jax import geometry as g
from latent_jax.errors import InputError, UndefinedResult

LAYERS = np.random.default_rng(0).normal(size=(3, 256, 20)).astype(np.float32)
SAMPLE = LAYERS[0]
SUMS = np.ones((6, 12, 3))
PROFILE = np.linspace(0.2, 0.6, 13).tolist()
SIZES = [1e8, 1e9, 1e10]
DISTANCES = 1 - np.eye(12)


def head(scale=1.0):
    return Partial(lambda weights, h: h @ weights, scale * jnp.eye(20))


def spoiled(array, value=np.nan):
    """With `value` in its last place."""
    copy = np.array(array)
    copy.flat[-1] = value
    return copy


OF_A_SAMPLE = {
    "two_nn": g.two_nn,
    "rotation_control": g.rotation_control,
    "shuffled_null": g.shuffled_null,
    "cloud_curvature": g.cloud_curvature,
    "prototype_mixture": g.prototype_mixture,
    "fisher_summary": lambda h: g.fisher_summary(head(), h),
    "fisher_geodesic": lambda h: g.fisher_geodesic(head(), h),
    # In these three, a constant layer that comes first must not hide a fault in a later one.
    "quantisation_noise": lambda h: g.quantisation_noise(np.ones_like(h), h),
    "transverse_contraction": lambda h: g.transverse_contraction([np.ones_like(h), h]),
    "transient_class_objects": lambda h: g.transient_class_objects([np.ones_like(h), h, h]),
}

UNDEFINED = {
    "a zero vector": lambda: g.omega([0.0, 0.0]),
    "one token's covariance": lambda: g.Moments.of(SAMPLE[:1]).covariance(),
    "a zero spectrum's rank": lambda: g.effective_rank(np.zeros(20)),
    "a zero spectrum's bulk": lambda: g.fit_marchenko_pastur(np.zeros(20), 0),
    "a zero spectrum's tail": lambda: g.tail_exponent(np.zeros(20), 1),
    "a narrow bulk": lambda: g.fit_marchenko_pastur(np.ones(8), 100),
    "a low rank": lambda: g.fit_marchenko_pastur(np.arange(20) < 3, 100),
    "a short tail": lambda: g.tail_exponent(np.ones(20), 1000),
    "ranks past the spectrum": lambda: g.tail_exponent(np.ones(20), 1000, (10, 40)),
    "an empty histogram": lambda: g.bimodality(np.zeros(200)),
    "one block": lambda: g.critical_depth([0.3]),
    "a block without tokens": lambda: g.critical_depth([0.3, None, 0.4]),
    "no documents": lambda: g.bootstrap_profile(0 * SUMS),
    "two layers of sums": lambda: g.bootstrap_profile(SUMS[:2]),
    "sums with None": lambda: g.bootstrap_profile(spoiled(SUMS.astype(object), None)),
    "few pairs": lambda: g.paired_shift(SUMS[:, :3], SUMS[:, :3]),
    "two sizes": lambda: g.finite_size_scaling(SIZES[:2], [PROFILE] * 2),
    "shallow models": lambda: g.finite_size_scaling(SIZES, [PROFILE[:5]] * 3),
    "a profile with None": lambda: g.finite_size_scaling(SIZES, [[None, *PROFILE]] * 3),
    "one layer's contraction": lambda: g.transverse_contraction(LAYERS[:1]),
    "a narrow contraction": lambda: g.transverse_contraction(LAYERS[..., :8]),
    "one document": lambda: g.transverse_contraction(LAYERS, np.zeros(256, int)),
    "a flat layer": lambda: g.transverse_contraction(LAYERS[..., :2] @ np.ones((2, 20))),
    "two layers' objects": lambda: g.transient_class_objects(LAYERS[:2]),
    "narrow objects": lambda: g.transient_class_objects(LAYERS[..., :2]),
    "many clusters": lambda: g.prototype_mixture(SAMPLE, max_clusters=100),
    "repeated tokens": lambda: g.two_nn(np.tile(SAMPLE[:5], (20, 1))),
    "a lattice": lambda: g.two_nn(np.eye(64)),
    "a repeated cloud": lambda: g.cloud_curvature(np.tile(SAMPLE[:5], (40, 1))),
    "three points": lambda: g.gromov_delta(DISTANCES[:3, :3]),
    "zero distances": lambda: g.gromov_delta(0 * DISTANCES),
    "coinciding neighbours": lambda: g.ollivier_ricci(np.kron(1 - np.eye(2), np.ones((9, 9)))),
    "no noise": lambda: g.quantisation_noise(SAMPLE, SAMPLE),
    "a zero metric": lambda: g.fisher_summary(head(0.0), SAMPLE),
    "a singular metric": lambda: g.fisher_geodesic(head(0.0), SAMPLE),
    "a narrow geodesic": lambda: g.fisher_geodesic(head(), SAMPLE[:, :1]),
    "one key": lambda: g.attention_thermodynamics([np.zeros((2, 1, 1))], 1.0),
    "no blocks": lambda: g.cooling([]),
}

# Where it can, each input also defines nothing: the fault must win.
FAULTS = {
    "NaN beside a zero vector": lambda: g.omega([[0.0, 0.0], [np.nan, 1.0]]),
    "NaN in a spectrum": lambda: g.fit_marchenko_pastur(spoiled(np.zeros(20)), 0),
    "a matrix as a spectrum": lambda: g.effective_rank(np.zeros((2, 2))),
    "ranks backwards": lambda: g.tail_exponent(np.zeros(20), 1, (40, 10)),
    "NaN in a histogram": lambda: g.bimodality(spoiled(np.zeros(200))),
    "NaN beside None": lambda: g.critical_depth([None, np.nan]),
    "a matrix as a profile": lambda: g.critical_depth([[0.3]]),
    "a ragged profile": lambda: g.critical_depth([[0.3], 0.4]),
    "NaN in sums": lambda: g.bootstrap_profile(spoiled(0 * SUMS)),
    "sums of two terms": lambda: g.bootstrap_profile(SUMS[:1, :, :2]),
    "few draws": lambda: g.bootstrap_profile(0 * SUMS, draws=1),
    "NaN on the second side": lambda: g.paired_shift(0 * SUMS, spoiled(SUMS)),
    "unpaired sums": lambda: g.paired_shift(SUMS[:, :3], SUMS),
    "a missing size": lambda: g.finite_size_scaling(SIZES[:1], [PROFILE] * 2),
    "a negative size": lambda: g.finite_size_scaling([-1], [PROFILE]),
    "a window backwards": lambda: g.finite_size_scaling(SIZES, [PROFILE] * 3, (0.9, 0.1)),
    "NaN in a later profile": lambda: g.finite_size_scaling([1, 2], [[None], spoiled(PROFILE)]),
    "no parallel block": lambda: g.transverse_contraction(LAYERS[:1], k=0),
    "no transverse block": lambda: g.transverse_contraction(LAYERS[:1], k=8, dimensions=8),
    "too few owners": lambda: g.transverse_contraction(LAYERS, np.zeros(5, int)),
    "δ of 2": lambda: g.transient_class_objects(LAYERS[:2], delta=2),
    "NaN when perturbed": lambda: g.transient_class_objects(0 * LAYERS, None, spoiled(LAYERS)),
    "one cluster": lambda: g.prototype_mixture(SAMPLE, max_clusters=1),
    "no shuffles": lambda: g.shuffled_null(SAMPLE[:1], draws=0),
    "NaN in distances": lambda: g.gromov_delta(spoiled(DISTANCES[:3, :3])),
    "oblong distances": lambda: g.gromov_delta(DISTANCES[:3]),
    "unpaired samples": lambda: g.quantisation_noise(SAMPLE[:1], SAMPLE),
    "a broken head's summary": lambda: g.fisher_summary(head(np.nan), SAMPLE),
    "a broken head's geodesic": lambda: g.fisher_geodesic(head(np.nan), SAMPLE),
    "a broken head's distances": lambda: g.fisher_distances(head(np.nan), SAMPLE),
    "a geodesic without steps": lambda: g.fisher_geodesic(head(), SAMPLE[:1], steps=0),
    "NaN in scores": lambda: g.attention_thermodynamics([np.full((2, 1, 1), np.nan)], 1.0),
}


def error_of(call, *arguments):
    with pytest.raises(InputError, match=r"^[^\n]+$") as raised:
        call(*arguments)
    return raised.type


@pytest.mark.parametrize("name", OF_A_SAMPLE)
def test_a_poor_sample_is_undefined_and_a_broken_one_is_a_fault(name):
    for poor in SAMPLE[:0], SAMPLE[:1], np.ones_like(SAMPLE):
        assert error_of(OF_A_SAMPLE[name], poor) is UndefinedResult
    for broken in spoiled(SAMPLE), spoiled(SAMPLE[:1], np.inf), SAMPLE[0]:
        assert error_of(OF_A_SAMPLE[name], broken) is InputError


@pytest.mark.parametrize("case", UNDEFINED)
def test_sound_input_without_a_value_is_undefined(case):
    assert error_of(UNDEFINED[case]) is UndefinedResult


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_is_never_undefined(case):
    assert error_of(FAULTS[case]) is InputError
