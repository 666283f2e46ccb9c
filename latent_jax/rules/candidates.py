"""The premises and conclusions that take part in some rule. Everything else is pruned."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, UInt
from scipy import sparse

from latent_jax.errors import InputError
from latent_jax.progress import progress_bar
from latent_jax.rules.inputs import MAX_PAIRS

ALWAYS = -1
"""A premise that is active, and earliest, in every document: the rule p ⇒ q is ALWAYS ∧ p ⇒ q."""

_BAND = 256  # Premises whose partners are sought in one product.
_UNCHECKED_SHARE = 1 / 64  # Of the limit: pairs that are listed before the rest are counted.


@dataclasses.dataclass(frozen=True)
class Candidates:
    """Every rule is one of these pairs of premises with one of these conclusions.

    Premises go by their rank in frequency, `ALWAYS` first. The pairs are a sparse upper triangle,
    stored by rows, and each of them has at least one rule.

    Attributes:
        levels: The levels of each feature.
        features: The feature of each rank.
        ranked: The levels of each rank.
        offsets: The pairs whose first premise has rank r are `offsets[r]:offsets[r + 1]`.
        second: The rank of each pair's second premise.
        support: count(P) of each pair.
        conclusions: The features that come after a premise in some document.
        follows: Whether each conclusion comes after a premise in each document.
    """

    levels: UInt[np.ndarray, "features documents"]
    features: Int[np.ndarray, " ranks"]
    ranked: UInt[np.ndarray, "ranks documents"]
    offsets: Int[np.ndarray, " ranks+1"]
    second: UInt[np.ndarray, " pairs"]
    support: UInt[np.ndarray, " pairs"]
    conclusions: Int[np.ndarray, " conclusions"]
    follows: Bool[np.ndarray, "conclusions documents"]

    def pairs(self, premises: int) -> range:
        """The pairs that stand for one premise, or for two."""
        split = int(self.offsets[1])
        return range(split) if premises == 1 else range(split, len(self.second))

    def first(self, pairs: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        """The rank of each pair's first premise."""
        return np.searchsorted(self.offsets, pairs, side="right") - 1

    def premises(self, pairs: Int[np.ndarray, " n"]) -> Int[np.ndarray, "n 2"]:
        """The features of each pair, in ascending order."""
        ranks = np.stack([self.first(pairs), self.second[pairs]], axis=1)
        return np.sort(self.features[ranks])

    def lowest(self, pairs: Int[np.ndarray, " n"]) -> UInt[np.ndarray, "n documents"]:
        """The level of each pair's later premise."""
        return np.minimum(self.ranked[self.first(pairs)], self.ranked[self.second[pairs]])


def find_candidates(levels: UInt[np.ndarray, "features documents"], min_support: int) -> Candidates:
    """Prunes by count(P) ≥ `min_support` and count(P, Q) ≥ 1, which loses no rule."""
    top = np.iinfo(levels.dtype).max
    # A pair has a rule exactly if, in some document, both premises come before the latest feature.
    latest = np.where(levels > 0, levels, top).min(axis=0, initial=top)
    return _candidates(levels, min_support, latest)


def supported_premises(
    present: Bool[np.ndarray, "documents features"], min_support: int
) -> Candidates:
    """All the premises with count(P) ≥ `min_support`, whether or not anything follows them."""
    levels = present.T.astype(np.uint8, order="C")
    return _candidates(levels, min_support, np.zeros(len(present), np.uint8))


def _candidates(
    levels: UInt[np.ndarray, "features documents"],
    min_support: int,
    floor: UInt[np.ndarray, " documents"],
) -> Candidates:
    """Keeps the supported pairs whose levels both exceed the floor of some document."""
    documents = levels.shape[1]
    top = np.iinfo(levels.dtype).max
    active = levels > 0
    frequency = np.count_nonzero(active, axis=1)
    frequent = np.argsort(-frequency, kind="stable")[: np.count_nonzero(frequency >= min_support)]
    ranked = np.concatenate([np.full((1, documents), top, levels.dtype), levels[frequent]])

    earliest = ranked[1:].max(axis=0, initial=0)
    follows = active & (levels < earliest)
    conclusions = np.flatnonzero(follows.any(axis=1))
    sizes, second, support = _list_pairs(_Pairing(ranked > 0, ranked > floor, min_support))
    return Candidates(
        levels=levels,
        features=np.concatenate([[ALWAYS], frequent]),
        ranked=ranked,
        offsets=np.concatenate([[0], np.cumsum(sizes)]),
        second=second,
        support=support,
        conclusions=conclusions,
        follows=follows[conclusions],
    )


class _Band(NamedTuple):
    """Some first premises, against the ranks that have enough support with any of them."""

    partners: Int[np.ndarray, " partners"]
    support: UInt[np.ndarray, "partners band"]
    has_rule: Bool[np.ndarray, "partners band"]


class _Pairing:
    """Finds the pairs that have a rule, for one band of first premises at a time.

    Args:
        active: Whether each premise is active in each document.
        leads: Whether it comes before the document's latest feature.
    """

    def __init__(
        self,
        active: Bool[np.ndarray, "ranks documents"],
        leads: Bool[np.ndarray, "ranks documents"],
        min_support: int,
    ) -> None:
        self.ranks, documents = active.shape
        self.support_dtype = np.min_scalar_type(documents)
        self._active = active
        self._leads = leads
        self._min_support = min_support
        # A band's partners are rarer than it is, so they are the sparse side of each product.
        self._sparse_active = sparse.csr_array(active).astype(self.support_dtype)
        self._sparse_leads = sparse.csr_array(leads).astype(self.support_dtype)

    def band(self, start: int) -> _Band:
        rows = slice(start, start + _BAND)
        support = self._sparse_active[start:] @ self._active[rows].T
        supported = np.tril(support >= self._min_support, k=-1)
        partners = np.flatnonzero(supported.any(axis=1))
        lead_together = self._sparse_leads[start + partners] @ self._leads[rows].T > 0
        return _Band(start + partners, support[partners], supported[partners] & lead_together)

    def most_pairs(self, start: int) -> int:
        """An upper bound on the pairs from rank `start` on. Each takes `min_support` meetings."""
        premises = np.count_nonzero(self._active[start:], axis=0)
        meetings = int((premises * (premises - 1) // 2).sum())
        return min(math.comb(max(self.ranks - start, 0), 2), meetings // self._min_support)


def _list_pairs(
    pairing: _Pairing,
) -> tuple[Int[np.ndarray, " ranks"], UInt[np.ndarray, " pairs"], UInt[np.ndarray, " pairs"]]:
    """The number of pairs in each row, and each pair's second premise and support."""
    sizes = []
    # These grow in place. A list of pieces would need as much again to be joined.
    second = bytearray()
    support = bytearray()
    rank_dtype = np.min_scalar_type(pairing.ranks)
    found = 0
    known_to_fit = False
    with progress_bar("Pairing premises", pairing.ranks, "feature") as bar:
        for start in range(0, pairing.ranks, _BAND):
            band = pairing.band(start)
            has_rule = np.ascontiguousarray(band.has_rule.T)
            sizes.append(np.count_nonzero(has_rule, axis=1))
            found += int(sizes[-1].sum())
            if found > _UNCHECKED_SHARE * MAX_PAIRS and not known_to_fit:
                _require_fit(pairing, start + _BAND, MAX_PAIRS - found)
                known_to_fit = True
            partners = band.partners.astype(rank_dtype)
            second += np.broadcast_to(partners, has_rule.shape)[has_rule].data
            support += band.support.T[has_rule].data
            bar.update(len(has_rule))
    return (
        np.concatenate(sizes),
        np.frombuffer(second, rank_dtype),
        np.frombuffer(support, pairing.support_dtype),
    )


def _require_fit(pairing: _Pairing, start: int, room: int) -> None:
    """Refuses over `room` pairs from rank `start` on. It counts only until the answer is sure."""
    while room >= 0:
        if pairing.most_pairs(start) <= room:
            return
        room -= int(np.count_nonzero(pairing.band(start).has_rule))
        start += _BAND
    raise InputError(
        f"over {MAX_PAIRS:,} pairs of premises have enough support: "
        "raise min_support or pass fewer features"
    )
