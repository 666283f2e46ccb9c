"""A model that is reached through batch files, which the user carries to it and back."""

import itertools
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from latent_jax.errors import AwaitingAnswers
from latent_jax.oracle import batch_files
from latent_jax.oracle.completions import check_model_name, read_completion, request_body
from latent_jax.oracle.ledger import Ledger, Reply
from latent_jax.oracle.tasks import Question

_NEVER_RUN = ("batch_expired", "batch_cancelled")


def batch_identity(model: str) -> str:
    """What a model's answers are stored under."""
    return json.dumps(["batch", model])


class BatchBackend:
    """Reads the answers in `folder`, and writes there the requests that still lack one.

    A request's id is the hash of its question and the number of the attempt. So it says nothing
    about the question, and an answer can reach no question but its own.
    """

    def __init__(self, folder: str | os.PathLike[str], model: str, *, role: str = "judge") -> None:
        check_model_name(model, role)
        self.name = model
        self.identity = batch_identity(model)
        self.former_identities: tuple[str, ...] = ()
        self._folder = Path(folder)

    def ask(self, questions: Sequence[Question], ledger: Ledger) -> None:
        notes = self._collect({ledger.key(question): question for question in questions}, ledger)
        questions = list(filter(ledger.is_open, questions))
        earlier = list(filter(ledger.is_awaited, questions))
        unsent = itertools.filterfalse(ledger.is_awaited, questions)
        awaited = [*earlier, *itertools.takewhile(ledger.charge, unsent)]
        bodies = {_id(q, ledger): request_body(q, self.name, ledger.max_tokens) for q in awaited}
        task = awaited[0].task.name if awaited else ""
        if files := batch_files.write_requests(self._folder, task, bodies):
            if earlier:
                notes.append(
                    f"{len(earlier):,} of these requests were written before. If a batch is still "
                    "running, wait for it and submit nothing."
                )
            lines = [
                f"Waiting for {len(awaited):,} answers from {self.name}. The requests are in:",
                *(f"  {file}" for file in files),
                *notes,
                f"Run each file as a batch, put its output and error files in {self._folder}, "
                "and repeat this command.",
            ]
            raise AwaitingAnswers("\n".join(lines), files)

    def _collect(self, questions: Mapping[str, Question], ledger: Ledger) -> list[str]:
        """Stores what the folder holds for these questions, and describes the lines of no use."""
        unreadable = []
        stale = []
        failed = {}
        for place, row in batch_files.read_answers(self._folder):
            if row is None:
                unreadable.append(place)
                continue
            key = row["custom_id"].partition("-")[0]
            if key not in questions:
                if key not in ledger.latest:
                    stale.append(place)
            elif ledger.answer(questions[key]) is None:
                question = questions[key]
                reply = _reply(question, row)
                if question.parse(reply.text or ""):
                    ledger.settle(question, reply)
                elif ledger.is_awaited(question) and row["custom_id"] == _id(question, ledger):
                    ledger.settle(question, reply)  # Once: the next attempt has another id.
                    failed[key] = place
        kinds = {
            "Failed, refused, cut-off or unparsable answers": [
                place for key, place in failed.items() if ledger.answer(questions[key]) is None
            ],
            "Lines that answer no request to this model": stale,
            "Lines that are not batch output in UTF-8 JSON, or are cut short": unreadable,
        }
        return [f"{kind}: {len(at):,} (the first is {at[0]})." for kind, at in kinds.items() if at]


def _id(question: Question, ledger: Ledger) -> str:
    key = ledger.key(question)
    return f"{key}-{ledger.latest[key].number}"


def _part(row: Mapping[str, Any], name: str) -> dict[str, Any]:
    part = row.get(name)
    return part if isinstance(part, dict) else {}


def _reply(question: Question, row: Mapping[str, Any]) -> Reply:
    response = _part(row, "response")
    error = _part(row, "error")
    if error.get("code") in _NEVER_RUN:
        return Reply(None, 0)
    if row.get("error") or response.get("status_code", 200) != 200:
        return Reply("", 0)
    return read_completion(question, response.get("body")) or Reply("")
