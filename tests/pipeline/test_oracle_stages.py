"""The features and judge stages, on planted spans and levels."""

import hashlib
import json
import types
from unittest import mock

import numpy as np
import pytest

from latent_jax import files, presence, rules
from latent_jax.cli import main
from latent_jax.config import load_config
from latent_jax.errors import InputError
from latent_jax.oracle import AwaitingAnswers
from latent_jax.pipeline.catalogue import STAGES
from latent_jax.pipeline.inputs.context import Context
from latent_jax.pipeline.inputs.judge import JUDGE
from latent_jax.pipeline.plan import Plan
from latent_jax.pipeline.stage import call
from latent_jax.pipeline.store.folder import RunFolder
from tests import tiny
from tests.oracle.answers import answer_line, honest, read_requests, spans
from tests.oracle.mock_server import completion, failure, serve
from tests.pipeline import helpers
from tests.pipeline.helpers import KNOWN

LIVE = 24
DEAD = 6
LEVELS = np.random.default_rng(0).integers(0, 5, (80, LIVE))


@pytest.fixture(autouse=True)
def every_description_holds(monkeypatch):
    """tests/presence has the calibration, which needs activations."""
    row = {"threshold": 1.0, "precision": 1.0, "recall": 1.0, "checked": 9}
    monkeypatch.setattr(presence, "calibrate", lambda _, rows, *__, **___: [row] * len(rows))


def competent(prompt):
    """Calls about one mined rule in eight strict."""
    if not prompt.startswith("If "):
        return helpers.competent(prompt)
    draw = hashlib.sha256(prompt.encode()).digest()[0] % 8
    label = KNOWN.get(prompt) or ("strict" if draw == 0 else "plausible" if draw < 4 else "noise")
    return completion(f"Because.\nLabel: {label}")


def make_plan(path, levels=LEVELS, word="w{}", **changes):
    """Settings, with planted results in place of those that need a model."""
    settings = {"judge.model": "m", "judge.rules": 40, "judge.batch": "judge__url" not in changes}
    settings |= {key.replace("__", "."): value for key, value in changes.items()}
    folder = RunFolder(path)
    results = {
        name: folder.result(f"{name}-0") for name in ("spans", "features", "levels", "judge")
    }
    found = [spans(word.format(i), 30) for i in range(LIVE)] + [[]] * DEAD
    rows = [
        {"feature": i, "spans": own, "strengths": [1.0] * len(own), "layers": [0.25, 0.75]}
        for i, own in enumerate(found)
    ]
    files.write_table(results["spans"].file(".parquet"), rows)
    tables = dict.fromkeys(("levels", "corpus", "own"), levels)
    files.write_arrays(results["levels"].file(".npz"), present=levels > 0, **tables)
    return types.SimpleNamespace(config=load_config(None, settings), folder=folder, results=results)


def arguments(plan, name, explainer=True):
    """What the stage would be handed. Each call is a new command, with a new judge."""
    real = Plan(plan.config, Context(plan.folder))
    inputs = STAGES[name].inputs.items()
    return {key: real.value(own) for key, own in inputs if isinstance(own, type)} | {
        "output": plan.results[name],
        "spans": plan.results["spans"],
        "explained": plan.results["features"],
        "levels": plan.results["levels"],
        "dictionary": mock.Mock(layers=[0, 3], features=LIVE + DEAD),
        "given": mock.Mock(),
        "own": mock.Mock(),
        "judge": real.value(JUDGE) if explainer else None,
    }


def run(plan, name, explainer=True):
    plan.results[name].finish(call(STAGES[name].run, arguments(plan, name, explainer)))


def carry(plan, name, reply=competent):
    """Repeats a stage until it finishes, and returns the requests of each trip."""
    trips = []
    while True:
        try:
            run(plan, name)
            return trips
        except AwaitingAnswers as pause:
            trips.append(read_requests(pause.files))
            lines = [answer_line(request, reply) for request in trips[-1]]
            (plan.folder.path / "batch" / "answers.jsonl").write_text("".join(lines))


def outcome(plan, name):
    result = plan.results[name]
    finding, *_ = STAGES[name].findings(result.summary())
    return result.summary(), result.table(), finding


def judged(path, reply=competent, **changes):
    plan = make_plan(path, **changes)
    rows = [
        {"feature": i, "description": f"w{i}", "passed": True, "threshold": 1.0, "counted_as": i}
        for i in range(changes.get("levels", LEVELS).shape[1])
    ]
    files.write_table(plan.results["features"].file(".parquet"), rows)
    trips = carry(plan, "judge", reply)
    return *outcome(plan, "judge"), trips


def test_a_larger_subset_extends_a_smaller_one_and_holds_no_dead_feature(tmp_path):
    chosen = []
    for size in (5, 12, 100):
        plan = make_plan(tmp_path, word="sum", features__max_explained=size)
        run(plan, "features", explainer=False)
        result, table, finding = outcome(plan, "features")
        chosen.append({row["feature"] for row in table})
        assert (result["dead_rate"], result["explainable_rate"]) == (0.2, 1)
    assert list(map(len, chosen)) == [5, 12, LIVE]
    assert set(range(5)) != chosen[0] < chosen[1] < chosen[2] == set(range(LIVE))
    assert table[0]["layers"] == [0.25, 0.75] and "20.0%" in finding.detail


def test_the_oracle_explains_and_a_missing_answer_is_not_a_failing_grade(tmp_path):
    def reply(prompt):
        if '"n0 w3"' in prompt:
            return completion(None, refusal="No.")
        return completion("Grade: no") if "'w4'" in prompt else honest(prompt)

    plan = make_plan(tmp_path, features__explainer="oracle")
    trips = carry(plan, "features", reply)
    result, table, finding = outcome(plan, "features")
    assert list(map(len, trips)) == [24, 1, 1, 23]
    assert [(row["description"], row["grade"], row["passed"]) for row in table[2:5]] == [
        ("Exact pattern: 'w2'", "yes", True),
        ("", None, False),
        ("Exact pattern: 'w4'", "no", False),
    ]
    assert (result["unanswered"], result["explainable_rate"]) == (1, 22 / 23)
    assert "model-labelled" in finding.detail


def test_a_spent_budget_leaves_the_features_unfinished_and_a_larger_one_goes_on(tmp_path):
    plan = make_plan(tmp_path, judge__budget_requests=30)
    with pytest.raises(InputError, match="30 of 30 requests"):
        carry(plan, "features")
    assert not plan.results["features"].is_whole()
    plan = make_plan(tmp_path, judge__budget_requests=48)
    assert list(map(len, carry(plan, "features"))) == [18]
    assert plan.results["features"].summary()["passed"] == LIVE


def test_each_round_takes_a_trip_for_new_labels_and_one_to_confirm_the_strict(tmp_path):
    _, table, _, trips = judged(tmp_path, judge__max_rules=160)
    strict = [row["first_label"] == "strict" for row in table]
    first, second = ([len(trip) for trip in trips[start::2]] for start in (0, 1))
    assert first == [96 + 40, 40, 80]
    assert second == [sum(strict[:40]), sum(strict[40:80]), sum(strict[80:])]
    registry = rules.Registry(LEVELS)
    for row in table:
        assert row["confidence"] == registry.confidence(row["premises"], row["conclusion"])


@pytest.mark.parametrize(
    ("changes", "stopped", "sampled"),
    [
        ({"judge__max_rules": 100}, "max_rules", 100),
        ({"judge__max_rules": 10}, "max_rules", 10),
        ({"judge__max_rules": 100, "sal__threshold": 1.0}, "max_rules", 100),
        ({"judge__budget_requests": 20}, "budget", 0),
        ({"levels": LEVELS[:, :6]}, "registry", 6 * 5 + 15 * 4),
        ({"rules__min_support": 1000}, "registry", 0),
        ({"reply": lambda _: completion("Label: noise")}, "judge", 40),
    ],
)
def test_why_sampling_stopped_is_recorded(tmp_path, changes, stopped, sampled):
    result, table, finding, trips = judged(tmp_path, **changes)
    assert (result["stopped"], len(table)) == (stopped, sampled)
    assert result["spent"]["requests"] == sum(map(len, trips))
    assert ("fails" in finding.headline) == (stopped == "judge")


def test_requests_show_no_confidence_and_do_not_single_out_the_check(tmp_path):
    *_, (requests, _) = judged(tmp_path, judge__max_rules=40)
    texts = [request["body"]["messages"].pop()["content"] for request in requests]
    assert len({json.dumps(request["body"]) for request in requests}) == 1
    assert len({len(request["custom_id"]) for request in requests}) == 1
    assert 15 < sum(text in KNOWN for text in texts[:40]) < 38
    words = {word for text in texts if text not in KNOWN for word in text.split()}
    assert words <= {"If", "and", "then", *(f'"w{i}"' for i in range(LIVE))}


def test_the_cost_is_shown_and_a_wrong_key_fails_at_once(tiny_model, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("LATENT_JAX_API_KEY", "wrong")
    with serve(lambda _: failure(401)) as server:
        changes = {"features__explainer": "oracle", "features__max_explained": 10}
        flags = tiny.flags(tiny_model, judge__url=server.url, judge__max_rules=20_000, **changes)
        assert main(["sal", *flags, f"--workdir={tmp_path}"]) == 2
    assert len(server.requests) == 1
    printed, errors = capsys.readouterr()
    assert "refused the key" in errors
    assert all(f" {requests} requests" in printed for requests in ("40", "170", "25,120"))
