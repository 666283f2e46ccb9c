"""The paper's SAL of labelled rules, under shuffled levels and under other settings."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from jaxtyping import Float, Int

from latent_jax.rules import Levels, excess
from latent_jax.rules.confidence import confidence
from latent_jax.rules.inputs import as_fraction
from latent_jax.rules.order import Counts
from latent_jax.rules.settings import PREMISES, RuleSettings
from latent_jax.soundness.level import SalResult, with_null
from latent_jax.soundness.scoring import Rate
from latent_jax.soundness.table import LabelledRules, Mask, Row

OTHER_BINS = (5, 10, 20, 50)
OTHER_SMOOTHING = (0.0, 1.0, 5.0)
SHUFFLES = 39


@dataclasses.dataclass(frozen=True)
class Recounting:
    """Counts the same labelled rules on any levels.

    Attributes:
        numbers: The feature that each column of the levels stands for, in ascending order.
    """

    rules: LabelledRules
    numbers: Sequence[int]
    settings: RuleSettings
    bins: int
    seed: int

    def sal(self, levels: Int[np.ndarray, "D features"]) -> tuple[SalResult, Row]:
        """SAL with shuffled levels as its null, and what that control gives."""
        counts = self._count(levels, SHUFFLES)
        kept = self._in_registry(counts)
        result = self._sal(counts, counts.joint, kept)
        if result.value is None:
            return result, {"sal": None, "variance_explained": None}
        shuffled = [self._sal(counts, joint, kept) for joint in counts.shuffled]
        real, by_chance = (self._confidence(counts, n)[kept] for n in (counts.joint, counts.chance))
        varies = real.std() > 0 and by_chance.std() > 0
        control = {
            "sal": np.mean([own.value for own in shuffled]),
            "variance_explained": np.corrcoef(real, by_chance)[0, 1] ** 2 if varies else None,
        }
        return with_null(result, np.array([own.plug_in for own in shuffled])), control

    def sal_by_premises(self, levels: Int[np.ndarray, "D features"]) -> dict[int, SalResult]:
        counts = self._count(levels)
        kept = self._in_registry(counts)
        kinds = self.rules.kinds
        return {n: self._sal(counts, counts.joint, kept & (kinds == n)) for n in PREMISES}

    def shuffled_scores(self, own: Int[np.ndarray, "D features"]) -> list[float | None]:
        """The score when each of the model's texts is paired with another one's premises."""
        counts = self._count(own, SHUFFLES)
        excesses = excess(counts.shuffled, counts.chance, counts.support, self.settings.smoothing)
        return [self.rules.score(self.settings.min_support, Rate(), e).value for e in excesses]

    def conclusions_written(
        self, own: Int[np.ndarray, "D features"], corpus: Int[np.ndarray, "D features"], window: int
    ) -> float | None:
        """How often the model writes strict rules' conclusions at all, relative to the corpus."""
        strict = self.rules.features[self.rules.labels == "strict"]
        columns = np.searchsorted(self.numbers, np.unique(strict[:, 2]))
        by_model, by_corpus = (
            np.count_nonzero((levels[:, columns] > 0) & (levels[:, columns] <= window))
            for levels in (own, corpus)
        )
        return by_model / by_corpus if by_corpus else None

    def sensitivity(
        self,
        levels: Int[np.ndarray, "D features"],
        other_levels: Mapping[tuple[str, float], Int[np.ndarray, "D features"]],
    ) -> Iterator[Row]:
        """A line for each other number of bins and smoothing, and for each of `other_levels`.

        Args:
            other_levels: By the setting and the value that give them.
        """
        for bins in OTHER_BINS:
            yield dataclasses.replace(self, bins=bins)._line("sal.bins", bins, levels)
        for smoothing in OTHER_SMOOTHING:
            settings = self.settings.model_copy(update={"smoothing": smoothing})
            changed = dataclasses.replace(self, settings=settings)
            yield changed._line("rules.smoothing", smoothing, levels)
        for (setting, value), own in other_levels.items():
            yield self._line(setting, value, own)

    def _line(self, setting: str, value: float, levels: Int[np.ndarray, "D features"]) -> Row:
        counts = self._count(levels)
        kept = self._in_registry(counts)
        result = self._sal(counts, counts.joint, kept)
        found = {"rules": int(kept.sum()), "sal": result.value, "interval": result.interval}
        return {"setting": setting, "value": value, **found}

    def _count(self, levels: Int[np.ndarray, "D features"], shuffles: int = 0) -> Counts:
        columns = np.searchsorted(self.numbers, self.rules.features)
        return Levels(levels).count(columns[:, :2], columns[:, 2], shuffles, self.seed)

    def _in_registry(self, counts: Counts) -> Mask:
        return (counts.support >= self.settings.min_support) & (counts.joint > 0)

    def _confidence(self, counts: Counts, joint: np.ndarray) -> Float[np.ndarray, " rules"]:
        return confidence(counts.support, joint, as_fraction(self.settings.smoothing))

    def _sal(self, counts: Counts, joint: Int[np.ndarray, " rules"], kept: Mask) -> SalResult:
        return self.rules.sal(self._confidence(counts, joint), kept, self.bins)
