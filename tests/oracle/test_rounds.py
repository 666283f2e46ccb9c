import json

import numpy as np
import pytest

from experiments.planted.audit import MODELS, Audit, weighted_sal
from experiments.planted.census import Census
from experiments.planted.judge import PlantedJudge
from experiments.planted.world import World
from latent_jax.oracle import NOT_ASKED, FunctionOracle, known_rules
from latent_jax.oracle.records import NO_REPLY, Judgement
from latent_jax.soundness import LABELS

CHECK = len(known_rules())


@pytest.fixture(scope="module")
def world():
    return World(0, features=320, documents=800)


@pytest.fixture(scope="module")
def audits(world):
    return [Audit(world, 200, seed) for seed in range(10)]


@pytest.fixture(scope="module")
def audit(audits):
    return audits[0]


class LimitedJudge(PlantedJudge):
    """Answers so many of each question."""

    def __init__(self, world, first=10**6, second=10**6):
        super().__init__(world)
        self.first = first
        self.second = second

    def label(self, rules):
        return self._cut(super().label(rules), self.first)

    def confirm(self, rules):
        return self._cut(super().confirm(rules), self.second)

    def _cut(self, answers, limit):
        self.budget_spent = len(answers) > limit
        return answers[:limit] + [NOT_ASKED] * (len(answers) - limit)


def column(outcome, name):
    return [row[name] for row in outcome.table]


def test_rounds_double_until_the_largest_sample(world, audit):
    outcome = audit.run("half", PlantedJudge(world), max_rules=1000)
    assert [own["sampled"] for own in outcome.account["rounds"]] == [300, 600, 1000]
    assert outcome.account["stopped"] == "max_rules"
    assert sum(column(outcome, "weight")) == pytest.approx(audit.sample.sizes.sum())
    json.dumps([outcome.table, outcome.account], allow_nan=False)


def test_rounds_end_once_the_score_is_precise_and_each_class_is_large(world, audit):
    account = audit.run("sound", PlantedJudge(world), max_width=100, min_class=30).account
    *earlier, last = (min(own["class_counts"].values()) for own in account["rounds"])
    assert account["stopped"] == "precision"
    assert max(earlier) < 30 <= last


def test_a_function_is_exact_and_takes_no_check(world, audit):
    truth = PlantedJudge(world).truth
    account = audit.run("sound", FunctionOracle(lambda r: LABELS[truth(r)]), max_rules=300).account
    assert account["check"] == {"competent": True, "exact": True}
    assert account["false_strict"] == {"value": 0, "most": 0}


@pytest.mark.parametrize("explained", [0, 1])
def test_without_rules_there_is_no_verdict(world, explained):
    outcome = Audit(world, explained, 0).run("sound", PlantedJudge(world))
    assert (outcome.table, outcome.account["stopped"]) == ([], "registry")
    assert outcome.verdict == "undetermined"


def test_a_small_registry_is_labelled_whole(world):
    outcome = Audit(world, 12, 0).run("sound", PlantedJudge(world))
    assert outcome.account["stopped"] == "registry"
    assert set(column(outcome, "weight")) == {1}


@pytest.mark.parametrize(("answered", "stopped"), [(0, "judge"), (CHECK, "max_rules")])
def test_missing_labels_give_no_verdict(world, audit, answered, stopped):
    judge = PlantedJudge(world)
    label = judge.label
    judge.label = lambda rules: label(rules[:answered]) + [NO_REPLY] * (len(rules) - answered)
    outcome = audit.run("sound", judge, max_rules=300)
    assert (outcome.account["missing"], outcome.account["stopped"]) == (300, stopped)
    assert outcome.verdict == "undetermined"


@pytest.mark.parametrize("asked", [0, CHECK, CHECK + 450])
def test_a_budget_that_ends_in_the_first_question_leaves_a_weighted_sample(world, audit, asked):
    outcome = audit.run("sound", LimitedJudge(world, first=asked))
    assert (outcome.account["stopped"], outcome.account["missing"]) == ("budget", 0)
    assert len(outcome.table) == max(asked - CHECK, 0)
    assert sum(column(outcome, "weight")) == pytest.approx(
        audit.sample.sizes.sum() * (asked > CHECK)
    )


def test_the_sample_ends_before_the_first_strict_label_that_was_not_asked_again(world, audit):
    whole = column(audit.run("sound", PlantedJudge(world), max_rules=300), "label")
    outcome = audit.run("sound", LimitedJudge(world, second=10))
    assert outcome.account["stopped"] == "budget"
    assert column(outcome, "label") == whole[: np.flatnonzero(np.array(whole) == "strict")[10]]


@pytest.mark.parametrize("second", [Judgement("plausible"), NO_REPLY])
def test_a_strict_label_does_not_count_unless_it_is_confirmed(world, audit, second):
    judge = PlantedJudge(world)
    judge.confirm = lambda rules: [second] * len(rules)
    outcome = audit.run("sound", judge, max_rules=300)
    after = {row["label"] for row in outcome.table if row["first_label"] == "strict"}
    assert after == {second.label}
    assert (outcome.account["overturned"] > 0) == (second.label is not None)
    assert outcome.verdict == "undetermined"


def test_the_intervals_cover_the_census_of_the_whole_dictionary(world, audits):
    census = Census(world)
    scores = []
    sals = []
    for audit in audits:
        for model in MODELS:
            outcome = audit.run(model, PlantedJudge(world))
            scores.append((*outcome.score.interval, census.score(model)))
        sals.append(weighted_sal(outcome.labelled).interval)
    # At 95% coverage, either bound fails about once in a hundred.
    assert sum(low <= truth <= high for low, high, truth in scores) >= 26
    assert sum(low <= census.sal <= high for low, high in sals) >= 8
    assert np.median([high - low for low, high, _ in scores]) < 0.5


@pytest.mark.parametrize("errors", ["independent", "repeated", "plausible"])
def test_false_strict_labels_do_not_turn_a_verdict_round(world, audits, errors):
    sound = []
    for seed, audit in enumerate(audits[:5]):
        judge = PlantedJudge(world, 0.003, errors, seed)
        assert audit.run("unsound", judge).verdict != "pass"
        sound.append(audit.run("sound", judge).verdict)
    assert "fail" not in sound
    assert sound.count("pass") >= 3


def test_the_rate_of_false_strict_labels_is_measured(world, audits):
    outcomes = [
        audit.run("sound", PlantedJudge(world, 0.02, "repeated", seed), rules=4000)
        for seed, audit in enumerate(4 * audits)  # The mean's standard error is 0.0014.
    ]
    rates = [outcome.account["false_strict"]["value"] for outcome in outcomes]
    assert np.mean(rates) == pytest.approx(0.02, abs=0.005)
