"""The Fisher metric g = Jᵀ (diag p - p pᵀ) J (Eq. 9), where J is the head's Jacobian.

Only products with J and Jᵀ are formed: nothing here is vocabulary × vocabulary, or even d × d.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Float

from latent_jax.errors import InputError, UndefinedResult
from latent_jax.geometry.estimates import Estimate
from latent_jax.geometry.samples import checked, principal_axes

Head = Callable[[Float[Array, "... d"]], Float[Array, "... v"]]
"""Residuals to logits. Give a large one as `jax.tree_util.Partial(function, weights)`, so that its
weights are arguments of the compiled code and not constants in it."""


def as_argument(function: Callable[..., Array]) -> Partial:
    """A function in the form that `jit` takes as an argument."""
    return function if isinstance(function, Partial) else Partial(function)


def fisher_product(
    head: Head, h: Float[Array, "... d"], v: Float[Array, "... d"]
) -> Float[Array, "... d"]:
    """g(h) v."""
    logits, push = jax.linearize(head, h)
    p = jax.nn.softmax(logits)
    change = push(v)
    score = change - (p * change).sum(-1, keepdims=True)
    (product,) = jax.linear_transpose(push, h)(p * score)
    return product


def fisher_restricted(
    head: Head, h: Float[Array, "d"], axes: Float[Array, "d k"]
) -> Float[Array, "k k"]:
    """axesᵀ g(h) axes: the covariance, under p, of the logits' derivatives along the axes."""
    logits, push = jax.linearize(head, h)
    p = jax.nn.softmax(logits)
    changes = jax.vmap(push)(axes.T)
    scores = changes - (p * changes).sum(-1, keepdims=True)
    return jnp.einsum("iv,jv->ij", p * scores, scores, precision="highest")


def fisher_trace(
    head: Head, h: Float[Array, "... d"], key: Array, probes: int = 8
) -> Float[Array, "..."]:
    """An unbiased estimate of Tr g(h): the mean of ‖Jᵀ z‖², for z with covariance diag p - p pᵀ."""
    logits, pull = jax.vjp(head, h)
    p = jax.nn.softmax(logits)
    z = jnp.sqrt(p) * jax.random.rademacher(key, (probes, *p.shape), p.dtype)
    (pulled,) = jax.vmap(pull)(z - p * z.sum(-1, keepdims=True))
    return jnp.square(pulled).sum(-1).mean(0)


def fisher_distances(head: Head, h: Float[ArrayLike, "n d"]) -> Float[np.ndarray, "n n"]:
    """The Fisher–Rao distances 2 arccos Σ √(p q) between the tokens' predictions.

    For near tokens this is the length under g. For far ones it is a lower bound, at most π.
    """
    gram = np.asarray(_root_gram(as_argument(head), jnp.asarray(h, jnp.float32)), np.float64)
    if not np.isfinite(gram).all():
        raise InputError("the head gives logits that are not finite")
    chords = np.sqrt(np.maximum(gram.diagonal() + gram.diagonal()[:, None] - gram - gram.T, 0))
    return 4 * np.arcsin(chords / 2)


@jax.jit
def _root_gram(head: Head, h: Float[Array, "n d"]) -> Float[Array, "n n"]:
    roots = jnp.sqrt(jax.nn.softmax(head(h)))
    roots -= roots.mean(0)  # Small distances would otherwise drown in the rounding of 1.
    return jnp.einsum("iv,jv->ij", roots, roots, precision="highest")


@dataclasses.dataclass(frozen=True)
class FisherSummary:
    """The metric at one layer, averaged over a few tokens.

    Attributes:
        trace: Tr g, with its error over tokens.
        scaled_trace: ‖h‖² Tr g / d. A final norm makes g fall as 1 / ‖h‖², and this undoes that.
        principal_metric: g on the sample's leading principal axes.
        principal_share: The share of Tr g on those axes. An isotropic metric gives k / d.
    """

    trace: Estimate
    scaled_trace: float
    principal_metric: Float[np.ndarray, "k k"]
    principal_share: float
    tokens: int


def fisher_summary(
    head: Head, h: Float[ArrayLike, "n d"], tokens: int = 16, dimensions: int = 8, seed: int = 0
) -> FisherSummary:
    """Costs about `tokens` × (`dimensions` + 6) evaluations of the head."""
    if tokens < 2 or dimensions < 1:
        raise InputError("the Fisher metric needs two tokens and one dimension, or more")
    x = checked(h, "the Fisher metric", max(tokens, dimensions + 1))
    chosen = np.random.default_rng(seed).choice(x, tokens, replace=False)
    results = _measure(as_argument(head), chosen, principal_axes(x, dimensions), seed)
    traces, metric = (np.asarray(result, np.float64) for result in results)
    if not (np.isfinite(traces).all() and np.isfinite(metric).all()):
        raise InputError("the head gives a Fisher metric that is not finite")
    if not traces.any():
        raise UndefinedResult("the Fisher metric is zero at these tokens")
    trace = Estimate.of(traces.mean(), traces.std(ddof=1) / tokens**0.5, tokens - 1)
    return FisherSummary(
        trace=dataclasses.replace(trace, low=max(trace.low, 0.0)),
        scaled_trace=float((traces * np.square(chosen).mean(1)).mean()),
        principal_metric=metric,
        principal_share=min(float(metric.trace() / traces.mean()), 1.0),
        tokens=tokens,
    )


@jax.jit
def _measure(
    head: Head, h: Float[Array, "n d"], axes: Float[Array, "d k"], seed: int
) -> tuple[Float[Array, "n"], Float[Array, "k k"]]:
    """Tr g at each token, and the mean of g on the axes."""
    metrics = jax.vmap(lambda token: fisher_restricted(head, token, axes))(h)
    return fisher_trace(head, h, jax.random.key(seed), probes=4), metrics.mean(0)
