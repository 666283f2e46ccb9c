"""How far two sets of labels for the same rules agree."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from latent_jax.errors import InputError
from latent_jax.soundness.level import LABELS

_DRAWS = 1999


@dataclasses.dataclass(frozen=True)
class Agreement:
    """Cohen's κ is None if both sides gave one and the same label to every rule.

    Attributes:
        agreement: The share of rules with the same label.
        interval: The 95% interval of κ, from a Bayesian bootstrap over rules.
        confusion: `confusion[first][second]` rules got these two labels.
    """

    rules: int
    agreement: float
    kappa: float | None
    interval: tuple[float, float] | None
    confusion: dict[str, dict[str, int]]


def cohen_kappa(table: Float[np.ndarray, "*batch k k"]) -> Float[np.ndarray, "*batch"]:
    """κ = (p_o − p_e) / (1 − p_e), where p_e is the agreement of independent labels."""
    shares = table / table.sum((-2, -1), keepdims=True)
    chance = (shares.sum(-1) * shares.sum(-2)).sum(-1)
    return (np.trace(shares, axis1=-2, axis2=-1) - chance) / (1 - chance)


def agreement(first: Sequence[str], second: Sequence[str], seed: int = 0) -> Agreement:
    """Compares two judges' labels for the same rules. `seed` fixes the interval's draws."""
    if not len(first) or len(first) != len(second) or {*first, *second} - set(LABELS):
        raise InputError(f"agreement needs two labels from {LABELS} for each of one or more rules")
    pairs = list(zip(first, second, strict=True))
    confusion = {row: {column: pairs.count((row, column)) for column in LABELS} for row in LABELS}
    table = np.array([list(row.values()) for row in confusion.values()])
    share = float(np.trace(table) / len(pairs))
    if table.diagonal().max() == len(pairs):
        return Agreement(len(pairs), share, None, None, confusion)
    # One rule's weight is spread over the table, so that an empty cell is not taken as impossible.
    draws = np.random.default_rng(seed).gamma(table + 1 / table.size, size=(_DRAWS, *table.shape))
    kappa = float(cohen_kappa(table))
    low, high = np.quantile(cohen_kappa(draws), [0.025, 0.975]).tolist()
    return Agreement(len(pairs), share, kappa, (min(low, kappa), max(high, kappa)), confusion)
