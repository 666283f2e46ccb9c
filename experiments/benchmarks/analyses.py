"""Times each geometry analysis on one layer, and TwoNN against scikit-dimension.

    python experiments/benchmarks/analyses.py [--width=4096] [--only=two_nn,rotation] [--json]

The sample is synthetic, with clusters and a power-law spectrum. A first call includes imports and
compilation, which a run pays once. A later call is what each further layer costs.
"""

import importlib.util
from collections.abc import Callable
from typing import Any

import harness
import jax
import jax.numpy as jnp
import numpy as np
from absl import app, flags
from jaxtyping import Array, Float

from latent_jax import geometry
from latent_jax.geometry.samples import sample_spectrum

_WIDTH = flags.DEFINE_integer("width", 576, "d.", 64)
_TOKENS = flags.DEFINE_integer("tokens", 2048, "In the sample.", 512)
_VOCABULARY = flags.DEFINE_integer("vocabulary", 49_152, "Of the head.", 16)
_ONLY = flags.DEFINE_list("only", None, "The analyses to time. By default, all.")
_REPEATS = flags.DEFINE_integer("repeats", 1, "Calls after the first. The fastest counts.", 0)

LAYERS = 3
"""The fewest that objects need. Their time and contraction's are for all three."""


def make_stream(tokens: int, width: int) -> Float[np.ndarray, "layers n d"]:
    rng = np.random.default_rng(0)
    scales = np.arange(1, width + 1, dtype=np.float32) ** -0.5
    noise = rng.standard_normal((LAYERS, tokens, width), np.float32)
    noise[1:] *= 0.3
    prototypes = 2 * rng.standard_normal((8, width), np.float32)
    return (prototypes[np.arange(tokens) % 8] + noise.cumsum(0)) * scales


def logits(weights: Float[Array, "d v"], h: Float[Array, "... d"]) -> Float[Array, "... v"]:
    return h * jax.lax.rsqrt(jnp.square(h).mean(-1, keepdims=True)) @ weights


def make_analyses(h: Float[np.ndarray, "layers n d"]) -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(1)
    x = h[0]
    weights = rng.random((x.shape[1], _VOCABULARY.value), np.float32)
    weights -= 0.5
    weights *= 8 / x.shape[1] ** 0.5
    head = jax.tree_util.Partial(logits, jnp.asarray(weights))
    spectrum = sample_spectrum(x)
    histogram = np.histogram(geometry.omega(x), 200, (0, 1))[0]
    omegas = rng.normal(0.4, 0.05, (2, 31, 1000, 20))
    sums = np.stack([(omegas**power).sum(-1) for power in range(3)], -1)
    scores = np.where(np.tri(256, dtype=bool), rng.normal(size=(32, 256, 256)), -np.inf)
    profiles = [0.5 + 0.2 * np.tanh(n * np.linspace(-1, 1, 33)) for n in (2, 3, 4)]
    return {
        "marchenko_pastur": lambda: geometry.fit_marchenko_pastur(spectrum, len(x)),
        "tail": lambda: geometry.tail_exponent(spectrum, len(x)),
        "bimodality": lambda: geometry.bimodality(histogram),
        "rotation": lambda: geometry.rotation_control(x),
        "shuffled_null": lambda: geometry.shuffled_null(x),
        "two_nn": lambda: geometry.two_nn(x),
        "contraction": lambda: geometry.transverse_contraction(h),
        "attention": lambda: geometry.attention_thermodynamics([scores], 0.125),
        "curvature": lambda: geometry.cloud_curvature(x),
        "prototypes": lambda: geometry.prototype_mixture(x),
        "objects": lambda: geometry.transient_class_objects(h, perturbed=h),
        "quantisation": lambda: geometry.quantisation_noise(x, h[1]),
        "fisher": lambda: geometry.fisher_summary(head, x),
        "fisher_curvature": lambda: geometry.cloud_curvature(x, head),
        "geodesic": lambda: geometry.fisher_geodesic(head, x),
        # These three run once for all layers: 31 of them and 1,000 documents, or three models.
        "bootstrap": lambda: geometry.bootstrap_profile(sums[0]),
        "paired_shift": lambda: geometry.paired_shift(sums[0], sums[1]),
        "scaling": lambda: geometry.finite_size_scaling([2, 3, 4], profiles),
    }


def compare_two_nn(x: Float[np.ndarray, "n d"]) -> dict[str, float]:
    """Both get the same float32 array, take turns, and are warm: the best of three each."""
    import skdim

    calls = [lambda: geometry.two_nn(x).dimension, lambda: skdim.id.TwoNN().fit(x).dimension_]
    ours, theirs = (float(call()) for call in calls)
    seconds, peer = np.min(
        [[harness.timed(call) for call in calls] for _ in range(3)], axis=0
    ).tolist()
    print(f"TwoNN: {ours:.4f} in {seconds:.3f} s. scikit-dimension: {theirs:.4f} in {peer:.3f} s.")
    return {"speedup": peer / seconds, "relative_difference": abs(ours / theirs - 1)}


def benchmark() -> dict[str, Any]:
    h = make_stream(_TOKENS.value, _WIDTH.value)
    analyses = make_analyses(h)
    seconds = {}
    names = _ONLY.value or list(analyses)
    if unknown := set(names) - set(analyses):
        raise app.UsageError(f"--only takes {', '.join(analyses)}, not {', '.join(unknown)}")
    for name in names:
        first, *later = (harness.timed(analyses[name]) for _ in range(1 + _REPEATS.value))
        seconds[name] = {"first": first, "later": min(later, default=None)}
        warm = f", then {min(later):.3f} s" if later else ""
        print(f"{name:<17}{first:7.3f} s{warm}", flush=True)

    comparison: dict[str, Any] = {"speedup": None}
    if "two_nn" in names and importlib.util.find_spec("skdim"):
        comparison = compare_two_nn(h[0])
    elif "two_nn" in names:
        print("Install scikit-dimension to compare TwoNN with it.")
    return {"width": _WIDTH.value, "seconds": seconds} | comparison


if __name__ == "__main__":
    harness.run(benchmark)
