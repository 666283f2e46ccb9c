"""What rules are made of. A judge sees only descriptions, so features that share one are one."""

import collections
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from latent_jax.oracle.lexical import plain_text
from latent_jax.oracle.records import RuleText

Row = dict[str, Any]

MIN_CHECKED = 3
_SHORTFALL = 0.1  # How far precision on a few fresh spans may fall under its target by chance
# A word is filler if this share of the descriptions have it, and at least this many.
_FILLER_SHARE = 1 / 8
_FILLER_COUNT = 8


def name_concepts(table: Sequence[Row], precision: float) -> list[int | None]:
    """For each feature, the one that it is counted as, or None if it takes no part in rules.

    Of the verified features with one description, that with the highest recall names them all.
    """
    verified = [
        row
        for row in table
        if row["checked"] >= MIN_CHECKED and row["precision"] >= precision - _SHORTFALL
    ]
    by_recall = sorted(verified, key=lambda row: (row["recall"] or 0, -row["feature"]))
    best = {row["description"]: row["feature"] for row in by_recall}
    names = {row["feature"]: best[row["description"]] for row in verified}
    return [names.get(row["feature"]) for row in table]


class Concepts:
    """The verified descriptions. Levels have a column for each, in the order of `numbers`.

    Attributes:
        numbers: The feature that names each.
        features: Every feature that takes part, each with its entry in `thresholds`.
    """

    def __init__(self, table: Sequence[Row]) -> None:
        taking_part = [row for row in table if row["counted_as"] is not None]
        naming = [row for row in taking_part if row["counted_as"] == row["feature"]]
        self.numbers = [row["feature"] for row in naming]
        self.features = np.array([row["feature"] for row in taking_part], int)
        self.thresholds = np.array([row["threshold"] for row in taking_part], np.float32)
        self._texts = [row["description"] for row in naming]
        column = {feature: index for index, feature in enumerate(self.numbers)}
        self._columns = [column[row["counted_as"]] for row in taking_part]
        self._words = [set(re.findall(r"\w+", plain_text(text).casefold())) for text in self._texts]
        self._with_word = collections.defaultdict(list)
        for index, words in enumerate(self._words):
            for word in words:
                self._with_word[word].append(index)

    def restating(self, premises: Sequence[int]) -> Bool[np.ndarray, " concepts"]:
        """The conclusions that repeat a word of these premises. They test only copying."""
        repeats = np.zeros(len(self.numbers), bool)
        filler = max(_FILLER_COUNT, _FILLER_SHARE * len(self.numbers))
        for premise in premises:
            for word in self._words[premise]:
                if len(self._with_word[word]) < filler:
                    repeats[self._with_word[word]] = True
        return repeats

    def merge(
        self, levels: Int[np.ndarray, "*documents features"]
    ) -> Int[np.ndarray, "*documents concepts"]:
        """A concept's level is the highest of its features'."""
        merged = np.zeros((*levels.shape[:-1], len(self.numbers)), levels.dtype)
        for feature, column in enumerate(self._columns):
            np.maximum(merged[..., column], levels[..., feature], out=merged[..., column])
        return merged

    def text(self, premises: Sequence[int], conclusion: int) -> RuleText:
        """What a judge may see of a rule among these columns."""
        return RuleText(tuple(self._texts[column] for column in premises), self._texts[conclusion])

    def row(self, premises: Sequence[int], conclusion: int) -> Row:
        """A rule as tables name it, by the crosscoder's own feature numbers."""
        text = self.text(premises, conclusion)
        return {
            "premises": [self.numbers[column] for column in premises],
            "conclusion": self.numbers[conclusion],
            "premise_texts": list(text.premises),
            "conclusion_text": text.conclusion,
        }
