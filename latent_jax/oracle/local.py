"""An instruction-tuned model that runs here, on our own port."""

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from latent_jax.errors import InputError
from latent_jax.oracle.completions import TEMPERATURE, TOP_P, without_thinking
from latent_jax.oracle.ledger import Ledger, Reply
from latent_jax.oracle.tasks import Question, Task
from latent_jax.progress import progress_bar

if TYPE_CHECKING:
    from latent_jax.models import LanguageModel

SCORED_PER_BATCH = 256  # Answers are stored after each batch.
WRITTEN_PER_BATCH = 32
LINE_TOKENS = 64
LIST_TOKENS = 144  # 32 numbers, where each digit, comma and space is a token


class LocalBackend:
    """Starts each reply at its answer line, so that even a small model keeps to the form.

    Free text is sampled. Labels and grades are scored by their likelihood. A small model favours
    one word whatever the question, so each choice's probability is divided by its mean over the
    task's balanced anchors. For a model that gets those right, nothing changes.
    """

    def __init__(
        self, model: "LanguageModel", revision: str | None = None, *, role: str = "judge"
    ) -> None:
        """`revision` is the name by which stored answers know the weights, if not their own."""
        if not model.tokenizer.has_chat_template:
            raise InputError(
                f"the {role} {model.name} has no chat template; use an instruction-tuned model"
            )
        self.name = model.name
        fingerprint = f"{revision or model.checkpoint.revision}:{model.dtype.name}"
        self.identity = json.dumps(["local", fingerprint])
        self.former_identities: tuple[str, ...] = ()
        self._model = model
        self._role = role
        self._priors: dict[Task, Float[np.ndarray, "choices"]] = {}

    def ask(self, questions: Sequence[Question], ledger: Ledger) -> None:
        task = questions[0].task
        limit = min(LIST_TOKENS if questions[0].numbered else LINE_TOKENS, ledger.max_tokens)
        size = SCORED_PER_BATCH if task.choices else WRITTEN_PER_BATCH
        booked = itertools.takewhile(lambda question: ledger.charge(question, limit), questions)
        with progress_bar(task.name.title(), len(questions), "request") as bar:
            while batch := list(itertools.islice(booked, size)):
                prompts = [self._encode(task, question.text) for question in batch]
                if task.choices:
                    replies = self._choose(task, prompts)
                else:
                    seeds = [_seed(question, ledger) for question in batch]
                    replies = self._write(task, prompts, limit, seeds)
                for question, reply in zip(batch, replies, strict=True):
                    ledger.settle(question, reply)
                bar.update(len(batch))
        self._model.weights.release()  # Other stages need the devices' memory.

    def _encode(self, task: Task, text: str) -> list[int]:
        """One message, since some chat templates refuse a system role."""
        content = f"{task.system(with_reason=False)}\n\n{text}"
        return self._model.tokenizer.encode_chat(
            [{"role": "user", "content": content}], f"{task.marker}:"
        )

    def _write(
        self, task: Task, prompts: list[list[int]], limit: int, seeds: list[int]
    ) -> Iterator[Reply]:
        model = self._model
        written = model.generate(prompts, limit, temperature=TEMPERATURE, top_p=TOP_P, seed=seeds)
        for prompt, ids in zip(prompts, written, strict=True):
            line, line_end, _ = model.tokenizer.decode(ids).lstrip().partition("\n")
            complete = line_end or len(ids) < min(limit, model.architecture.context - len(prompt))
            text = f"{task.marker}: {without_thinking(line)}" if complete else ""
            yield Reply(text, len(prompt) + len(ids))

    def _choose(self, task: Task, prompts: list[list[int]]) -> Iterator[Reply]:
        if task not in self._priors:
            anchors = self._log_shares(task, [self._encode(task, text) for text in task.anchors])
            self._priors[task] = np.logaddexp.reduce(anchors, axis=0)
        shares = np.exp(_normalise(self._log_shares(task, prompts) - self._priors[task]))
        for prompt, p in zip(prompts, shares, strict=True):
            reason = ", ".join(f"{y} {x:.0%}" for y, x in zip(task.choices, p, strict=True))
            yield Reply(f"{reason}\n{task.marker}: {task.choices[p.argmax()]}", len(prompt) + 1)

    def _log_shares(self, task: Task, prompts: list[list[int]]) -> Float[np.ndarray, "n choices"]:
        # Encoded after the marker, since some tokenizers treat the start of a text differently.
        encode = self._model.tokenizer.encode_plain
        prefix = f"{task.marker}:"
        choices = [encode(f"{prefix} {choice}")[len(encode(prefix)) :] for choice in task.choices]
        scores = self._model.log_likelihoods(prompts, choices)
        if not np.isfinite(scores).all():
            raise InputError(f"the {self._role} {self.name} overflowed; load it in float32")
        return _normalise(scores)


def _seed(question: Question, ledger: Ledger) -> int:
    """The same in any batch, and new for each attempt."""
    key = ledger.key(question)
    return int(key[:7], 16) + ledger.latest[key].number


def _normalise(scores: Float[np.ndarray, "n choices"]) -> Float[np.ndarray, "n choices"]:
    return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
