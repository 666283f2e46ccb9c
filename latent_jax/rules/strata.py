"""A sample of rules that holds many strict ones, though they are rare, and weights to undo that.

A strict rule holds in correct text. So a cheap screen, which asks no judge and reads nothing that
the model wrote, ranks rules by how much more often than by chance the corpus bears them out.
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from latent_jax.rules.candidates import ALWAYS, supported_premises
from latent_jax.rules.order import Levels
from latent_jax.rules.permutation import shuffled
from latent_jax.rules.selection import joint_count
from latent_jax.rules.settings import PREMISES

STRATUM_EDGES = (1 / 1024, 1 / 256, 1 / 64, 1 / 16, 1 / 4)
"""The shares of a pool, from its top, at which one stratum ends and the next begins."""
STRATUM_TURNS = (1, 2, 2, 2, 3, 4, 1)
"""How many rules each stratum gives in a turn, the restatements last. The low strata get most:
one strict rule there stands for hundreds, so that is where an estimate's variance comes from."""
_POOL_RULES = 2**22
_POOL_PREMISES = 2**12


@dataclasses.dataclass(frozen=True)
class Sample:
    """Rules in the order in which they are labelled. Any first n are a stratified sample.

    Attributes:
        premises: A rule with one premise names it twice.
        screen: What ranked the rule, in standard errors over chance. At 0 or less, the corpus
            gives no support to it, nor to the rule of either premise alone.
        strata: Each rule's stratum. Those of one premise come first, each kind from its top down
            and then its restatements.
        sizes: How many rules each stratum stands for.
    """

    premises: Int[np.ndarray, "n 2"]
    conclusions: Int[np.ndarray, " n"]
    screen: Float[np.ndarray, " n"]
    strata: Int[np.ndarray, " n"]
    sizes: Float[np.ndarray, " strata"]

    def __len__(self) -> int:
        return len(self.conclusions)

    def first(self, n: int) -> "Sample":
        return Sample(
            self.premises[:n], self.conclusions[:n], self.screen[:n], self.strata[:n], self.sizes
        )

    def weights(self, labelled: Bool[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        """How many rules each stands for. The labelled ones of a stratum share its size."""
        drawn = np.bincount(self.strata, labelled, len(self.sizes))
        return labelled * (self.sizes / np.maximum(drawn, 1))[self.strata]


def stratified_sample(
    present: Bool[np.ndarray, "documents features"],
    corpus: Levels,
    restating: Callable[[Sequence[int]], Bool[np.ndarray, " features"]],
    min_support: int,
    most: int,
    seed: int,
) -> Sample:
    """Up to `most` of the rules whose premises are present in `min_support` documents.

    The strata take turns, each until it runs out. A larger `most` extends the sample.

    Args:
        corpus: The levels by position of the same documents.
        restating: The conclusions that only repeat some premises. Many of those rules are strict,
            so they have a stratum of their own.
    """
    candidates = supported_premises(present, min_support)
    features = present.shape[1]
    sets = min(_POOL_PREMISES, max(1, _POOL_RULES // max(features, 1)))
    parts = []
    sizes: list[float] = []
    for kind in PREMISES:
        pairs = candidates.pairs(kind)
        drawn = itertools.chain.from_iterable(shuffled(len(pairs), seed, sets))
        chosen = pairs.start + np.fromiter(itertools.islice(drawn, sets), int)
        premises = candidates.premises(chosen)
        premises = np.where(premises == ALWAYS, premises[:, 1:], premises)
        screen = _screen(present, corpus, premises)
        if kind > 1:  # What follows from one premise follows from both, and it has more documents.
            alone, places = np.unique(premises, return_inverse=True)
            inherited = _screen(present, corpus, np.stack([alone, alone], axis=1))
            screen = np.maximum(screen, inherited[places.reshape(-1, 2)].max(axis=1))
        screen = screen.ravel()
        rng = np.random.default_rng([seed, kind])
        pool = rng.permutation(np.flatnonzero(~np.isnan(screen)))
        ranked = pool[np.argsort(-screen[pool], kind="stable")]
        restates = np.array([restating(own) for own in premises.tolist()], bool).ravel()[ranked]
        informative = ranked[~restates]
        cuts = [round(edge * len(informative)) for edge in STRATUM_EDGES]
        members = *np.split(informative, cuts), ranked[restates]
        for stratum, per_turn in zip(members, STRATUM_TURNS, strict=True):
            rules = rng.permutation(stratum)[:most]
            row, conclusions = np.divmod(rules, max(features, 1))
            number = np.full(len(rules), len(sizes))
            turn = np.arange(len(rules)) / per_turn
            parts.append((premises[row], conclusions, screen[rules], number, turn))
            sizes.append(len(stratum) * len(pairs) / max(len(chosen), 1))
    premises, conclusions, screen, strata, turns = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((strata, turns))[:most]
    return Sample(
        premises[order], conclusions[order], screen[order], strata[order], np.array(sizes)
    )


def _screen(
    present: Bool[np.ndarray, "documents features"],
    corpus: Levels,
    premises: Int[np.ndarray, "sets 2"],
) -> Float[np.ndarray, "sets features"]:
    """The stronger of two signs: that the conclusion follows, and that it is there at all.

    It is NaN where the conclusion is one of the premises.
    """
    base_rates = present.mean(axis=0)
    levels = np.ascontiguousarray(corpus.by_feature.T)
    by_feature = np.ascontiguousarray(present.T)
    screen = np.empty((len(premises), present.shape[1]), np.float32)
    for row, own in zip(screen, premises, strict=True):
        documents = np.flatnonzero(by_feature[own].all(axis=0))
        support = len(documents)
        found = levels[documents]
        lowest = found[:, own].min(axis=1)
        following = _surprise(joint_count(lowest, found.T), corpus.chance_of_all(lowest), support)
        beside = _surprise(present[documents].sum(axis=0), support * base_rates, support)
        row[:] = np.maximum(following, beside)
        row[own] = np.nan
    return screen


def _surprise(
    counts: Int[np.ndarray, " features"], chance: Float[np.ndarray, " features"], support: int
) -> Float[np.ndarray, " features"]:
    """Binomial standard errors over chance. The added 1 keeps one rare meeting from the top."""
    return (counts - chance) / np.sqrt(chance * (1 - chance / support) + 1)
