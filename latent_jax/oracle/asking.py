"""The oracle: its tasks, written once over any back end."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol

from latent_jax.errors import InputError
from latent_jax.oracle import tasks
from latent_jax.oracle.ledger import BYTES_PER_TOKEN, Budget, Ledger, prompt_bytes
from latent_jax.oracle.records import (
    MATCH_SPANS,
    MIN_SPANS,
    NO_PATTERN,
    NO_REPLY,
    NOT_ASKED,
    Explanation,
    Judgement,
    RuleText,
    Span,
)
from latent_jax.oracle.tasks import Answer, Question
from latent_jax.soundness import LABELS

_USUAL_REPLY_TOKENS = 40


class Backend(Protocol):
    """A way to reach a model. Two with the same `identity` share their stored answers."""

    name: str
    identity: str
    former_identities: tuple[str, ...]

    def ask(self, questions: Sequence[Question], ledger: Ledger) -> None:
        """Tries each question of one task once, in order, until the ledger refuses a charge."""
        ...


class Oracle:
    """Explains features and judges rules. It asks only what it has no stored answer to.

    Args:
        backend: An `EndpointBackend`, `LocalBackend` or `BatchBackend`.
        answers: The file that keeps requests and answers from run to run.
        budget: By default, none.
        max_tokens: A cap on each reply, thinking included.
        announce: Is told the number of requests and tokens before they are spent.

    Attributes:
        budget_spent: Whether the budget left a question of the latest call open.
    """

    def __init__(
        self,
        backend: Backend,
        answers: str | os.PathLike[str] | None = None,
        *,
        budget: Budget | None = None,
        max_tokens: int = 4096,
        announce: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.name = backend.name
        self.budget_spent = False
        self.ledger = Ledger(
            backend.identity, max_tokens, budget or Budget(), answers, backend.former_identities
        )
        self._backend = backend
        self._announce = announce

    def explain(self, features: Sequence[Sequence[Span]]) -> list[Explanation]:
        """Describes each feature from its 15 strongest spans, and grades that on the top 30."""
        self.budget_spent = False
        explanations = [NO_PATTERN] * len(features)
        asked = [i for i, spans in enumerate(features) if len(spans) >= MIN_SPANS]
        questions = [Question(tasks.EXPLAIN, tasks.explanation_prompt(features[i])) for i in asked]
        described = {}
        for i, answer in zip(asked, self._ask(questions), strict=True):
            if answer is None:
                explanations[i] = Explanation("", None)
            elif answer.value != tasks.UNCLEAR:
                described[i] = answer.value
        questions = [
            Question(tasks.VERIFY, tasks.verification_prompt(text, features[i]))
            for i, text in described.items()
        ]
        for i, answer in zip(described, self._ask(questions), strict=True):
            explanations[i] = Explanation(described[i], answer.value if answer else None)
        return explanations

    def match(self, items: Sequence[tuple[str, Sequence[Span]]]) -> list[list[bool] | None]:
        """For each description, which of up to 32 spans end in what it says.

        An item takes one request, and gets None if no usable answer came.
        """
        if any(len(spans) > MATCH_SPANS for _, spans in items):
            raise InputError(f"a description is checked on at most {MATCH_SPANS} spans at once")
        self.budget_spent = False
        questions = {
            i: Question(tasks.MATCH, tasks.match_prompt(description, spans), len(spans))
            for i, (description, spans) in enumerate(items)
            if spans
        }
        matches: list[list[bool] | None] = [[] for _ in items]
        for i, answer in zip(questions, self._ask(list(questions.values())), strict=True):
            matches[i] = tasks.read_numbers(answer.value, questions[i].numbered) if answer else None
        return matches

    def label(self, rules: Iterable[RuleText]) -> list[Judgement]:
        """One judgement for each rule. The budget goes to the rules in their order."""
        questions = [Question(tasks.JUDGE, tasks.rule_prompt(rule)) for rule in rules]
        return self._judge(questions, {label: label for label in LABELS})

    def confirm(self, rules: Iterable[RuleText]) -> list[Judgement]:
        """Asks for a counterexample to each rule: `plausible` if there is one, else `strict`."""
        questions = [Question(tasks.CONFIRM, tasks.confirmation_prompt(rule)) for rule in rules]
        return self._judge(questions, {tasks.HOLDS: "strict", tasks.FAILS: "plausible"})

    def _judge(self, questions: Sequence[Question], labels: Mapping[str, str]) -> list[Judgement]:
        self.budget_spent = False
        judgements = []
        for question, answer in zip(questions, self._ask(questions), strict=True):
            if answer:
                judgements.append(Judgement(labels[answer.value], answer.rationale))
            else:
                sent = self.ledger.key(question) in self.ledger.latest
                judgements.append(NO_REPLY if sent else NOT_ASKED)
        return judgements

    def _ask(self, questions: Sequence[Question]) -> list[Answer | None]:
        """The questions are all of one task."""
        ledger = self.ledger
        ledger.catch_up()
        pending = list(filter(ledger.is_open, dict.fromkeys(questions)))
        if new := [question for question in pending if not ledger.is_awaited(question)]:
            self._announce(
                f"Requests to {self.name} for {new[0].task.name}: {len(new):,}, of about "
                f"{sum(map(estimate_tokens, new)):,} tokens. {self.spending()}"
            )
        while pending:
            before = ledger.requests
            self._backend.ask(pending, ledger)
            pending = list(filter(ledger.is_open, pending))
            if pending and ledger.requests == before:
                self.budget_spent = True
                break
        return [ledger.answer(question) for question in questions]

    def require_finished(self, work: str) -> None:
        """Stops a run whose latest questions decide which features take part."""
        if self.budget_spent:
            raise InputError(
                f"the budget ran out while {work}. {self.spending()} The answers are kept: raise "
                f"{self.ledger.budget.set_by}, or lower features.max_explained"
            )

    @property
    def spent(self) -> dict[str, int]:
        """Over all the runs that share the file of answers."""
        self.ledger.catch_up()
        return {"requests": self.ledger.requests, "tokens": self.ledger.tokens}

    def spending(self) -> str:
        """What has been spent, beside the budget, in a sentence."""
        ledger = self.ledger
        ledger.catch_up()
        requests = _share(ledger.requests, ledger.budget.requests)
        tokens = _share(ledger.tokens, ledger.budget.tokens)
        awaited = any(request.awaited for request in ledger.latest.values())
        caveat = ", with unanswered requests at their worst case" if awaited else ""
        return f"Spent so far: {requests} requests and {tokens} tokens{caveat}."


def _share(spent: int, limit: int | None) -> str:
    return f"{spent:,}" if limit is None else f"{spent:,} of {limit:,}"


def estimate_tokens(question: Question) -> int:
    """A question and a usual reply, without thinking or retries."""
    return prompt_bytes(question) // BYTES_PER_TOKEN + _USUAL_REPLY_TOKENS
