"""Christoffel symbols, curvature and geodesics in a few dimensions, by autodiff (§3.2)."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Float

from latent_jax.errors import InputError, UndefinedResult
from latent_jax.geometry.fisher import Head, as_argument, fisher_restricted
from latent_jax.geometry.samples import centred, checked, principal_axes

Metric = Callable[[Float[Array, "k"]], Float[Array, "k k"]]
Potential = Callable[[Float[Array, "k"]], Float[Array, ""]]

MAX_DIMENSIONS = 8


def christoffel(metric: Metric, x: Float[Array, "k"]) -> Float[Array, "k k k"]:
    """Γⁱⱼₖ = ½ gⁱˡ (∂ⱼ gₗₖ + ∂ₖ gₗⱼ - ∂ₗ gⱼₖ)."""
    g, dg = _value_and_jacobian(metric, x)  # dg[a, b, c] = ∂_c g_ab
    lowered = dg.transpose(0, 2, 1) + dg - dg.transpose(2, 0, 1)
    return jnp.einsum("il,ljk->ijk", jnp.linalg.inv(g), lowered, precision="highest") / 2


def scalar_curvature(metric: Metric, x: Float[Array, "k"]) -> Float[Array, ""]:
    """R = gʲᵏ (∂ᵢ Γⁱⱼₖ - ∂ₖ Γⁱᵢⱼ + Γⁱᵢₗ Γˡⱼₖ - Γⁱₖₗ Γˡᵢⱼ). A unit 2-sphere has R = 2."""
    gamma, dgamma = _value_and_jacobian(functools.partial(christoffel, metric), x)
    einsum = functools.partial(jnp.einsum, precision="highest")
    ricci = einsum("ijki->jk", dgamma) - einsum("iijk->jk", dgamma)
    ricci += einsum("iil,ljk->jk", gamma, gamma) - einsum("ikl,lij->jk", gamma, gamma)
    return (jnp.linalg.inv(metric(x)) * ricci).sum()


def _value_and_jacobian(
    function: Callable[[Float[Array, "k"]], Float[Array, "*shape"]], x: Float[Array, "k"]
) -> tuple[Float[Array, "*shape"], Float[Array, "*shape k"]]:
    """Both from one evaluation."""

    def twice(y: Float[Array, "k"]) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"]]:
        value = function(y)
        return value, value

    jacobian, value = jax.jacfwd(twice, has_aux=True)(x)
    return value, jacobian


def geodesic(
    metric: Metric,
    x: Float[Array, "k"],
    velocity: Float[Array, "k"],
    steps: int = 32,
    potential: Potential | None = None,
) -> tuple[Float[Array, "steps+1 k"], Float[Array, "steps+1 k"]]:
    """Positions and velocities under ẍⁱ + Γⁱⱼₖ ẋʲ ẋᵏ = -gⁱʲ ∂ⱼU, for τ from 0 to 1.

    This is Eq. 10 with Γ counted once. The integrator is classical Runge–Kutta.
    """

    def rate(state: Float[Array, "2 k"]) -> Float[Array, "2 k"]:
        y, v = state
        acceleration = -(christoffel(metric, y) * v * v[:, None]).sum((1, 2))
        if potential is not None:
            acceleration -= jnp.linalg.solve(metric(y), jax.grad(potential)(y))
        return jnp.stack([v, acceleration])

    def step(state: Float[Array, "2 k"], _no_input: None) -> tuple[Array, Array]:
        def stage(previous: Float[Array, "2 k"], reach: Float[Array, ""]) -> tuple[Array, Array]:
            slope = rate(state + reach * previous / steps)
            return slope, slope

        # As a loop, the four stages compile the metric once.
        reaches = jnp.array([0, 0.5, 0.5, 1], state.dtype)
        _, k = jax.lax.scan(stage, jnp.zeros_like(state), reaches)
        state += (k[0] + 2 * k[1] + 2 * k[2] + k[3]) / (6 * steps)
        return state, state

    start = jnp.stack([x, velocity])
    _, later = jax.lax.scan(step, start, length=steps)
    states = jnp.concatenate([start[None], later])
    return states[:, 0], states[:, 1]


@dataclasses.dataclass(frozen=True)
class FisherGeodesic:
    """The Fisher geometry of the plane through one token along the leading principal axes.

    Coordinates are in standard deviations of the sample, with the token at the origin.

    Attributes:
        token: Its row in the sample: the one whose coordinates are nearest the mean's.
        metric: g there.
        christoffel: Γ there.
        scalar_curvature: R there. With k axes, an unconstrained softmax has k (k - 1) / 4.
        path: The geodesic that sets out along the first axis.
        deviation: How far it ends from the straight line's end, over that line's length.
        energy_drift: The relative change of ½ g(ẋ, ẋ) + U, which exact integration would keep.
    """

    token: int
    metric: Float[np.ndarray, "k k"]
    christoffel: Float[np.ndarray, "k k k"]
    scalar_curvature: float
    path: Float[np.ndarray, "points k"]
    deviation: float
    energy_drift: float


def fisher_geodesic(
    head: Head,
    h: Float[ArrayLike, "n d"],
    dimensions: int = 2,
    length: float = 0.25,
    steps: int = 4,
    potential: Potential | None = None,
) -> FisherGeodesic:
    """Follows a geodesic of the head's Fisher metric for a Fisher length of `length`."""
    if not 2 <= dimensions <= MAX_DIMENSIONS or steps < 1 or not 0 < length < np.inf:
        raise InputError(f"a geodesic needs 2 to {MAX_DIMENSIONS} dimensions, a length and a step")
    x = checked(h, "a geodesic", dimensions + 1)
    if x.shape[1] < dimensions:
        raise UndefinedResult(f"a geodesic needs a width of {dimensions} or more, not {x.shape[1]}")
    axes = principal_axes(x, dimensions)
    scores = centred(x) @ axes
    token = int(np.square(scores).sum(1).argmin())
    plane = Partial(_plane_metric, as_argument(head), x[token], axes * scores.std(0))
    if potential is not None:
        potential = as_argument(potential)
    results = _explore(plane, potential, dimensions, length, steps)
    g, gamma, curvature, path, velocity, drift = (
        np.asarray(result, np.float64) for result in results
    )
    if not np.isfinite(g).all():
        raise InputError("the head gives a Fisher metric that is not finite")
    if np.linalg.eigvalsh(g)[0] < 1e-5 * max(g.trace(), 1e-3):
        raise UndefinedResult("the Fisher metric is singular on the leading principal axes")
    if not abs(drift) < 0.1:
        raise UndefinedResult("the geodesic is not resolved: shorten it, or take more steps")
    deviation = float(np.linalg.norm(path[-1] - velocity) / np.linalg.norm(velocity))
    return FisherGeodesic(token, g, gamma, float(curvature), path, deviation, float(drift))


def _plane_metric(
    head: Head, origin: Float[Array, "d"], axes: Float[Array, "d k"], x: Float[Array, "k"]
) -> Float[Array, "k k"]:
    return fisher_restricted(head, origin + (axes * x).sum(1), axes)


@functools.partial(jax.jit, static_argnames=("dimensions", "steps"))
def _explore(
    metric: Metric, potential: Potential | None, dimensions: int, length: float, steps: int
) -> tuple[Array, ...]:
    """g, Γ and R at the origin; the path from it, its first velocity and its drift of energy."""
    origin = jnp.zeros(dimensions)
    g = metric(origin)
    velocity = origin.at[0].set(length / jnp.sqrt(g[0, 0]))
    path, velocities = geodesic(metric, origin, velocity, steps, potential)
    twice_energy = (metric(path[-1]) * velocities[-1] * velocities[-1][:, None]).sum()
    if potential is not None:
        twice_energy += 2 * (potential(path[-1]) - potential(origin))
    curvature = scalar_curvature(metric, origin)
    drift = twice_energy / length**2 - 1
    return g, christoffel(metric, origin), curvature, path, velocity, drift
