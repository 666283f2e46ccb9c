"""The score and SAL of a table of labelled rules, as `judge.parquet` holds them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from latent_jax.soundness.level import SalResult, sal
from latent_jax.soundness.scoring import Rate, ScoredRules, ScoreResult, score, share

Row = dict[str, Any]
Mask = Bool[np.ndarray, " rules"]

BORNE_OUT = 2
"""A strict rule counts if the corpus follows it this many standard errors more than by chance."""
_FAR_MORE_COMMON = 3


class LabelledRules:
    """The rows that have a label, by column.

    Attributes:
        features: Each rule's premises and conclusion. One premise is named twice.
        kinds: Its number of premises.
    """

    def __init__(self, table: Sequence[Row]) -> None:
        self._rows = [row for row in table if row["label"]]
        self.labels = self.column("label").astype(str)
        self.kinds = np.array([len(row["premises"]) for row in self._rows], int)
        named = [[row["premises"][0], row["premises"][-1], row["conclusion"]] for row in self._rows]
        self.features: Int[np.ndarray, "rules 3"] = np.array(named, int).reshape(-1, 3)
        self._shared = np.array(list(map(_telling_features, self._rows)), int).reshape(-1, 3)
        self._restating = self.column("restates").astype(bool)

    def column(self, name: str) -> np.ndarray:
        return np.array([row[name] for row in self._rows])

    def score(
        self,
        min_support: int,
        false_strict: Rate,
        own: Float[np.ndarray, " rules"] | None = None,
    ) -> ScoreResult:
        """Over rules that the corpus alone chooses, so the model has no say in them.

        Args:
            own: Other excesses than those of the model's own text.
        """
        paired = self.kinds > 1
        strict = self.labels == "strict"
        # A strict rule that the corpus does not bear out would add only noise to both gaps.
        eligible = self.column("screen") > BORNE_OUT
        kept = (self.column("corpus_support") >= min_support) & ~self._restating
        kept &= eligible | ~strict
        # Most strict rules of two premises only repeat a rule of one. Those that need both were
        # picked for their high excess, so they must not move the mean of noise.
        kept &= ~paired | self.column("needs_both").astype(bool)
        labels = np.where(paired & ~strict, "", self.labels)
        own = self.column("own_excess") if own is None else own
        weights = self.column("weight")[kept]
        rules = ScoredRules(
            self._shared[kept],
            labels[kept],
            weights,
            own[kept],
            self.column("corpus_excess")[kept],
            eligible[kept],
            drawn=1 / weights,
        )
        return score(rules, false_strict)

    def sal(self, confidences: Float[np.ndarray, " rules"], kept: Mask, bins: int) -> SalResult:
        return sal(
            confidences[kept],
            self.labels[kept],
            bins,
            weights=self._weights(kept),
            features=self._shared[kept],
        )

    def false_strict(self) -> Rate:
        """Measured on decoys: rules whose conclusion the corpus has no more often than by chance.

        A few of those may be truly strict, which makes this too high. Few are plausible, so it is
        too low for a judge that errs mostly on plausible rules.
        """
        decoys = (self.column("screen") <= 0) & ~self._restating
        return share(self.labels[decoys] == "strict", self._weights(decoys))

    def overturned(self) -> Rate:
        """The share of other rules that were called strict at first, and then not confirmed."""
        others = self.labels != "strict"
        return share(self.column("first_label")[others] == "strict", self._weights(others))

    def _weights(self, kept: Mask) -> Float[np.ndarray, " kept"]:
        """Both kinds weigh the same. By their numbers, rules of one premise would not count."""
        weights = self.column("weight")[kept]
        kinds = self.kinds[kept]
        return weights / np.bincount(kinds, weights)[kinds]


def _telling_features(row: Row) -> list[int]:
    """The features through which a rule resembles others.

    A premise that is far more common than its partner says little about the rule's documents. A
    few such, like a full stop, would link nearly every rule to every other.
    """
    limit = _FAR_MORE_COMMON * min(row["premise_supports"])
    supports = zip(row["premises"], row["premise_supports"], strict=True)
    telling = [premise for premise, support in supports if support <= limit]
    return [telling[0], telling[-1], row["conclusion"]]
