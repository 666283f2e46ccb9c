"""Activations with planted features and rules, whose classes are known.

Each document holds one set of premises, and then each conclusion with the probability planted for
that rule. A feature sits on one token. It enters the stream at its own onset layer and persists,
and premises enter before conclusions.
"""

import itertools
from typing import NamedTuple

import numpy as np

LAYERS = 4
WIDTH = 64
DOCUMENTS = 3000
LENGTH = 8
PREMISE_SETS = [(p,) for p in range(6)] + list(itertools.product((6, 7), (8, 9, 10)))
PREMISES = range(11)
CONCLUSIONS = range(11, 23)
ONSETS = np.array([p % 2 for p in PREMISES] + [2 + q % 2 for q in CONCLUSIONS])
PROBABILITIES = {"strict": (0.85, 0.98), "plausible": (0.4, 0.7), "noise": (0.05, 0.25)}


class Rule(NamedTuple):
    premises: tuple[int, ...]
    conclusion: int
    label: str
    probability: float


class World(NamedTuple):
    activations: np.ndarray  # [tokens, layers, width]
    documents: np.ndarray  # [tokens]
    directions: np.ndarray  # [features, width]
    levels: np.ndarray  # [documents, features]
    rules: list[Rule]


def plant(apart: bool, seed: int = 0) -> World:
    """If the classes are not `apart`, every label draws its probabilities from one range."""
    rng = np.random.default_rng(seed)
    pairs = list(itertools.product(PREMISE_SETS, CONCLUSIONS))
    labels = rng.permutation(np.resize(list(PROBABILITIES), len(pairs))).tolist()
    rules = [
        Rule(*pair, label, rng.uniform(*(PROBABILITIES[label] if apart else (0.05, 0.98))))
        for pair, label in zip(pairs, labels, strict=True)
    ]

    present = np.zeros((DOCUMENTS, len(ONSETS)), bool)
    for rule in rules:
        documents = present[PREMISE_SETS.index(rule.premises) :: len(PREMISE_SETS)]
        documents[:, rule.premises] = True
        documents[:, rule.conclusion] = rng.random(len(documents)) < rule.probability

    on_token = rng.integers(LENGTH, size=present.shape)[:, None] == np.arange(LENGTH)[:, None]
    strength = on_token * (present * rng.uniform(1, 2, present.shape))[:, None]
    directions = rng.normal(size=(len(ONSETS), WIDTH))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    entered = np.arange(LAYERS)[:, None] >= ONSETS
    signal = (strength.reshape(-1, 1, len(ONSETS)) * entered) @ directions
    activations = signal + rng.normal(size=WIDTH) + rng.normal(scale=0.01, size=signal.shape)
    documents = np.repeat(np.arange(DOCUMENTS), LENGTH)
    return World(np.float32(activations), documents, directions, present * (LAYERS - ONSETS), rules)
