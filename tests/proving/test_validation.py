"""The whole product on a small proving ground, and the gate on its sound model."""

import collections
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import latent_jax as lj
from latent_jax import commands, oracle, proving
from latent_jax.cli import main
from latent_jax.oracle.lexical import plain_text
from tests.oracle import answers, mock_server
from tests.pipeline.helpers import KNOWN, computed

WORLD = proving.World(7, "symbols")
PUPILS = ("untrained", "wrong100", "noisy50", "sound")
GROUND = proving.Ground(tuple(proving.Trial(WORLD, pupil, "small") for pupil in PUPILS), False)


@pytest.fixture(scope="module")
def validated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("validation")
    return folder, commands.validate(folder, GROUND)


@pytest.fixture
def sound(validated, tmp_path):
    return shutil.copytree(validated[0] / GROUND.trials[-1].name / "run", tmp_path / "run")


@pytest.fixture(scope="module")
def fully_judged(validated, tmp_path_factory):
    """The sound model's run, with a sample that does not stop once the score is precise."""
    folder = tmp_path_factory.mktemp("judged") / "run"
    shutil.copytree(validated[0] / GROUND.trials[-1].name / "run", folder)
    lj.audit({"judge.rules": 3500}, folder, "judge", judge=WORLD.judge)
    return folder


def test_the_verdicts_and_the_order_of_the_scores_are_the_truth(validated):
    folder, summary = validated
    rows = {row["pupil"]: row for row in summary["trials"]}
    assert [rows[pupil]["verdict"] for pupil in PUPILS] == ["fail", "fail", "fail", "pass"]
    for pupil in "untrained", "wrong100", "sound":
        assert rows[pupil]["score"] == pytest.approx(rows[pupil]["soundness"], abs=0.2)
    # A strict rule spans one to three steps, and each of them can slip.
    noisy = rows["noisy50"]
    assert noisy["soundness"] ** 3 < noisy["score"] < noisy["soundness"]
    for row in rows.values():
        assert abs(row["controls"]["shuffled"]["score"]) < 0.02
    assert rows["sound"]["pass_at_1"] > 0.95 > 0.05 > rows["wrong100"]["pass_at_1"]
    assert rows["wrong100"]["score"] < rows["untrained"]["score"] < 0.1
    assert rows["sound"]["score"] > 0.9
    highest_unsound = max(rows[pupil]["score_interval"][1] for pupil in PUPILS[:2])
    assert list(summary["margin"]) == [highest_unsound, rows["sound"]["score_interval"][0]]
    assert json.loads((folder / "validation.json").read_text())["verdicts"]["verdict"] == {
        "sound": {"pass": 1},
        "unsound": {"fail": 2},
    }


def test_a_feature_is_present_where_the_text_holds_its_description(validated, sound):
    run = lj.load_run(sound)
    texts = [f" {problem} {solution} " for problem, solution in WORLD.problems(1500, 1)]
    levels = np.load(next(sound.glob("stages/levels-*/levels.npz")))["present"]
    named = run.features.query("feature == counted_as")["description"]
    precisions = [
        np.mean([f" {plain_text(own)} " in texts[index] for index in np.flatnonzero(present)])
        for own, present in zip(named, levels.T, strict=True)
    ]
    assert np.quantile(precisions, 0.1) > 0.9


def test_the_counts_of_a_strict_rule_are_those_of_the_text(fully_judged):
    run = lj.load_run(fully_judged)
    # A description is present where any of its features is.
    described = run.features.groupby("counted_as").agg({"recall": "max", "precision": "min"})
    whole = described.query("recall > 0.97 and precision > 0.99").index
    texts = [(problem.split(), solution.split()) for problem, solution in WORLD.problems(1500, 1)]
    shares = []
    for rule in run.rules.query("label == 'strict'").itertuples():
        words = [plain_text(own) for own in (*rule.premise_texts, rule.conclusion_text)]
        if set(rule.premises) <= set(whole) and set(words) <= set(WORLD.logic.names):
            holding = [own for own in texts if set(words[:-1]) <= {*own[0], *own[1]}]
            following = [own for own in holding if words[-1] in own[1]]
            assert rule.corpus_support == pytest.approx(len(holding), rel=0.15)
            shares.append(rule.corpus_joint / len(following))
    # A false premise adds to both counts, so the largest share has the support's tolerance.
    assert len(shares) > 10 and max(shares) <= 1.15
    assert np.median(shares) == pytest.approx(1, abs=0.02)


def test_one_setting_adds_the_untrained_twin_and_a_second_seed(sound):
    before = lj.load_run(sound)
    run = lj.audit({"score.controls": True}, sound, "sal", judge=WORLD.judge)
    found = run.results["sal"]
    assert computed(sound).count("crosscoder") == 2 and computed(sound).count("continuations") == 1
    assert found["verdict"] == "pass" and found["score"] == before.results["sal"]["score"]
    assert abs(found["controls"]["untrained"]["score"]) < 0.05
    assert 0 < abs(found["controls"]["second_seed"]["score"] - found["score"]) < 0.05
    assert run.features.equals(before.features) and "untrained twin" in run.report.read_text()
    commands.clean(sound, everything=True)
    assert lj.audit({}, sound, "sal").results["sal"] == found and not computed(sound)


def test_a_poor_crosscoder_gives_no_verdict_and_says_why(sound):
    found = lj.audit({"crosscoder.steps": 2}, sound, "sal", judge=WORLD.judge).results["sal"]
    assert found["verdict"] == "undetermined" and found["prediction"] is None
    assert "normalised MSE" in found["reasons"][0]


def test_with_no_rule_the_cause_is_named_and_the_judge_is_not_blamed(sound):
    with mock_server.serve(lambda _: mock_server.completion("Label: noise")) as server:
        changes = {"crosscoder.sparsity": 0, "crosscoder.bias": False, "crosscoder.steps": 30}
        changes |= {"rules.min_support": 1501, "judge.url": server.url, "judge.model": "m"}
        run = lj.audit(changes, sound, "sal")
    reasons = " ".join(run.results["sal"]["reasons"])
    assert "not sparse" in reasons and "no rule to judge" in reasons
    assert "fails its check" not in run.report.read_text()


def served(mistake):
    """A language model that knows the world, unless `mistake(prompt)` gives another reply."""

    def reply(prompt):
        asked = answers.as_rule(prompt) if prompt.startswith("Given ") else prompt
        premises, conclusion = asked.removeprefix("If ").split("\nthen ")
        rule = oracle.RuleText(tuple(premises.split('" and "')), conclusion)
        label = KNOWN.get(asked) or WORLD.judge(rule)
        if asked != prompt:
            return answers.verdict(label == "strict")
        return (asked not in KNOWN and mistake(prompt)) or mock_server.completion(f"Label: {label}")

    return mock_server.serve(reply)


def test_the_second_question_overturns_false_strict_labels(sound):
    def mistake(prompt):
        return sum(prompt.encode()) % 10 == 0 and mock_server.completion("Label: strict")

    with served(mistake) as server:
        run = lj.audit(
            {"judge.url": server.url, "judge.model": "m", "judge.max_rules": 600}, sound, "sal"
        )
    judged = run.rules.query("sampled")
    texts = map(oracle.RuleText, judged["premise_texts"], judged["conclusion_text"])
    truly_strict = [WORLD.judge(rule) == "strict" for rule in texts]
    assert (judged["label"] == "strict").tolist() == truly_strict
    assert (judged["first_label"] == "strict").sum() > sum(truly_strict) + 20
    assert 0.02 < run.results["judge"]["overturned"] < 0.2
    assert run.results["sal"]["verdict"] == "pass"


def test_missing_labels_give_no_verdict(sound):
    def mistake(prompt):
        return sum(prompt.encode()) % 2 == 0 and mock_server.completion("I cannot say.")

    with served(mistake) as server:
        run = lj.audit(
            {"judge.url": server.url, "judge.model": "m", "judge.max_rules": 200}, sound, "sal"
        )
    assert run.results["sal"]["verdict"] == "undetermined"
    assert "got no label" in run.results["sal"]["reasons"][0]


def test_the_sheet_has_equal_shares_of_the_judges_labels(fully_judged, tmp_path):
    sheet = commands.export_sheet(fully_judged, tmp_path / "sheet.csv", rules=30)
    rows = pd.read_csv(sheet, encoding="utf-8-sig", keep_default_na=False)
    rules = map(oracle.RuleText, zip(rows["if"], rows["and"], strict=True), rows["then"])
    labels = list(map(WORLD.judge, rules))
    assert collections.Counter(labels) == {"strict": 10, "plausible": 10, "noise": 10}
    assert labels[:9] != ["strict", "plausible", "noise"] * 3 and len(set(labels[:10])) > 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["everything"], "held-out"),
        (["--config.model.name=gpt2"], "model.name"),
        (["a", "b"], "GROUND"),
    ],
)
def test_the_command_refuses_what_it_cannot_do(arguments, cause, tmp_path, capsys):
    assert main(["validate", *arguments, f"--workdir={tmp_path / 'new'}"]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "new").exists()
