"""A judge of planted rules that answers both questions, and calls some other rules strict."""

import random
from collections.abc import Iterable
from typing import Literal

from latent_jax.oracle import known_rules, tasks
from latent_jax.oracle.asking import estimate_tokens
from latent_jax.oracle.records import Judgement, RuleText
from latent_jax.soundness import LABELS

from .world import NOISE, PLAUSIBLE, STRICT, World

Errors = Literal["independent", "repeated", "plausible"]

_PLAUSIBLE_SHARE = 0.13
_ANSWERS = [Judgement(label) for label in LABELS]
_KNOWN = {rule: Judgement(label) for rule, label in known_rules().items()}


class PlantedJudge:
    """Like `Oracle`, it answers each question once and remembers the answer.

    Args:
        rate: The share of other rules that the first question calls strict.
        errors: The second question errs at that rate too (`independent`), or repeats the first
            (`repeated`), or repeats it while all errors fall on plausible rules (`plausible`).
    """

    name = "planted"
    budget_spent = False

    def __init__(
        self, world: World, rate: float = 0.0, errors: Errors = "repeated", seed: int = 0
    ) -> None:
        self.spent = {"requests": 0, "tokens": 0}
        self._classes = world.classes
        self._numbers = {text: number for number, text in enumerate(world.texts)}
        self._rates = {STRICT: 1.0, PLAUSIBLE: rate, NOISE: rate}
        if errors == "plausible":
            self._rates |= {PLAUSIBLE: rate / _PLAUSIBLE_SHARE, NOISE: 0.0}
        self._repeats = errors != "independent"
        self._random = random.Random(seed)
        self._first = dict(_KNOWN)
        self._second: dict[RuleText, Judgement] = {}

    def label(self, rules: Iterable[RuleText]) -> list[Judgement]:
        first = self._first
        return [first.get(rule) or first.setdefault(rule, self._answer(rule)) for rule in rules]

    def confirm(self, rules: Iterable[RuleText]) -> list[Judgement]:
        answers = []
        for rule in rules:
            holds = self._repeats or self._answer(rule).label == "strict"
            answers.append(self._second.setdefault(rule, _ANSWERS[STRICT if holds else PLAUSIBLE]))
        return answers

    def truth(self, rule: RuleText) -> int:
        conclusion = self._numbers[rule.conclusion]
        return min(self._classes.item(self._numbers[text], conclusion) for text in rule.premises)

    def tokens(self) -> int:
        """Of the questions so far, and of the judge's check."""
        first = (tasks.Question(tasks.JUDGE, tasks.rule_prompt(rule)) for rule in self._first)
        second = (tasks.Question(tasks.CONFIRM, tasks.confirmation_prompt(r)) for r in self._second)
        return sum(map(estimate_tokens, [*first, *second]))

    def _answer(self, rule: RuleText) -> Judgement:
        truth = self.truth(rule)
        return _ANSWERS[STRICT if self._random.random() < self._rates[truth] else truth]
