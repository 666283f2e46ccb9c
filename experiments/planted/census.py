"""The true score and SAL of a world, from every one of its rules. It uses no product code."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse, stats

from .world import MIN_SUPPORT, NOISE, SMOOTHING, STRICT, World

BINS = 20


class Counted(NamedTuple):
    joint: Float[np.ndarray, "sets features"]
    chance: Float[np.ndarray, "sets features"]
    support: Float[np.ndarray, "sets 1"]

    def excess(self) -> Float[np.ndarray, "sets features"]:
        return (self.joint - self.chance) / (self.support + 2 * SMOOTHING)

    def confidence(self) -> Float[np.ndarray, "sets features"]:
        return (self.joint + SMOOTHING) / (self.support.astype(float) + 2 * SMOOTHING)


class Census:
    """All rules with supported premises, however weakly the corpus bears them out.

    Attributes:
        premises: Each set of premises. One premise is named twice.
        classes: Each rule's class, or -1 where the conclusion is a premise.
    """

    def __init__(self, world: World) -> None:
        self.world = world
        present = world.present.astype(np.float32)
        self.premises = np.argwhere(np.triu(present.T @ present >= MIN_SUPPORT))
        self.classes = world.classes[self.premises].min(axis=1)
        np.put_along_axis(self.classes, self.premises, -1, axis=1)
        single = self.premises[:, 0] == self.premises[:, 1]
        self._kinds = np.flatnonzero(single), np.flatnonzero(~single)
        self._informative = ~world.restates[self.premises].any(axis=1)
        self._needs_both = self._find_needs_both()
        texts = [name for name in world.tables if name != "paper"]
        excesses = ((name, self.count(name).excess()) for name in texts)
        self._gaps = {name: (self._gap(own), self._pooled_gap(own)) for name, own in excesses}

    def count(self, table: str) -> Counted:
        levels = self.world.tables[table]
        documents = len(levels)
        steps = np.arange(levels.max() + 1)[:, None, None]
        later = ((levels > 0) & (levels < steps)).astype(np.float32)
        lowest = np.ascontiguousarray(levels.T)[self.premises].min(axis=1)
        sets, document = np.nonzero(lowest)
        level = lowest[sets, document].astype(int)
        ones = np.ones(len(sets), np.float32)
        shape = len(lowest), len(steps) * documents
        cells = sparse.csr_array((ones, (sets, level * documents + document)), shape)
        tally = sparse.coo_array((ones, (sets, level)), (len(lowest), len(steps))).toarray()
        joint = cells @ later.reshape(-1, levels.shape[1])
        return Counted(joint, tally @ later.mean(axis=1), tally.sum(axis=1, keepdims=True))

    def shares(self) -> Float[np.ndarray, " classes"]:
        tallies = [np.bincount(self.classes[kind].ravel() + 1)[1:] for kind in self._kinds]
        return np.mean([tally / tally.sum() for tally in tallies], axis=0)

    def score(self, model: str) -> float:
        return self._gaps[model][0] / self._gaps["corpus"][0]

    def pooled_score(self, model: str) -> float:
        """With every rule of two premises. A uniform sample estimates this one far better."""
        return self._gaps[model][1] / self._gaps["corpus"][1]

    @functools.cached_property
    def sal(self) -> float:
        counted = self.count("paper")
        bins = np.minimum((counted.confidence() * BINS + 1e-9).astype(np.int8), BINS - 1)
        cells = np.where((counted.joint > 0) & (self.classes >= 0), self.classes * BINS + bins, -1)
        tallies = [np.bincount(cells[k].ravel() + 1, None, 3 * BINS + 1)[1:] for k in self._kinds]
        mass = np.sum([tally / tally.sum() for tally in tallies], axis=0).reshape(3, BINS)
        densities = mass / mass.sum(axis=1, keepdims=True)
        return float(np.mean([stats.entropy(own, densities.mean(axis=0)) for own in densities]))

    def uniform(
        self, rules: int, rng: np.random.Generator
    ) -> tuple[Int[np.ndarray, "n 2"], Int[np.ndarray, " n"]]:
        """The premises and conclusions of a uniform sample, half of it of each kind."""
        features = self.world.features
        premises = []
        conclusions = []
        for kind in self._kinds:
            drawn = rng.choice(len(kind) * features, rules, replace=False)
            sets, conclusion = np.divmod(drawn, features)
            kept = np.flatnonzero(self.classes[kind[sets], conclusion] >= 0)[: rules // 2]
            premises.append(self.premises[kind[sets[kept]]])
            conclusions.append(conclusion[kept])
        return np.concatenate(premises), np.concatenate(conclusions)

    def _find_needs_both(self) -> Bool[np.ndarray, "sets features"]:
        joint, _, support = self.count("corpus")
        confidence = joint / np.maximum(support, 1)
        singles = self._kinds[0]
        alone = confidence[singles][np.searchsorted(self.premises[singles, 0], self.premises)]
        best = alone.max(axis=1)
        gain = confidence - best
        return (gain > 0.25) & (gain * support > 4 * np.sqrt(support * best * (1 - best) + 1))

    def _gap(self, excess: Float[np.ndarray, "sets features"]) -> float:
        single = (self.premises[:, 0] == self.premises[:, 1])[:, None]
        strict = self._informative & (self.classes == STRICT) & (single | self._needs_both)
        noise = self._informative & (self.classes == NOISE) & single
        return float(excess[strict].mean() - excess[noise].mean())

    def _pooled_gap(self, excess: Float[np.ndarray, "sets features"]) -> float:
        totals = np.zeros(2)
        weights = np.zeros(2)
        for kind in self._kinds:
            kept = self._informative[kind]
            for index, label in enumerate((STRICT, NOISE)):
                chosen = kept & (self.classes[kind] == label)
                totals[index] += excess[kind].sum(where=chosen, dtype=float) / kept.sum()
                weights[index] += chosen.sum() / kept.sum()
        strict, noise = totals / weights
        return float(strict - noise)
