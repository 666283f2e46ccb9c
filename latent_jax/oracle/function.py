"""A Python function as the judge of rules."""

import dataclasses
from collections.abc import Callable, Iterable

from latent_jax.errors import InputError
from latent_jax.oracle.records import Judgement, RuleText
from latent_jax.soundness import LABELS


@dataclasses.dataclass
class FunctionOracle:
    """Labels rules as `Oracle` does. It is taken to be exact, costs nothing and stores nothing."""

    function: Callable[[RuleText], str]
    name: str = "a Python function"
    budget_spent: bool = False
    spent: dict[str, int] = dataclasses.field(default_factory=lambda: {"requests": 0, "tokens": 0})
    _labels: dict[RuleText, str] = dataclasses.field(default_factory=dict)

    def label(self, rules: Iterable[RuleText]) -> list[Judgement]:
        return [Judgement(self._label(rule)) for rule in rules]

    def confirm(self, rules: Iterable[RuleText]) -> list[Judgement]:
        """An exact label needs no second question, so it is repeated."""
        return self.label(rules)

    def _label(self, rule: RuleText) -> str:
        if rule not in self._labels:
            label = self.function(rule)
            if not isinstance(label, str) or label not in LABELS:
                raise InputError(f"a judge must return {' or '.join(LABELS)}, not {label!r}")
            self._labels[rule] = str(label)
        return self._labels[rule]
