"""Sets each feature's threshold on some documents, and verifies it on the others."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from latent_jax.crosscoder import Crosscoder
from latent_jax.oracle import Oracle, lexical
from latent_jax.oracle.records import MATCH_SPANS, PROPOSAL_SPANS
from latent_jax.presence import thresholds
from latent_jax.presence.reading import Reading
from latent_jax.presence.sampling import BANDS, sample_firings
from latent_jax.presence.thresholds import Evidence

Row = dict[str, Any]

# Even documents set a threshold, and odd ones verify it.
_HALVES = 2
_GROUPS_FOR_PATTERNS = 128
_BETTER_RECALL = 1.1  # How much a shorter pattern must gain to replace a longer one


def calibrate(
    crosscoder: Crosscoder,
    features: Sequence[Row],
    readings: Sequence[Reading],
    oracle: Oracle | None,
    *,
    span_tokens: int,
    precision: float,
    seed: int,
) -> list[Row]:
    """Each feature's `threshold`, and its `precision` and `recall` on `checked` fresh spans.

    Top spans can share more text than a feature needs. So an exact pattern gives way to a shorter
    `description` that the feature fits better.

    Args:
        crosscoder: Of these features alone.
        features: Each one's description, top `spans` and their `strengths`.
        oracle: Says where a description holds. Without one, descriptions are exact patterns.
    """
    texts = _Texts(readings, span_tokens)
    tops = np.array([np.mean(row["strengths"][:PROPOSAL_SPANS]) for row in features])
    groups = _HALVES * MATCH_SPANS // BANDS if oracle else _GROUPS_FOR_PATTERNS
    sample = sample_firings(crosscoder, readings, tops, groups, seed)
    rng = np.random.default_rng(seed)
    draws = []
    for index, row in enumerate(features):
        halves = [[array[index, half::_HALVES].ravel() for array in sample] for half in (0, 1)]
        draws.append([_Draw(*half).fresh(row, texts, rng) for half in halves])
    if oracle:
        return list(_by_oracle(oracle, features, draws, texts, precision))
    return list(_by_patterns(features, draws, texts, precision))


class _Texts:
    """Several readings as one, with their tokens counted on from one to the next."""

    def __init__(self, readings: Sequence[Reading], span_tokens: int) -> None:
        self.documents = np.concatenate([reading.documents for reading in readings])
        self._readings = readings
        self._span_tokens = span_tokens

    def span(self, row: int) -> list[str]:
        for reading in self._readings:
            if row < len(reading.documents):
                break
            row -= len(reading.documents)
        return reading.span(row, self._span_tokens)


class _Draw(NamedTuple):
    """One feature's sampled firings in half of the documents."""

    rows: Int[np.ndarray, " n"]
    strengths: Float[np.ndarray, " n"]
    counts: Int[np.ndarray, " n"]

    def fresh(self, feature: Row, texts: _Texts, rng: np.random.Generator) -> "_Draw":
        """Shuffled, and without the spans that made the description, unless texts repeat them."""
        tops = feature["spans"]
        proposals = [span for span in tops[:PROPOSAL_SPANS] if tops.count(span) == 1]
        strong = 0.99 * min(feature["strengths"][:PROPOSAL_SPANS])
        usable = self.counts > 0
        for place in np.flatnonzero(usable & (self.strengths > strong)):
            usable[place] = texts.span(self.rows[place]) not in proposals
        order = rng.permutation(np.flatnonzero(usable))
        return _Draw(*(array[order] for array in self))

    def evidence(self, holds: Sequence[bool] | np.ndarray) -> Evidence:
        """With no answers, there is none."""
        answered = len(holds)
        return Evidence(self.strengths[:answered], self.counts[:answered], np.array(holds, bool))


def _by_patterns(
    features: Sequence[Row], draws: Sequence[Sequence[_Draw]], texts: _Texts, precision: float
) -> Iterator[Row]:
    choices = [lexical.proposals(row["spans"]) for row in features]
    places = _find_patterns(texts, set().union(*choices))
    occurrences = {
        description: np.bincount(texts.documents[rows] % _HALVES, minlength=_HALVES).tolist()
        for description, rows in places.items()
    }
    for descriptions, halves in zip(choices, draws, strict=True):
        best: Row = {}
        best_recall = -1.0
        for description in descriptions:
            rows = places[description]
            fitting, fresh = (draw.evidence(_among(draw.rows, rows)) for draw in halves)
            even, odd = occurrences[description]
            threshold = thresholds.fit_threshold(fitting, precision)
            recall = 0.0 if threshold is None else thresholds.recall(fitting, threshold, even)
            if recall > _BETTER_RECALL * best_recall:
                best = {"description": description, **_verify(fresh, threshold, odd)}
                best_recall = recall
        yield best


def _among(rows: Int[np.ndarray, " n"], ordered: Int[np.ndarray, " m"]) -> Bool[np.ndarray, " n"]:
    """`np.isin`, without its pass over all of `ordered`."""
    return ordered.searchsorted(rows, "right") > ordered.searchsorted(rows, "left")


def _find_patterns(texts: _Texts, descriptions: set[str]) -> dict[str, Int[np.ndarray, " n"]]:
    """The tokens at which each exact pattern holds."""
    rows = collections.defaultdict(list)
    for row in range(len(texts.documents)):
        for description in lexical.descriptions_of(texts.span(row)) & descriptions:
            rows[description].append(row)
    return {description: np.array(rows[description], int) for description in descriptions}


def _by_oracle(
    oracle: Oracle,
    features: Sequence[Row],
    draws: Sequence[Sequence[_Draw]],
    texts: _Texts,
    precision: float,
) -> Iterator[Row]:
    """Nobody reads the tokens at which a feature is silent, so recall is among its firings."""
    items = [
        (row["description"], [texts.span(token) for token in draw.rows])
        for row, halves in zip(features, draws, strict=True)
        for draw in halves
    ]
    answers = iter(oracle.match(items))
    oracle.require_finished("descriptions were being checked")
    for halves in draws:
        fitting, fresh = (draw.evidence(next(answers) or ()) for draw in halves)
        threshold = thresholds.fit_threshold(fitting, precision)
        yield _verify(fresh, threshold, fresh.weights[fresh.holds].sum())


def _verify(fresh: Evidence, threshold: float | None, occurrences: float) -> Row:
    if threshold is None:
        return {}
    return {
        "threshold": threshold,
        "precision": thresholds.precision_above(fresh, threshold),
        "recall": thresholds.recall(fresh, threshold, occurrences),
        "checked": int(np.count_nonzero(fresh.strengths > threshold)),
    }
