"""Picks rules out of the registry, the best or at random, by counting only those it looks at."""

import heapq
import itertools
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt

from latent_jax.rules.candidates import ALWAYS, Candidates
from latent_jax.rules.confidence import confidence
from latent_jax.rules.permutation import shuffled

_BATCH = 2**21  # Array elements handled at once.
_UNCOUNTED = -1  # In place of a conclusion: the best rule of a pair, not yet found.


class Rule(NamedTuple):
    """P ⇒ Q, with count(P) as `support`, count(P, Q) as `joint` and p̂ as `confidence`."""

    premises: tuple[int, ...]
    conclusion: int
    support: int
    joint: int
    confidence: float


def joint_count(
    premise: UInt[np.ndarray, "*#rules documents"],
    conclusion: UInt[np.ndarray, "*#rules documents"],
) -> Int[np.ndarray, "*rules"]:
    """count(P, Q) = documents with x_P > x_Q > 0, where x_P is the lowest level of a premise."""
    return ((premise > conclusion) & (conclusion > 0)).sum(axis=-1, dtype=np.int32)


def sample_rules(
    candidates: Candidates, pairs: range, n: int, seed: int, beta: Fraction
) -> list[Rule]:
    """The first n candidates that are rules, in the order of a seeded hash."""
    conclusions = candidates.conclusions
    documents = candidates.levels.shape[1]
    rules: list[Rule] = []
    batch = _BATCH // max(512, documents)
    for drawn in shuffled(len(pairs) * len(conclusions), seed, batch):
        row, column = np.divmod(drawn, len(conclusions))
        pair = pairs.start + row
        conclusion = conclusions[column]
        joint = joint_count(candidates.lowest(pair), candidates.levels[conclusion])
        kept = np.flatnonzero(joint)[: n - len(rules)]
        rules += _as_rules(candidates, pair[kept], conclusion[kept], joint[kept], beta)
        if len(rules) == n:
            break
    return rules


def top_rules(
    candidates: Candidates, pairs: range, peaks: UInt[np.ndarray, " pairs"], n: int, beta: Fraction
) -> list[Rule]:
    """The n best rules. They belong to the n pairs with the best peaks, recounted as needed."""
    if not n:
        return []
    best = np.zeros(0, np.intp)
    for start in pairs[::_BATCH]:
        best = np.concatenate([best, np.arange(start, min(start + _BATCH, pairs.stop))])
        best = _best_pairs(candidates, best, peaks, n, beta)

    def rules_of(pair: int, bound: Rule) -> Iterator[Rule]:
        yield bound  # The merge comes back for more only if this pair makes the list.
        conclusions, joint = _best_conclusions(candidates, pair, n)
        for index in range(len(joint)):
            yield from _as_rules(
                candidates, np.array([pair]), conclusions[[index]], joint[[index]], beta
            )

    bounds = _as_rules(candidates, best, np.full(len(best), _UNCOUNTED), peaks[best], beta)
    merged = heapq.merge(*map(rules_of, best.tolist(), bounds), key=_best_first)
    counted = (rule for rule in merged if rule.conclusion != _UNCOUNTED)
    return list(itertools.islice(counted, n))


def _best_first(rule: Rule) -> tuple[float, int, tuple[int, ...], int]:
    return -rule.confidence, -rule.support, rule.premises, rule.conclusion


def _best_pairs(
    candidates: Candidates,
    pairs: Int[np.ndarray, " m"],
    peaks: UInt[np.ndarray, " pairs"],
    n: int,
    beta: Fraction,
) -> Int[np.ndarray, " n"]:
    """The n pairs whose best rules come first, in the order of `_best_first`."""
    support = candidates.support[pairs].astype(np.int32)
    best = confidence(support, peaks[pairs], beta)
    cut = max(0, len(pairs) - n)
    near = np.flatnonzero(best >= np.partition(best, cut)[cut])
    low, high = candidates.premises(pairs[near]).T
    order = np.lexsort((high, low, -support[near], -best[near]))
    return pairs[near[order[:n]]]


def _best_conclusions(
    candidates: Candidates, pair: int, n: int
) -> tuple[Int[np.ndarray, " n"], Int[np.ndarray, " n"]]:
    """A pair's n most frequent conclusions, and count(P, Q) of each."""
    (lowest,) = candidates.lowest(np.array([pair]))
    documents = np.flatnonzero(lowest > 1)
    joint = joint_count(lowest[documents], candidates.levels.take(documents, axis=1))
    best = np.argsort(-joint, kind="stable")[: min(n, np.count_nonzero(joint))]
    return best.copy(), joint[best]


def _as_rules(
    candidates: Candidates,
    pairs: Int[np.ndarray, " n"],
    conclusions: Int[np.ndarray, " n"],
    joint: Int[np.ndarray, " n"],
    beta: Fraction,
) -> list[Rule]:
    support = candidates.support[pairs]
    premises = [
        tuple(feature for feature in pair if feature != ALWAYS)
        for pair in candidates.premises(pairs).tolist()
    ]
    columns = conclusions, support, joint, confidence(support, joint, beta)
    return list(map(Rule, premises, *(column.tolist() for column in columns)))
