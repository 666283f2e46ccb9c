import gzip
import json
import random
import re

import pytest

from latent_jax.errors import InputError
from latent_jax.oracle import NOT_ASKED, AwaitingAnswers, BatchBackend, Budget, Oracle, batch_files
from latent_jax.oracle.records import NO_REPLY
from tests.oracle.answers import (
    EXPECTED,
    EXPLAINED,
    FEATURES,
    RULES,
    answer_line,
    honest,
    read_requests,
    rules,
)
from tests.oracle.mock_server import completion, failure


class Run:
    """Each call is a new command in the same folder."""

    def __init__(self, path):
        self.folder = path / "batch"
        self.answers = path / "answers.jsonl"
        self.trips = 0

    def oracle(self, model="m", **settings):
        return Oracle(BatchBackend(self.folder, model), self.answers, **settings)

    def requests(self, questions=RULES, task="label", **settings):
        with pytest.raises(AwaitingAnswers) as pause:
            getattr(self.oracle(**settings), task)(questions)
        self.message = str(pause.value)
        self.files = pause.value.files
        return read_requests(self.files)

    def answer(self, requests, reply=honest):
        return self.put("".join(answer_line(request, reply) for request in requests).encode())

    def put(self, content, suffix=".jsonl"):
        self.trips += 1
        path = self.folder / f"output-{self.trips}{suffix}"
        path.write_bytes(content)
        return path


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def test_requests_are_in_the_batch_format_and_stored_answers_outlive_their_files(run):
    requests = run.requests(RULES * 2)
    assert len({request["custom_id"] for request in requests}) == len(requests) == 9
    for request in requests:
        assert request.keys() == {"custom_id", "method", "url", "body"}
        assert (request["method"], request["url"]) == ("POST", "/v1/chat/completions")
        assert re.fullmatch(r"[\w-]{1,64}", request["custom_id"])
        body = request["body"]
        assert (body["model"], body["temperature"], body["top_p"]) == ("m", 0.1, 0.9)
    assert str(run.files[0]) in run.message
    path = run.answer(requests)
    assert run.oracle().label(RULES) == EXPECTED
    assert list(run.folder.iterdir()) == [path]
    path.unlink()
    assert run.oracle().label(RULES) == EXPECTED
    assert (run.oracle().ledger.requests, run.oracle().ledger.tokens) == (9, 900)


def test_explaining_takes_two_trips(run):
    for size in (4, 3):
        requests = run.requests(FEATURES, "explain")
        assert len(requests) == size
        run.answer(requests)
    assert run.oracle().explain(FEATURES) == EXPLAINED


def test_waiting_costs_nothing_and_changes_nothing(run):
    first = run.requests()
    files = run.files
    for _ in range(4):
        assert (run.requests(), run.files) == (first, files)
    assert "9 of these requests were written before" in run.message
    assert run.oracle().ledger.requests == 9


@pytest.mark.parametrize("seed", range(5))
def test_partial_shuffled_duplicated_and_failed_lines_give_the_same_labels(run, seed):
    (many, expected) = rules(30)
    rng = random.Random(seed)
    answered = set()
    failed = set()
    lines = []
    while len(answered) < len(many):
        for request in run.requests(many):
            prompt = json.dumps(request["body"])
            luck = rng.random()
            assert prompt not in answered
            if luck < 0.5:
                answered.add(prompt)
                lines.append(answer_line(request))
            elif luck < 0.8 and prompt not in failed:
                failed.add(prompt)
                lines.append(answer_line(request, lambda _: failure(500)))
        run.put("".join(rng.sample(lines * 2, len(lines) * 2)).encode())
    oracle = run.oracle()
    assert oracle.label(many) == expected
    assert (oracle.ledger.requests, oracle.ledger.tokens) == (30 + len(failed), 3000)


@pytest.mark.parametrize(
    "reply", [completion("Hm."), completion("Label: noise", "length"), failure(400), (200, "ok")]
)
def test_an_unusable_answer_is_asked_for_three_times_then_missing(run, reply):
    for _ in range(3):
        run.answer(run.requests(RULES[:1]), lambda _: reply)
    assert "unparsable answers: 1 (the first is output-2.jsonl, line 1)" in run.message
    assert run.oracle().label(RULES[:1]) == [NO_REPLY]
    run.answer(run.requests(RULES[:1], max_tokens=9000))
    assert run.oracle(max_tokens=9000).label(RULES[:1]) == EXPECTED[:1]


def test_an_expired_request_uses_no_attempt_and_no_tokens(run):
    for _ in range(4):
        (request,) = run.requests(RULES[:1])
        row = {"custom_id": request["custom_id"], "response": None}
        run.put(json.dumps(row | {"error": {"code": "batch_expired"}}).encode())
    run.answer(run.requests(RULES[:1]))
    assert run.oracle().label(RULES[:1]) == EXPECTED[:1]
    assert run.oracle().ledger.tokens == 100


def test_answers_to_other_questions_or_models_are_named_and_not_used(run):
    run.answer(run.requests())
    assert len(run.requests(model="other")) == 9
    assert "no request to this model: 9" in run.message
    assert len(run.requests(rules(12)[0][9:])) == 3
    assert run.oracle().label(RULES) == EXPECTED


def test_answers_under_an_earlier_cap_are_used(run):
    run.answer(run.requests(max_tokens=50))
    assert run.oracle().label(RULES) == EXPECTED


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        (".JSONL", lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        (".jsonl.gz", lambda text: gzip.compress(text.encode())),
        ("", lambda text: text.strip().encode()),
    ],
)
def test_files_are_read_as_people_save_them(run, suffix, save):
    run.put(save("".join(map(answer_line, run.requests()))), suffix)
    run.put(run.files[0].read_bytes())
    assert run.oracle().label(RULES) == EXPECTED


def test_a_download_that_was_cut_short_is_named(run):
    content = "".join(map(answer_line, run.requests())).encode()
    run.put(content[:-20])
    assert len(run.requests()) == 1
    assert "cut short: 1 (the first is output-1.jsonl, line 9)" in run.message
    run.put(gzip.compress(content)[:-20], ".gz")
    with pytest.raises(InputError, match=r"output-2\.gz is not a whole gzip"):
        run.oracle().label(RULES)


def test_a_request_file_that_was_overwritten_is_read_and_kept(run):
    requests = run.requests()
    (file,) = run.files
    file.write_text("notes")
    assert run.requests() == requests and file.read_text() == "notes"
    file.write_text("".join(map(answer_line, requests)))
    assert run.oracle().label(RULES) == EXPECTED
    assert file.exists()


@pytest.mark.parametrize(("limit", "value"), [("MAX_REQUESTS", 2), ("MAX_BYTES", 3000)])
def test_files_keep_to_the_providers_limits(run, monkeypatch, limit, value):
    monkeypatch.setattr(batch_files, limit, value)
    run.requests()
    assert [len(read_requests([file])) for file in run.files] == [2, 2, 2, 2, 1]


def test_the_budget_holds_across_trips(run):
    budget = Budget(requests=4)
    assert len(run.requests(budget=budget)) == 4
    run.answer(run.requests(budget=budget))
    assert run.oracle(budget=budget).label(RULES) == EXPECTED[:4] + [NOT_ASKED] * 5
    assert len(run.requests(budget=Budget(tokens=400 + 11_000))) == 2  # Each may cost 5,100.
