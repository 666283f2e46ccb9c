"""A sample of rules that is rich in the rare strict ones, and the weights that undo that."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from latent_jax.rules.candidates import ALWAYS, supported_premises
from latent_jax.rules.order import Levels
from latent_jax.rules.permutation import shuffled
from latent_jax.rules.screening import screen_rules
from latent_jax.rules.settings import PREMISES

STRATUM_EDGES = (1 / 1024, 1 / 256, 1 / 64, 1 / 16, 1 / 4)
"""The shares of a family of rules, from its top, at which one stratum ends and the next begins."""
STRATUM_TURNS = (1, 2, 2, 2, 3, 4)
"""How many rules each stratum gives in a turn. The low strata get most: one strict rule there
stands for hundreds, so that is where an estimate's variance comes from."""
_POOL_RULES = 2**22
_POOL_PREMISES = 2**12


@dataclasses.dataclass(frozen=True)
class Sample:
    """Rules in the order in which they are labelled. Any first n are a stratified sample.

    Attributes:
        premises: A rule with one premise names it twice.
        screen: What ranked the rule, in standard errors over chance. At 0 or less, the corpus
            gives no support to it, nor to the rule of either premise alone.
        needs_both: Whether in the corpus the conclusion follows two premises far more often than
            either alone.
        strata: Each rule's stratum.
        sizes: How many rules each stratum stands for.
    """

    premises: Int[np.ndarray, "n 2"]
    conclusions: Int[np.ndarray, " n"]
    screen: Float[np.ndarray, " n"]
    needs_both: Bool[np.ndarray, " n"]
    strata: Int[np.ndarray, " n"]
    sizes: Float[np.ndarray, " strata"]

    def __len__(self) -> int:
        return len(self.conclusions)

    def take(self, rules: slice | Int[np.ndarray, " k"]) -> "Sample":
        columns = {name: own[rules] for name, own in vars(self).items() if name != "sizes"}
        return dataclasses.replace(self, **columns)

    def first(self, n: int) -> "Sample":
        return self.take(slice(n))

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
    features = max(present.shape[1], 1)
    sets = min(_POOL_PREMISES, max(1, _POOL_RULES // features))
    parts = []
    sizes: list[float] = []
    for kind in PREMISES:
        pairs = candidates.pairs(kind)
        drawn = itertools.chain.from_iterable(shuffled(len(pairs), seed, sets))
        chosen = pairs.start + np.fromiter(itertools.islice(drawn, sets), int)
        premises = candidates.premises(chosen)
        premises = np.where(premises == ALWAYS, premises[:, 1:], premises)
        screen, needs_both = screen_rules(present, corpus, premises)
        restates = np.array([restating(own) for own in premises.tolist()], bool)
        rng = np.random.default_rng([seed, kind])
        for stratum, per_turn in _strata(screen.ravel(), needs_both.ravel(), restates.ravel(), rng):
            cells = np.divmod(rng.permutation(stratum)[:most], features)
            row, conclusions = cells
            number = np.full(len(row), len(sizes))
            turn = np.arange(len(row)) / per_turn
            parts.append(
                (premises[row], conclusions, screen[cells], needs_both[cells], number, turn)
            )
            sizes.append(len(stratum) * len(pairs) / max(len(chosen), 1))
    premises, conclusions, screen, needs_both, strata, turns = map(
        np.concatenate, zip(*parts, strict=True)
    )
    whole = Sample(premises, conclusions, screen, needs_both, strata, np.array(sizes))
    return whole.take(np.lexsort((strata, turns))[:most])


def _strata(
    screen: Float[np.ndarray, " pool"],
    needs_both: Bool[np.ndarray, " pool"],
    restates: Bool[np.ndarray, " pool"],
    rng: np.random.Generator,
) -> Iterator[tuple[Int[np.ndarray, " members"], int]]:
    """The rules of each stratum of one kind, and how many it gives in a turn."""
    pool = rng.permutation(np.flatnonzero(~np.isnan(screen)))
    ranked = pool[np.argsort(-screen[pool], kind="stable")]
    informative = ranked[~restates[ranked]]
    for family in informative[~needs_both[informative]], informative[needs_both[informative]]:
        cuts = [round(edge * len(family)) for edge in STRATUM_EDGES]
        yield from zip(np.split(family, cuts), STRATUM_TURNS, strict=True)
    yield ranked[restates[ranked]], 1
