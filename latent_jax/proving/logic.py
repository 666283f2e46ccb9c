"""A world's atoms and rules, and the derivations that follow from them. Atoms are integers.

The atoms of a chain stand in four tiers, and a strict rule leads from one tier to the next. A
quarter of a tier's atoms lead nowhere alone: they have a rule for each modifier. Apart from those,
each hint has a plausible rule that leads to a remark.
"""

import dataclasses
import itertools

import numpy as np
from jaxtyping import Bool, Float, Int

from latent_jax.proving import words

STEPS = 3
HINTS_PER_PROBLEM = 2
PLAUSIBLE_RATE = 0.6
"""How often a plausible rule holds."""

_MODIFIERS = 3
_ATOMS_PER_FORK = 4


@dataclasses.dataclass(frozen=True)
class WorldSize:
    """How many atoms a problem can start from, and how many hints there are."""

    starts: int
    hints: int


WORLD_SIZES = {"usual": WorldSize(starts=16, hints=12), "wide": WorldSize(starts=28, hints=16)}


@dataclasses.dataclass(frozen=True)
class Rule:
    """Where all the premises hold, the conclusion follows."""

    premises: tuple[int, ...]
    conclusion: int


@dataclasses.dataclass(frozen=True)
class Derivations:
    """Solved problems, before they are put into words.

    Attributes:
        chain: The start, and the conclusion of each step. The last is the answer.
        rules: The strict rule that each step calls for.
        modified: Whether that rule needs the modifier.
    """

    chain: Int[np.ndarray, "n steps+1"]
    modifier: Int[np.ndarray, "n"]
    rules: Int[np.ndarray, "n steps"]
    modified: Bool[np.ndarray, "n steps"]
    hints: Int[np.ndarray, "n hints"]
    remarks: Int[np.ndarray, "n hints"]


class Logic:
    """The atoms and rules that a seed gives.

    Attributes:
        names: Each atom's word.
        rule_for: The index in `strict` of the rule for an atom and a modifier.
        conclusions: The conclusion of each rule in `strict`.
    """

    def __init__(self, seed: int, size: WorldSize, unequal: bool) -> None:
        rng = np.random.default_rng(seed)
        self.names: list[str] = []
        counts = [size.starts]
        for _ in range(STEPS):
            counts.append(counts[-1] - counts[-1] // _ATOMS_PER_FORK)
        traits = self._add_atoms(words.TRAITS, sum(counts), rng)
        self.tiers = np.split(traits, np.cumsum(counts)[:-1])
        self.modifiers = self._add_atoms(words.TRADES, _MODIFIERS, rng)
        self.hints = self._add_atoms(words.FOODS, size.hints, rng)
        self.remarks = self._add_atoms(words.WEATHER, size.hints, rng)

        self.strict: list[Rule] = []
        for tier, following in itertools.pairwise(self.tiers):
            self.strict += self._strict_rules(tier, following, rng)
        pairs = zip(self.hints.tolist(), self.remarks.tolist(), strict=True)
        self.plausible = [Rule((hint,), remark) for hint, remark in pairs]

        self.conclusions = np.array([rule.conclusion for rule in self.strict])
        self.rule_for = np.full((len(self.names), len(self.names)), -1)
        for index, rule in enumerate(self.strict):
            atom, *modifier = rule.premises
            self.rule_for[atom, modifier or self.modifiers] = index
        self._needs_modifier = np.array([len(rule.premises) > 1 for rule in self.strict])
        self._zipf_exponent = 1.0 if unequal else 0.0

    def draw(
        self,
        n: int,
        rng: np.random.Generator,
        conclusions: Int[np.ndarray, "rules"] | None = None,
        noise: float = 0.0,
    ) -> Derivations:
        """Random problems at the world's base rates, solved as `solve` does."""
        starts = rng.choice(self.tiers[0], n, p=self._base_rates(len(self.tiers[0])))
        return self.solve(starts, rng.choice(self.modifiers, n), rng, conclusions, noise)

    def solve(
        self,
        starts: Int[np.ndarray, "n"],
        modifier: Int[np.ndarray, "n"],
        rng: np.random.Generator,
        conclusions: Int[np.ndarray, "rules"] | None = None,
        noise: float = 0.0,
    ) -> Derivations:
        """Follows the strict rules from each start, and adds hints and remarks.

        Args:
            conclusions: What each strict rule is taken to conclude. By default, the truth.
            noise: The share of steps that end in a random atom of their tier. The next step goes
                on from that atom.
        """
        if conclusions is None:
            conclusions = self.conclusions
        n = len(starts)
        atoms = [starts]
        for tier in self.tiers[1:]:
            concluded = conclusions[self.rule_for[atoms[-1], modifier]]
            atoms.append(np.where(rng.random(n) < noise, rng.choice(tier, n), concluded))
        chain = np.stack(atoms, axis=1)
        rules = self.rule_for[chain[:, :-1], modifier[:, None]]
        hints, remarks = self._draw_asides(n, rng)
        return Derivations(chain, modifier, rules, self._needs_modifier[rules], hints, remarks)

    def cases(self) -> tuple[Int[np.ndarray, "cases"], Int[np.ndarray, "cases"]]:
        """Every start with every modifier. Their chains use every strict rule."""
        starts, modifiers = np.meshgrid(self.tiers[0], self.modifiers)
        return starts.ravel(), modifiers.ravel()

    def _add_atoms(
        self, choices: tuple[str, ...], count: int, rng: np.random.Generator
    ) -> Int[np.ndarray, "count"]:
        atoms = len(self.names) + np.arange(count)
        self.names += rng.choice(choices, count, replace=False).tolist()
        return atoms

    def _strict_rules(
        self,
        tier: Int[np.ndarray, "atoms"],
        following: Int[np.ndarray, "fewer"],
        rng: np.random.Generator,
    ) -> list[Rule]:
        """Conclusions are dealt in turn, so they are about equally common, and a fork's differ."""
        atoms = rng.permutation(tier).tolist()
        premises: list[tuple[int, ...]] = [(atom,) for atom in atoms[: len(following)]]
        premises += itertools.product(atoms[len(following) :], self.modifiers.tolist())
        conclusions = np.resize(rng.permutation(following), len(premises)).tolist()
        return list(map(Rule, premises, conclusions))

    def _draw_asides(
        self, n: int, rng: np.random.Generator
    ) -> tuple[Int[np.ndarray, "n hints"], Int[np.ndarray, "n hints"]]:
        """Different hints for each problem, each with its own remark or else any other."""
        count = len(self.hints)
        arrivals = rng.exponential(size=(n, count)) / self._base_rates(count)
        chosen = arrivals.argsort(axis=1)[:, :HINTS_PER_PROBLEM]
        other = (chosen + rng.integers(1, count, chosen.shape)) % count
        holds = rng.random(chosen.shape) < PLAUSIBLE_RATE
        return self.hints[chosen], self.remarks[np.where(holds, chosen, other)]

    def _base_rates(self, count: int) -> Float[np.ndarray, "count"]:
        weights = np.arange(1, count + 1) ** -self._zipf_exponent
        return weights / weights.sum()
