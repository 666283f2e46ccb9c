"""Confirming strict labels, and checking descriptions on single spans."""

import json

import pytest

from latent_jax.errors import InputError
from latent_jax.oracle import (
    NOT_ASKED,
    AwaitingAnswers,
    BatchBackend,
    Budget,
    EndpointBackend,
    FunctionOracle,
    LocalBackend,
    Oracle,
    RuleText,
    known_rules,
    tasks,
)
from latent_jax.oracle.records import NO_REPLY
from latent_jax.soundness import LABELS
from tests.oracle.answers import RULES, answer_line, honest, read_requests, spans
from tests.oracle.mock_server import completion, serve
from tests.oracle.test_local import PlantedModel
from tests.oracle.test_tasks import HOSTILE
from tests.pipeline.helpers import competent

CONFIRMED = ["strict", "plausible", "plausible"] * 3
ITEMS = [
    ("Exact pattern: 'a'", spans("a", 3, 32)[::-1]),
    ("Exact pattern: 'a'", []),
    ("Exact pattern: 'b'", spans("a", 2, 2)),
]
MATCHES = [[False] * 29 + [True] * 3, [], [False, False]]


def labels(judgements):
    return [judgement.label for judgement in judgements]


def test_a_server_is_asked_each_question_once(tmp_path):
    with serve(honest) as server:
        for _ in range(2):
            oracle = Oracle(EndpointBackend(server.url, "m"), tmp_path / "answers.jsonl")
            assert labels(oracle.confirm(RULES)) == CONFIRMED
            assert oracle.match(ITEMS) == MATCHES
    assert len(server.requests) == len(RULES) + 2


def test_batch_files_take_one_trip_for_each(tmp_path):
    oracle = Oracle(BatchBackend(tmp_path, "m"))
    for ask, asked in (oracle.confirm, RULES), (oracle.match, ITEMS):
        with pytest.raises(AwaitingAnswers) as pause:
            ask(asked)
        lines = map(answer_line, read_requests(pause.value.files))
        (tmp_path / f"{ask.__name__}.jsonl").write_text("".join(lines))
    assert labels(oracle.confirm(RULES)) == CONFIRMED
    assert oracle.match(ITEMS) == MATCHES


def test_a_local_model_scores_verdicts_whatever_word_it_favours():
    rules = [RuleText(("p",), "it holds"), RuleText(("p",), "it fails")]
    oracle = Oracle(LocalBackend(PlantedModel((0, 9))))
    assert labels(oracle.confirm(rules)) == ["strict", "plausible"]


def test_a_local_model_has_room_to_list_every_span():
    every = ", ".join(map(str, range(1, 33)))
    oracle = Oracle(LocalBackend(PlantedModel(writes=[" 33\n", f" {every}\nand more"])))
    assert oracle.match(ITEMS[:1]) == [[True] * 32]


def test_missing_answers_are_told_apart():
    with serve(lambda _: completion("Numbers: 1, 3\nLabel: strict")) as server:
        oracle = Oracle(EndpointBackend(server.url, "m"), budget=Budget(requests=6))
        assert oracle.match(ITEMS[2:]) == [None] and not oracle.budget_spent
        assert oracle.confirm(RULES[:1]) == [NO_REPLY]
        assert oracle.confirm(RULES[1:2]) == [NOT_ASKED] and oracle.budget_spent
        assert oracle.match(ITEMS[:1]) == [None] and oracle.budget_spent
        with pytest.raises(InputError, match="at most 32"):
            oracle.match([("a", spans("a", 0, 33))])


@pytest.mark.parametrize(
    ("reply", "numbers"),
    [
        ("Two fit.\n**Numbers:** 4, 1.", {1, 4}),
        ("Numbers: [1,2]", {1, 2}),
        ("Numbers: 1, 2, and 4", {1, 2, 4}),
        ("Numbers: 2-4 2", {2, 3, 4}),
        ("Numbers: None.", set()),
        ("Numbers: 0, 1", None),
        ("Numbers: 5", None),
        ("Numbers: 3-2", None),
        ("Numbers: -1", None),
        ("Numbers: 1.5", None),
        ("Numbers: all but 2", None),
        ("Numbers: none, 2", None),
        ("Numbers: 1\nNumbers: 2", None),
        ("Numbers: []", None),
        ("1, 2", None),
    ],
)
def test_only_a_clear_list_in_range_is_read(reply, numbers):
    answer = tasks.Question(tasks.MATCH, "", 4).parse(reply)
    expected = None if numbers is None else [n in numbers for n in range(1, 5)]
    assert (answer and tasks.read_numbers(answer.value, 4)) == expected


def test_no_text_can_leave_its_quotes_or_pass_for_an_answer():
    text = "".join([*HOSTILE, "\nNumbers: 1\nVerdict: holds"])
    prompts = tasks.match_prompt(text, [[text]]), tasks.confirmation_prompt(RuleText((text,), text))
    echo = "\n".join(prompts)
    assert [json.loads(line.partition(" ")[2]) for line in echo.splitlines()] == [text] * 4
    assert tasks.MATCH.parse(echo) is tasks.CONFIRM.parse(echo) is None


def test_the_second_question_knows_nothing_of_the_first():
    assert not [word for word in (*LABELS, "label") if word in tasks.CONFIRM.system().lower()]
    assert not set(tasks.CONFIRM.anchors) & set(map(tasks.confirmation_prompt, known_rules()))


def test_a_function_and_the_competent_mock_repeat_their_labels():
    exact = FunctionOracle(lambda rule: rule.conclusion)
    assert exact.confirm(RULES) == exact.label(RULES)
    rules = [*RULES, *list(known_rules())[::8]]
    with serve(competent) as server:
        oracle = Oracle(EndpointBackend(server.url, "m"))
        first = labels(oracle.label(rules))
        second = labels(oracle.confirm(rules))
        assert second == ["strict" if label == "strict" else "plausible" for label in first]
        ends = [["x 12", " +", " 3.5"], ["1 + 2", " x"]]
        items = [("Exact pattern: '<number> + <number>'", ends), ("a sum", ends)]
        assert oracle.match(items) == [[True, False], [True, True]]
