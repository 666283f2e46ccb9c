"""Wrong conclusions for a world's strict rules."""

import numpy as np
from jaxtyping import Int
from scipy.optimize import linear_sum_assignment

from latent_jax.proving.logic import STEPS, Logic

_ATTEMPTS = 200


def taught_conclusions(
    logic: Logic, wrong: float, rng: np.random.Generator
) -> Int[np.ndarray, "rules"]:
    """A conclusion for each strict rule, of which the share `wrong` are wrong."""
    conclusions = logic.conclusions.copy()
    if wrong:
        mistaken = rng.permutation(len(conclusions))[: round(wrong * len(conclusions))]
        conclusions[mistaken] = _all_wrong(logic, rng)[mistaken]
    return conclusions


def _all_wrong(logic: Logic, rng: np.random.Generator) -> Int[np.ndarray, "rules"]:
    """No rule is right, and the fewest chains that we can find come back to the truth."""
    attempts = []
    for _ in range(_ATTEMPTS):
        returns, conclusions = _deal_wrongly(logic, rng)
        if not returns:
            return conclusions
        attempts.append((returns, conclusions))
    return min(attempts, key=lambda attempt: attempt[0])[1]


def _deal_wrongly(logic: Logic, rng: np.random.Generator) -> tuple[int, Int[np.ndarray, "rules"]]:
    """Deals each step's conclusions out again, and counts the chains that end rightly even so.

    As the same conclusions are dealt, wrong text has about the base rates of correct text.
    """
    conclusions = logic.conclusions.copy()
    # Chains begin at every atom and with every modifier. Each has a true and a taught last atom.
    true = taught = np.empty((0, len(logic.modifiers)), int)
    returns = 0
    for tier in logic.tiers[:STEPS]:
        fresh = np.repeat(tier[:, None], len(logic.modifiers), axis=1)
        true = np.concatenate([true, fresh])
        taught = np.concatenate([taught, fresh])
        true = logic.conclusions[logic.rule_for[true, logic.modifiers]]
        used = logic.rule_for[taught, logic.modifiers]

        comes_back = np.zeros((len(conclusions), len(logic.names)))
        np.add.at(comes_back, (used, true), 1)
        rules = np.unique(used)
        right = logic.conclusions[rules]
        cost = comes_back[np.ix_(rules, right)]
        cost[right[:, None] == right] = np.inf
        _, dealt = linear_sum_assignment(cost + rng.random(cost.shape) / len(rules))
        conclusions[rules] = right[dealt]

        taught = conclusions[used]
        returns += int(np.sum(taught == true))
    return returns, conclusions
