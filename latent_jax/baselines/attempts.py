"""A model's attempts at problems whose answers are known."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from latent_jax.baselines import answers
from latent_jax.baselines.settings import BaselineSettings

if TYPE_CHECKING:
    from latent_jax.models.model import LanguageModel
    from latent_jax.text.packing import Tokens
    from latent_jax.text.prompts import Split

_CHECK_EVERY = 4
_ROOM_TO_SPARE = 1.1
_SPARE_TOKENS = 4


class Problem(NamedTuple):
    """A prompt, its answer, and how many tokens the corpus's own solution has."""

    prompt: Tokens
    answer: str
    solution_tokens: int


class Attempt(NamedTuple):
    """The answer in what a model wrote, and whether it was still writing at the length cap."""

    answer: str | None
    cut_off: bool


def problems_in(splits: Iterable[Split]) -> Iterator[Problem]:
    """The documents whose solutions state an answer."""
    for split in splits:
        if split.solution and (answer := answers.reference_answer(split.solution)):
            yield Problem(split.prompt, answer, len(split.continuation))


def room_for(problems: Sequence[Problem]) -> int:
    """Enough new tokens for the longest of their own solutions."""
    longest = max((problem.solution_tokens for problem in problems), default=0)
    return math.ceil(_ROOM_TO_SPARE * longest) + _SPARE_TOKENS


def attempt(
    model: LanguageModel,
    problems: Sequence[Problem],
    seeds: Sequence[int],
    max_new_tokens: int,
    settings: BaselineSettings,
) -> list[Attempt]:
    """One attempt at each, which depends on its own seed alone and ends at its first answer."""
    decode = model.tokenizer.decode
    words = [answers.is_word(problem.answer) for problem in problems]
    kinds = set(words)

    def over(ids: list[int]) -> bool:
        """A row is not known here, so it must have answered in every way that the batch asks."""
        if len(ids) % _CHECK_EVERY:
            return False
        text = decode(ids)
        return all(answers.has_answered(text, word) for word in kinds)

    written = model.generate(
        [problem.prompt for problem in problems],
        max_new_tokens,
        temperature=settings.temperature,
        top_p=settings.top_p,
        seed=seeds,
        batch_size=settings.batch_size,
        until=over,
    )
    attempts = []
    for problem, word, ids in zip(problems, words, written, strict=True):
        text = decode(ids)
        room = min(max_new_tokens, model.architecture.context - len(problem.prompt))
        cut_off = len(ids) >= room and not answers.has_answered(text, word)
        attempts.append(Attempt(answers.first_answer(text, word), cut_off))
    return attempts
