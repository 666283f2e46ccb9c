"""What rules are made of. A judge sees only descriptions, so features that share one are one."""

import collections
import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from latent_jax.oracle.lexical import plain_text
from latent_jax.oracle.records import RuleText

Row = dict[str, Any]

MIN_CHECKED = 3
_UNCALIBRATED: Row = {
    "threshold": None,
    "precision": None,
    "recall": None,
    "checked": 0,
    "counted_as": None,
}
_SHORTFALL = 0.1  # How far precision on a few fresh spans may fall under its target by chance
# A word is filler if this share of the descriptions have it, and at least this many.
_FILLER_SHARE = 1 / 8
_FILLER_COUNT = 8
_WORD = re.compile(r"\w+")


def verified(explained: Sequence[Row], calibrated: Sequence[Row], precision: float) -> list[Row]:
    """The table of features, in which only those that hold up on fresh spans have `passed`.

    Of those with one description, all are `counted_as` the one with the highest recall.

    Args:
        calibrated: A row from `calibrate` for each explained feature that had passed so far.
    """
    found = iter(calibrated)
    table = [row | _UNCALIBRATED | (next(found) if row["passed"] else {}) for row in explained]
    for row in table:
        row["passed"] = row["checked"] >= MIN_CHECKED and row["precision"] >= precision - _SHORTFALL
    passed = [row for row in table if row["passed"]]
    by_recall = sorted(passed, key=lambda row: (row["recall"], -row["feature"]))
    best = {row["description"]: row["feature"] for row in by_recall}
    for row in passed:
        row["counted_as"] = best[row["description"]]
    return table


def summarise(table: Sequence[Row]) -> Row:
    """The median before selection is over every feature that has a threshold, passed or not."""
    passed = [row for row in table if row["passed"]]
    return {
        "passed": len(passed),
        "descriptions": len({row["counted_as"] for row in passed}),
        "median_precision": _median(passed, "precision"),
        "median_recall": _median(passed, "recall"),
        "median_precision_before_selection": _median(table, "precision"),
    }


def _median(table: Sequence[Row], column: str) -> float | None:
    values = [row[column] for row in table if row[column] is not None]
    return float(np.median(values)) if values else None


class Concepts:
    """The verified descriptions. Levels have a column for each, in the order of `numbers`.

    Attributes:
        numbers: The feature that names each.
        features: Every feature that takes part, each with its entry in `thresholds`.
    """

    def __init__(self, table: Sequence[Row]) -> None:
        taking_part = [row for row in table if row["passed"]]
        naming = [row for row in taking_part if row["counted_as"] == row["feature"]]
        self.numbers = [row["feature"] for row in naming]
        self.features = np.array([row["feature"] for row in taking_part], int)
        self.thresholds = np.array([row["threshold"] for row in taking_part], np.float32)
        self._texts = [row["description"] for row in naming]
        column = {feature: index for index, feature in enumerate(self.numbers)}
        self._columns = [column[row["counted_as"]] for row in taking_part]
        self._names_one = np.isin(self.features, self.numbers)
        self._plain = np.array([plain_text(text).casefold() for text in self._texts], str)
        self._with_word = collections.defaultdict(list)
        for index, text in enumerate(self._plain):
            for word in set(_WORD.findall(text)):
                self._with_word[word].append(index)
        self._repeated_from = functools.cache(self._find_repeats)

    def restating(self, premises: Sequence[int]) -> Bool[np.ndarray, " concepts"]:
        """The conclusions that are part of a premise, or repeat a word of one: mere copying."""
        repeats = np.zeros(len(self.numbers), bool)
        for premise in premises:
            repeats[self._repeated_from(premise)] = True
        return repeats

    def _find_repeats(self, premise: int) -> list[int]:
        text = self._plain[premise]
        found = np.flatnonzero(np.strings.find(text, self._plain) >= 0).tolist()
        filler = max(_FILLER_COUNT, _FILLER_SHARE * len(self.numbers))
        for word in _WORD.findall(text):
            if len(self._with_word[word]) < filler:
                found += self._with_word[word]
        return found

    def merge(
        self, levels: Int[np.ndarray, "*documents features"]
    ) -> Int[np.ndarray, "*documents concepts"]:
        """A concept's level is the highest of its features'."""
        merged = levels.compress(self._names_one, axis=-1)
        for feature in np.flatnonzero(~self._names_one):
            own = merged[..., self._columns[feature]]
            np.maximum(own, levels[..., feature], out=own)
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
