"""Accounts for every request, so that no answer is paid for twice and no budget is passed."""

import collections
import dataclasses
import hashlib
import json
import os
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from latent_jax.errors import InputError
from latent_jax.oracle.journal import Journal
from latent_jax.oracle.tasks import Answer, Question

ATTEMPTS = 3  # Unusable replies to one question before its answer counts as missing
BYTES_PER_TOKEN = 4  # For estimates only
_TEMPLATE_TOKENS = 64  # Room for what a chat template adds


@dataclasses.dataclass(frozen=True)
class Budget:
    """The most that one model may be asked, over all runs that share a file of answers.

    Attributes:
        set_by: What a message tells the user to raise.
    """

    requests: int | None = None
    tokens: int | None = None
    set_by: str = "the budget"

    def __post_init__(self) -> None:
        if min(self.requests or 0, self.tokens or 0) < 0:
            raise InputError("a budget cannot be negative")


class Reply(NamedTuple):
    """What came of one request.

    Attributes:
        text: The final answer: "" if it was refused or cut off, None if the service failed.
        tokens: What the request cost. If that is unknown, it costs the most that it could have.
    """

    text: str | None
    tokens: int | None = None


class Request(NamedTuple):
    """The latest request for a question. `reserved` is the most tokens that it can cost."""

    number: int
    max_tokens: int
    reserved: int
    awaited: bool


def prompt_bytes(question: Question) -> int:
    """A bound on a question's tokens, since each has at least a byte."""
    return sum(len(message["content"].encode()) for message in question.messages())


class Ledger:
    """The requests to one model, and its answers. Without a path, they stay in memory.

    A request is charged at its worst case before it is sent, and corrected when its reply comes.
    Unusable replies count only under the `max_tokens` that they had, so a new one tries afresh.
    What the file holds under one of `former_identities` counts as this model's from then on.

    Attributes:
        requests: Of this model, in the whole file. So are `tokens`.
        booked: The requests and tokens that were booked through this object.
    """

    def __init__(
        self,
        identity: str,
        max_tokens: int,
        budget: Budget,
        path: str | os.PathLike[str] | None,
        former_identities: Sequence[str] = (),
    ) -> None:
        if max_tokens < 1:
            raise InputError("the judge needs max_tokens ≥ 1")
        self.max_tokens = max_tokens
        self.budget = budget
        self.booked = {"requests": 0, "tokens": 0}
        self._model = _digest(identity)[:12]
        self._lock = threading.Lock()
        self._journal = None if path is None else Journal(Path(path))
        records = list(self._journal or ())
        self._former = [r["also"] for r in records if r["model"] == self._model and "also" in r]
        stored = {record["model"] for record in records}
        for former in (_digest(own)[:12] for own in former_identities):
            if self._journal is not None and former in stored and former not in self._former:
                self._journal.append({"model": self._model, "also": former})
                self._former.append(former)
        self._load(records)

    def catch_up(self) -> None:
        """Reads what was booked in the same file meanwhile, as by the model's other role."""
        with self._lock:
            if self._journal is not None and self._journal.has_news():
                self._load(self._journal)

    def _load(self, records: Iterable[dict[str, Any]]) -> None:
        self.requests = self.tokens = 0
        self.latest: dict[str, Request] = {}
        self.answered_tasks: set[str | None] = set()
        self._answers: dict[str, str] = {}
        self._failures: collections.Counter[str] = collections.Counter()
        for record in records:
            if record["model"] in (self._model, *self._former) and "key" in record:
                self._apply(record)

    @property
    def has_answers(self) -> bool:
        return bool(self._answers)

    def key(self, question: Question) -> str:
        keys = [
            _digest([model, question.messages()])[:24] for model in (self._model, *self._former)
        ]
        return next((key for key in keys if key in self._answers), keys[0])

    def answer(self, question: Question) -> Answer | None:
        return question.parse(self._answers.get(self.key(question), ""))

    def is_open(self, question: Question) -> bool:
        """Whether the question has no answer, and has attempts left."""
        key = self.key(question)
        return key not in self._answers and self._failures[key] < ATTEMPTS

    def is_awaited(self, question: Question) -> bool:
        """Whether a request is out, with today's cap on its reply."""
        request = self.latest.get(self.key(question))
        return request is not None and request.awaited and request.max_tokens == self.max_tokens

    def charge(self, question: Question, reply_tokens: int | None = None) -> bool:
        """Books one request, if the budget holds its worst case. Only then may it be sent."""
        tokens = prompt_bytes(question) + _TEMPLATE_TOKENS + (reply_tokens or self.max_tokens)
        with self._lock:
            after = (self.requests + 1, self.tokens + tokens)
            limits = (self.budget.requests, self.budget.tokens)
            if any(limit is not None and n > limit for n, limit in zip(after, limits, strict=True)):
                return False
            self._record(question, max_tokens=self.max_tokens, tokens=tokens)
        return True

    def settle(self, question: Question, reply: Reply) -> None:
        """Stores a usable reply, counts an unusable one, and books what the request cost."""
        outcome: dict[str, Any] = {}
        if reply.text is not None:
            outcome["answer"] = reply.text if question.parse(reply.text) else None
            outcome["task"] = question.task.name
        with self._lock:
            request = self.latest.get(self.key(question))
            correction = 0
            if request and request.awaited and reply.tokens is not None:
                correction = reply.tokens - request.reserved
            self._record(question, tokens=correction, **outcome)

    def _record(self, question: Question, **fields: Any) -> None:
        record = {"model": self._model, "key": self.key(question), **fields}
        if self._journal is not None:
            self._journal.append(record)
        if "max_tokens" in record:
            self.booked["requests"] += 1
        self.booked["tokens"] += record["tokens"]
        self._apply(record)

    def _apply(self, record: dict[str, Any]) -> None:
        key = record["key"]
        request = self.latest.get(record["key"])
        self.tokens += record["tokens"]
        if "max_tokens" in record:
            self.requests += 1
            number = request.number + 1 if request else 1
            self.latest[key] = Request(number, record["max_tokens"], record["tokens"], True)
            return
        if record.get("answer"):
            self._answers[key] = record["answer"]
            self.answered_tasks.add(record.get("task"))
        if request:
            self.latest[key] = request._replace(awaited=False)
            if record.get("answer", "") is None and request.max_tokens == self.max_tokens:
                self._failures[key] += 1


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
