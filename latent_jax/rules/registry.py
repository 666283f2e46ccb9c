"""The registry: every rule with enough support, described exactly and never listed."""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from latent_jax.errors import InputError
from latent_jax.rules.candidates import Candidates, find_candidates
from latent_jax.rules.confidence import confidence
from latent_jax.rules.counting import Summary
from latent_jax.rules.inputs import MAX_BINS, as_fraction, by_feature, whole_number
from latent_jax.rules.selection import Rule, joint_count, sample_rules, top_rules
from latent_jax.rules.shifts import Store, count_all


class Registry:
    """Every rule of one or two premises with count(P) ≥ `min_support` and count(P, Q) ≥ 1.

    Building one counts nothing. `counts`, `confidence` and `sample` never need the full count;
    the other methods run it on first use. The arguments are those of `count_rules`.
    """

    def __init__(
        self,
        levels: ArrayLike,
        min_support: int = 30,
        smoothing: float = 1.0,
        *,
        bins: int = 20,
        store: Store | None = None,
    ) -> None:
        self._store = store
        self._beta = as_fraction(smoothing)
        self.smoothing = float(smoothing)
        self.min_support = whole_number("min_support", min_support, 0)
        self.bins = whole_number("bins", bins, 1, MAX_BINS)
        self._levels = by_feature(levels)

    def counts(self, premises: int | Sequence[int], conclusion: int) -> tuple[int, int]:
        """count(P) and count(P, Q) of any rule, whether or not it is in the registry.

        With x the levels of a document, count(P) is the number of documents where every premise
        has x > 0, and count(P, Q) the number where every premise has x > x_Q > 0.
        """
        last = len(self._levels) - 1
        given = np.ravel(premises).tolist()
        features = [whole_number("a feature", premise, 0, last) for premise in given]
        conclusion = whole_number("a feature", conclusion, 0, last)
        if len(features) not in (1, 2) or len(set(features)) != len(features):
            raise InputError(f"a rule has one premise or two distinct ones, not {premises!r}")
        lowest = self._levels[features].min(axis=0)
        support = np.count_nonzero(lowest)
        joint = joint_count(lowest, self._levels[conclusion])
        return int(support), int(joint)

    def confidence(self, premises: int | Sequence[int], conclusion: int) -> float:
        """p̂ = (count(P, Q) + β) / (count(P) + 2β) of any rule."""
        return float(confidence(*self.counts(premises, conclusion), self._beta))

    def num_rules(self, premises: int = 2) -> int:
        """The exact number of rules with one premise, or with two."""
        return int(self.histogram(premises).sum())

    def histogram(self, premises: int = 2) -> Int[np.ndarray, " bins"]:
        """The exact number of rules with ⌊p̂ · bins⌋ = 0, 1, …; the last bin also holds p̂ = 1."""
        kind = whole_number("premises", premises, 1, 2) - 1
        return self._summary.histogram[kind].copy()

    def top(self, premises: int = 2, n: int = 10) -> list[Rule]:
        """The n most confident rules. Ties go to more support, then to lower feature numbers."""
        n = whole_number("n", n, 0)
        pairs = self._pairs(premises)
        return top_rules(self.candidates, pairs, self._summary.peaks, n, self._beta)

    def sample(self, premises: int = 2, n: int = 1000, seed: int = 0) -> list[Rule]:
        """n rules drawn uniformly without repeats, or all if there are fewer.

        Candidates are visited in the order of a seeded hash and kept if they are rules, so a
        larger n extends the sample.
        """
        n = whole_number("n", n, 0)
        seed = whole_number("seed", seed, 0)
        pairs = self._pairs(premises)
        return sample_rules(self.candidates, pairs, n, seed, self._beta)

    @functools.cached_property
    def candidates(self) -> Candidates:
        """The pairs of premises and the conclusions that are left after pruning."""
        return find_candidates(self._levels, max(1, self.min_support))

    @functools.cached_property
    def _summary(self) -> Summary:
        return count_all(self.candidates, self._beta, self.bins, self._store)

    def _pairs(self, premises: int) -> range:
        premises = whole_number("premises", premises, 1, 2)
        return self.candidates.pairs(premises)


def count_rules(
    levels: ArrayLike,
    min_support: int = 30,
    smoothing: float = 1.0,
    *,
    bins: int = 20,
    store: Store | None = None,
) -> Registry:
    """Counts every rule of one or two premises, exactly (the soundness paper's Algorithm 2).

    In a job of several hosts, every host makes this call, and they share the work.

    Args:
        levels: Integers [documents, features]. 0 is inactive, and a higher level is earlier.
        min_support: The least count(P) of a rule in the registry.
        smoothing: β in the confidence.
        bins: The number of equal bins on [0, 1] in `Registry.histogram`.
        store: Keeps the count as it goes, so that another call resumes it.

    >>> rules = count_rules([[3, 2, 1], [2, 2, 1], [1, 3, 0]], min_support=2)
    >>> rules.top(premises=2, n=1)
    [Rule(premises=(0, 1), conclusion=2, support=3, joint=2, confidence=0.6)]
    """
    registry = Registry(levels, min_support, smoothing, bins=bins, store=store)
    registry.num_rules()
    return registry
