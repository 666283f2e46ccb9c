"""The exact judge of a world: it reads atoms from descriptions, and applies the rules."""

import functools
import re
from collections.abc import Sequence

from latent_jax.oracle.records import RuleText
from latent_jax.proving.logic import Logic, Rule

_QUOTED = re.compile(r"'(.*)'", re.DOTALL)
_WORD = re.compile(r"[^\W\d_]+")


def closure(atoms: frozenset[int], rules: Sequence[Rule]) -> frozenset[int]:
    """The atoms, and all that the rules derive from them in any number of steps."""
    while True:
        grown = atoms | {rule.conclusion for rule in rules if atoms.issuperset(rule.premises)}
        if grown == atoms:
            return atoms
        atoms = grown


class Judge:
    """Labels rules. It reads each description once, and closes each set of premises once."""

    def __init__(self, logic: Logic) -> None:
        self._atoms = {name: atom for atom, name in enumerate(logic.names)}
        self._named = functools.cache(self._read)
        self._certain = functools.cache(functools.partial(closure, rules=logic.strict))
        self._likely = functools.cache(functools.partial(closure, rules=logic.plausible))

    def __call__(self, rule: RuleText) -> str:
        conclusion = self._named(rule.conclusion)
        if not conclusion:
            return "noise"
        certain = self._certain(frozenset().union(*map(self._named, rule.premises)))
        if conclusion <= certain:
            return "strict"
        # No strict rule starts from a remark, so the plausible rules can come last.
        return "plausible" if conclusion <= self._likely(certain) else "noise"

    def _read(self, description: str) -> frozenset[int]:
        """The atoms between a description's quotes."""
        quoted = _QUOTED.search(description)
        words = _WORD.findall(quoted[1].lower()) if quoted else []
        return frozenset(self._atoms[word] for word in words if word in self._atoms)
