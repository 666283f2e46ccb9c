"""Trains a network on a world's text, as a pupil of some kind is shown it."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from latent_jax.proving.mistakes import taught_conclusions
from latent_jax.proving.network import Network, before_end
from latent_jax.proving.pupils import Pupil, Size
from latent_jax.proving.world import World

_WARM_UP = 0.05
_COOL_DOWN = 0.5
_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.95))


def teach(world: World, pupil: Pupil, size: Size, seed: int = 0) -> Network:
    """A trained network. Pupils of one seed and size start from the same weights."""
    weights_rng, mistakes_rng, text_rng = np.random.default_rng([world.seed, seed]).spawn(3)
    network = Network.random(size, len(world.vocabulary), weights_rng)
    steps = round(pupil.training * size.steps_per_rule * len(world.logic.strict))
    conclusions = taught_conclusions(world.logic, pupil.wrong, mistakes_rng)
    if pupil.wrong_pairs:
        paired = [len(rule.premises) == 2 for rule in world.logic.strict]
        conclusions = np.where(
            paired, taught_conclusions(world.logic, 1, mistakes_rng), conclusions
        )
    lessons = world.logic.draw(steps * size.batch, text_rng, conclusions, pupil.noise)
    tokens = world.documents(lessons).tokens
    batches = tokens.reshape(steps, size.batch, tokens.shape[1])

    state = start_adam(network)
    everything = np.ones((size.batch, 1), np.float32)
    for batch, rate in zip(batches, size.learning_rate * _schedule(steps), strict=True):
        network, state = ascend(network, state, batch, everything, rate)
    return network


@jax.jit
def start_adam(network: Network) -> optax.OptState:
    """The optimiser's state before the first call of `ascend`."""
    return _ADAM.init(network)


@jax.jit
def ascend(
    network: Network,
    state: optax.OptState,
    tokens: Int[Array, "b t"],
    weights: Float[Array, "b #t-1"],
    rate: Float[Array, ""],
) -> tuple[Network, optax.OptState]:
    """One step of Adam up the weighted log-likelihood of the tokens that follow BOS."""

    def likelihood(network: Network) -> Float[Array, ""]:
        return jnp.mean(weights * before_end(tokens) * network.log_probabilities(tokens))

    direction, state = _ADAM.update(jax.grad(likelihood)(network), state)
    return optax.tree.add_scale(network, rate, direction), state


def _schedule(steps: int) -> Float[np.ndarray, "steps"]:
    """Rises to 1, stays there, and falls to 0."""
    progress = (np.arange(steps) + 0.5) / steps
    return np.interp(progress, [0, _WARM_UP, 1 - _COOL_DOWN, 1], [0, 1, 1, 0])
