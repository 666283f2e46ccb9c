"""Many more rules than an audit labels, and the figures that their labels give."""

import dataclasses
import itertools
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped, UInt

from latent_jax import presence, proving, rules, soundness
from latent_jax.rules.confidence import confidence

MIN_SUPPORT = 30
_SMOOTHING = 1
_PAIRS = 600
_RULES_OF_A_CLASS = 1500
_SHUFFLES = 5


class Counted(NamedTuple):
    """Rules on one table of levels."""

    support: Int[np.ndarray, " n"]
    joint: Int[np.ndarray, " n"]
    confidence: Float[np.ndarray, " n"]
    excess: Float[np.ndarray, " n"]


@dataclasses.dataclass(frozen=True)
class Population:
    """Labelled rules. As in SAL, those of one premise weigh as much as those of two."""

    premises: Int[np.ndarray, "n 2"]
    conclusions: Int[np.ndarray, " n"]
    labels: Shaped[np.ndarray, " n"]
    restates: Bool[np.ndarray, " n"]
    weights: Float[np.ndarray, " n"]

    def where(self, kept: Bool[np.ndarray, " n"] | Int[np.ndarray, " k"]) -> Self:
        return type(self)(*(column[kept] for column in vars(self).values()))

    def without_restatements(self) -> Self:
        return self.where(~self.restates)

    def count(self, levels: UInt[np.ndarray, "documents concepts"]) -> Counted:
        counts = rules.Levels(levels).count(self.premises, self.conclusions)
        return Counted(
            counts.support,
            counts.joint,
            confidence(counts.support, counts.joint, Fraction(_SMOOTHING)),
            rules.excess(counts.joint, counts.chance, counts.support, _SMOOTHING),
        )

    def gap(self, values: Float[np.ndarray, " n"]) -> float:
        """The mean of strict rules, less that of noise."""
        strict = self._balanced() * (self.labels == "strict")
        noise = self._balanced() * (self.labels == "noise")
        if not (strict.any() and noise.any()):
            return np.nan
        return float(np.average(values, weights=strict) - np.average(values, weights=noise))

    def ratio(self, own: Counted, corpus: Counted) -> float:
        """The model's gap over the corpus's, with every rule of two premises left in."""
        below = self.gap(corpus.excess)
        return self.gap(own.excess) / below if below > 0 else np.nan

    def sal(self, counted: Counted) -> float:
        """Over the rules that the paper counts: with enough support, and seen at least once."""
        kept = (counted.support >= MIN_SUPPORT) & (counted.joint > 0)
        return self.where(kept)._divergence(counted.confidence[kept])

    def shuffled_sal(self, levels: UInt[np.ndarray, "documents concepts"]) -> float:
        """The mean SAL of the same rules, with conclusions shuffled across documents."""
        counts = rules.Levels(levels).count(self.premises, self.conclusions, _SHUFFLES)
        kept = (counts.support >= MIN_SUPPORT) & (counts.joint > 0)
        shuffles = confidence(counts.support, counts.shuffled, Fraction(_SMOOTHING))
        return float(np.mean([self.where(kept)._divergence(own[kept]) for own in shuffles]))

    def _divergence(self, confidences: Float[np.ndarray, " n"]) -> float:
        value = soundness.sal(confidences, self.labels, weights=self._balanced()).value
        return np.nan if value is None else value

    def _balanced(self) -> Float[np.ndarray, " n"]:
        kinds = (self.premises[:, 0] != self.premises[:, 1]).astype(int)
        return self.weights / np.bincount(kinds, self.weights)[kinds]


def label(
    world: proving.World,
    concepts: presence.Concepts,
    levels: UInt[np.ndarray, "documents premises"],
    conclusions: range | None = None,
) -> Population:
    """Every conclusion of every supported premise, and of a sample of the supported pairs.

    Args:
        levels: Of the first concepts, which may be premises.
        conclusions: The concepts that may be conclusions. By default, all.
    """
    rng = np.random.default_rng(0)
    present = (levels > 0).astype(np.float32)
    supported = present.T @ present >= MIN_SUPPORT
    singles = np.flatnonzero(supported.diagonal())[:, None]
    pairs = rng.permutation(np.argwhere(np.triu(supported, 1)))[:_PAIRS]
    columns = range(len(concepts.numbers)) if conclusions is None else conclusions
    rows = []
    for premises in [*singles.tolist(), *pairs.tolist()]:
        restates = concepts.restating(premises).tolist()
        for conclusion in columns:
            if conclusion not in premises:
                name = world.judge(concepts.text(premises, conclusion))
                rows.append(
                    ((premises[0], premises[-1]), conclusion, name, restates[conclusion], 1.0)
                )
    return _thinned(Population(*map(np.array, zip(*rows, strict=True))), rng)


def _thinned(whole: Population, rng: np.random.Generator) -> Population:
    """Counting is what takes time, so a sample stands for each large class."""
    single = whole.premises[:, 0] == whole.premises[:, 1]
    weights = np.zeros(len(single))
    for name, one, restates in itertools.product(soundness.LABELS, (True, False), (True, False)):
        members = (whole.labels == name) & (single == one) & (whole.restates == restates)
        chosen = rng.permutation(np.flatnonzero(members))[:_RULES_OF_A_CLASS]
        weights[chosen] = members.sum() / max(len(chosen), 1)
    return dataclasses.replace(whole, weights=weights).where(weights > 0)
