"""Independent confidences in three classes, whose true SAL is set exactly."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float
from scipy import optimize, stats

from latent_jax import soundness

SIZES = (30, 150, 420)
TRUTHS = (0.0, 0.06, 0.10, 0.20)

_CENTRES = (np.arange(20) + 0.5) / 20


def sal_results(truth: float, runs: int, seed: int) -> Iterator[soundness.SalResult]:
    tilt = truth and optimize.brentq(lambda tilt: _divergence(tilt) - truth, 0, 50)
    classes = list(zip(SIZES, _densities(tilt), strict=True))
    labels = np.repeat(soundness.LABELS, SIZES)
    rng = np.random.default_rng(seed)
    for _ in range(runs):
        drawn = [rng.choice(_CENTRES, size, p=density) for size, density in classes]
        yield soundness.sal(np.concatenate(drawn), labels, permutations=39)


def _densities(tilt: float) -> Float[np.ndarray, "classes bins"]:
    weights = np.exp(np.outer([tilt, 0, -tilt], _CENTRES))
    return weights / weights.sum(axis=1, keepdims=True)


def _divergence(tilt: float) -> float:
    densities = _densities(tilt)
    return np.mean([stats.entropy(own, densities.mean(axis=0)) for own in densities])
