import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy import special

from latent_jax import geometry as g
from latent_jax.errors import UndefinedResult

D = 6
WEIGHTS = np.random.default_rng(0).normal(size=(D, 40)).astype(np.float32)
SAMPLE = np.random.default_rng(1).normal(1, np.arange(1, D + 1) / 4, (200, D)).astype(np.float32)


def normed_and_capped(weights, h):
    return 5 * jnp.tanh(h * jax.lax.rsqrt(jnp.square(h).mean(-1, keepdims=True)) @ weights / 5)


HEAD = Partial(normed_and_capped, WEIGHTS)


@jax.jit
def kl_hessian(h):
    log_p = jax.nn.log_softmax(HEAD(h))
    return jax.hessian(lambda x: jnp.exp(log_p) @ (log_p - jax.nn.log_softmax(HEAD(x))))(h)


def test_the_metric_is_the_hessian_of_the_kl_divergence():
    h = SAMPLE[0]
    axes = SAMPLE[1:4].T
    expected = np.asarray(kl_hessian(SAMPLE[0]))
    rows = jax.jit(g.fisher_product)(HEAD, np.tile(h, (D, 1)), np.eye(D, dtype=np.float32))
    np.testing.assert_allclose(rows, expected, atol=1e-5)
    restricted = jax.jit(g.fisher_restricted)(HEAD, h, axes)
    np.testing.assert_allclose(restricted, axes.T @ expected @ axes, atol=1e-4)
    trace = jax.jit(functools.partial(g.fisher_trace, probes=4000))(HEAD, h, jax.random.key(0))
    assert trace == pytest.approx(expected.trace(), rel=0.05)


def test_remark_1_on_a_linear_head():
    p = special.softmax(SAMPLE[0] @ WEIGHTS)
    metric = jax.jit(lambda h: g.fisher_restricted(lambda x: x @ WEIGHTS, h, jnp.eye(D)))(SAMPLE[0])
    np.testing.assert_allclose(
        metric, WEIGHTS @ (np.diag(p) - np.outer(p, p)) @ WEIGHTS.T, atol=1e-5
    )


def test_distances_are_fisher_rao_and_locally_the_metric():
    h = SAMPLE[0]
    step = 0.01 * SAMPLE[1]
    near = g.fisher_distances(HEAD, [h - step / 2, h + step / 2, h + step / 2])
    assert near[0, 1] == pytest.approx(float(step @ kl_hessian(h) @ step) ** 0.5, rel=0.01)
    assert near[1, 2] < 1e-5
    roots = np.sqrt(special.softmax(np.asarray(jax.jit(HEAD)(SAMPLE[:3]), float), -1))
    expected = 2 * np.arccos(np.minimum(roots @ roots.T, 1))
    np.testing.assert_allclose(g.fisher_distances(HEAD, SAMPLE[:3]), expected, atol=1e-4)


def test_the_summary_matches_dense_metrics_and_undoes_the_norm():
    small, large = (g.fisher_summary(HEAD, scale * SAMPLE, 200, 2) for scale in (1, 100))
    mean = np.mean([kl_hessian(h) for h in SAMPLE], 0)
    axes = np.linalg.eigh(np.cov(SAMPLE.T)).eigenvectors[:, :-3:-1]
    assert small.trace.low < mean.trace() < small.trace.high
    np.testing.assert_allclose(abs(small.principal_metric), abs(axes.T @ mean @ axes), atol=1e-4)
    assert large.scaled_trace == pytest.approx(small.scaled_trace, rel=1e-3)
    with pytest.raises(UndefinedResult, match="is zero at"):
        g.fisher_summary(Partial(normed_and_capped, 0 * WEIGHTS), SAMPLE, 200, 2)


def test_a_huge_vocabulary_is_never_squared():
    head = Partial(normed_and_capped, jax.ShapeDtypeStruct((D, 10**6), jnp.float32))

    def everything(head, h):
        trace = g.fisher_trace(head, h, jax.random.key(0))
        return trace, g.fisher_product(head, h, h), g.fisher_restricted(head, h, jnp.eye(D))

    program = jax.jit(everything).lower(head, SAMPLE[0]).as_text()
    assert "1000000" in program and "1000000x1000000" not in program
