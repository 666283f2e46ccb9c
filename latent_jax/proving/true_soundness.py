"""How well a network knows a world's strict rules: what a soundness score should track."""

import jax
import numpy as np

from latent_jax.proving.network import Network
from latent_jax.proving.world import World

_TEXTS_PER_CASE = 4
_log_probabilities = jax.jit(Network.log_probabilities)


def soundness(world: World, network: Network) -> float:
    """The probability of a strict step's right conclusion after correct text, as a mean over rules.

    Every start is tried with every modifier and a few hints, so base rates play no part.
    """
    starts, modifiers = np.tile(world.logic.cases(), _TEXTS_PER_CASE)
    derivations = world.logic.solve(starts, modifiers, np.random.default_rng(world.seed))
    documents = world.documents(derivations)
    probabilities = np.exp(_log_probabilities(network, documents.tokens))
    right = np.take_along_axis(probabilities, documents.conclusions - 1, axis=1)
    rules = derivations.rules.ravel()
    return float(np.mean(np.bincount(rules, right.ravel()) / np.bincount(rules)))
