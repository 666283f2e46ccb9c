"""Sets each feature's threshold on some documents, and verifies it on the others."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from latent_jax.crosscoder import Crosscoder
from latent_jax.oracle import Oracle, Span, lexical
from latent_jax.oracle.records import PROPOSAL_SPANS
from latent_jax.presence import thresholds
from latent_jax.presence.reading import Reading
from latent_jax.presence.sampling import BANDS, FiringSample, sample_firings
from latent_jax.presence.thresholds import Evidence

Row = dict[str, Any]

# Even groups of documents set a threshold, and odd ones verify it.
_HALVES = 2
_GROUPS_FOR_PATTERNS = 128
_GROUPS_FOR_ORACLE = 8  # With the bands, 32 spans in each request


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

    Args:
        crosscoder: Of these features alone.
        features: Each one's number, description, top `spans` and their `strengths`.
        oracle: Says where a description holds. Without one, descriptions are exact patterns.
    """
    texts = _Texts(readings, span_tokens)
    tops = np.array([np.mean(row["strengths"][:PROPOSAL_SPANS]) for row in features])
    groups = _GROUPS_FOR_ORACLE if oracle else _GROUPS_FOR_PATTERNS
    sample = sample_firings(crosscoder, readings, tops, groups, seed)
    patterns = None if oracle else _Patterns(texts, {row["description"] for row in features})
    rng = np.random.default_rng(seed)
    draws = [
        _Draw(sample, index, half, texts, row, rng)
        for index, row in enumerate(features)
        for half in range(_HALVES)
    ]
    if patterns:
        answers = [patterns.holds(draw.description, draw.rows) for draw in draws]
    else:
        assert oracle
        answers = _ask(oracle, draws, texts)
    evidence = [draw.evidence(holds) for draw, holds in zip(draws, answers, strict=True)]
    table = []
    for row, fitting, fresh in zip(features, evidence[0::2], evidence[1::2], strict=True):
        occurrences = patterns.in_odd_documents[row["description"]] if patterns else None
        named = {"feature": row["feature"], "description": row["description"]}
        table.append(named | _verify(fitting, fresh, precision, occurrences))
    return table


def _verify(fitting: Evidence, fresh: Evidence, precision: float, occurrences: int | None) -> Row:
    """Without a count of the description's `occurrences`, recall is among the firings alone."""
    threshold = thresholds.fit_threshold(fitting, precision)
    if threshold is None:
        return {"threshold": None, "precision": None, "recall": None, "checked": 0}
    relevant = thresholds.true_firings(fresh, 0) if occurrences is None else occurrences
    recalled = thresholds.true_firings(fresh, threshold)
    return {
        "threshold": threshold,
        "precision": thresholds.precision_above(fresh, threshold),
        "recall": min(1.0, recalled / relevant) if relevant else None,
        "checked": int(np.count_nonzero(fresh.strengths > threshold)),
    }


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


class _Patterns:
    """Where each exact pattern holds, found in one pass over the tokens."""

    def __init__(self, texts: _Texts, descriptions: set[str]) -> None:
        self._rows = collections.defaultdict[str, list[int]](list)
        for row in range(len(texts.documents)):
            for description in lexical.descriptions_of(texts.span(row)) & descriptions:
                self._rows[description].append(row)
        self.in_odd_documents = {
            own: int(np.sum(texts.documents[self._rows[own]] % _HALVES)) for own in descriptions
        }

    def holds(self, description: str, rows: Int[np.ndarray, " n"]) -> list[bool] | None:
        return np.isin(rows, self._rows[description]).tolist()


class _Draw:
    """One feature's sampled firings in half of the documents, in a random order.

    The spans that its description was made from are left out, unless documents repeat them.
    """

    def __init__(
        self,
        sample: FiringSample,
        index: int,
        half: int,
        texts: _Texts,
        feature: Row,
        rng: np.random.Generator,
    ) -> None:
        rows, strengths, counts = (array[index, half::_HALVES].ravel() for array in sample)
        usable = counts > 0
        tops = feature["spans"]
        proposals = [span for span in tops[:PROPOSAL_SPANS] if tops.count(span) == 1]
        weakest_proposal = min(feature["strengths"][:PROPOSAL_SPANS])
        for place in np.flatnonzero(usable & (strengths > weakest_proposal * (1 - 1 / BANDS))):
            usable[place] = texts.span(rows[place]) not in proposals
        order = rng.permutation(np.flatnonzero(usable))
        self.description: str = feature["description"]
        self.rows = rows[order]
        self._strengths = strengths[order]
        self._counts = counts[order]

    def evidence(self, holds: list[bool] | None) -> Evidence:
        """No answer gives no evidence."""
        answered = len(holds or ())
        verdicts = np.array(holds or (), bool)
        return Evidence(self._strengths[:answered], self._counts[:answered], verdicts)


def _ask(oracle: Oracle, draws: Sequence[_Draw], texts: _Texts) -> list[list[bool] | None]:
    asked = [draw for draw in draws if len(draw.rows)]
    items: list[tuple[str, Sequence[Span]]] = [
        (draw.description, [texts.span(row) for row in draw.rows]) for draw in asked
    ]
    answers = dict(zip(asked, oracle.match(items), strict=True))
    oracle.require_finished("descriptions were being checked")
    return [answers.get(draw) for draw in draws]
