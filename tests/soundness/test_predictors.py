import dataclasses
import math

import numpy as np
import pytest
import scipy

from latent_jax.report import describe_predictors
from latent_jax.soundness import PAPER_LAW, compare_predictors, fit_scaling_law
from latent_jax.soundness.accuracies import prediction, thresholds
from latent_jax.soundness.outcomes import Outcome
from latent_jax.soundness.settings import GateSettings, ScoreGate

S = np.array([0.2, 0.4, 0.7, 1.0])
LAW = fit_scaling_law(S, np.exp(-S * [1.05, 0.95, 1.02, 1]), predictor="score")
FAMILIES = np.repeat(list("abc"), 3)


def table(accuracy, **columns):
    return [
        Outcome(str(i), family, own, {k: v[i] for k, v in columns.items() if v[i] is not None})
        for i, (family, own) in enumerate(zip(FAMILIES, accuracy, strict=True))
    ]


def test_with_logarithms_every_predictor_gets_the_scaling_law():
    rng = np.random.default_rng(0)
    accuracy = rng.uniform(0.1, 0.8, 9)
    loss = 3 - 2 * accuracy + rng.normal(0, 0.1, 9)
    found = compare_predictors(table(accuracy, loss=loss, sal=rng.uniform(0.1, 0.3, 9)))
    law = fit_scaling_law(loss, 1 - accuracy, FAMILIES)
    ranks = np.argsort(np.argsort([loss, accuracy]))
    expected = [9, np.corrcoef(ranks)[0, 1], law.held_out_r_squared, law.family_r_squared]
    assert list(found["each"]["loss"].values()) == pytest.approx(expected)
    assert (found["fit"], found["best"]) == ("law", ["loss"])


def test_one_score_under_0_gives_every_predictor_a_line():
    rng = np.random.default_rng(0)
    accuracy = np.linspace(0.1, 0.8, 9)
    loss = 3 - 2 * accuracy + rng.normal(0, 0.1, 9)
    found = compare_predictors(table(accuracy, loss=loss, score=accuracy - 0.3, pass_at_1=[0] * 9))
    lines = [scipy.stats.linregress(np.delete(loss, i), np.delete(accuracy, i)) for i in range(9)]
    predicted = [line.intercept + line.slope * x for line, x in zip(lines, loss, strict=True)]
    expected = 1 - np.square(accuracy - predicted).mean() / accuracy.var()
    assert found["each"]["loss"]["held_out_r_squared"] == pytest.approx(expected)
    assert found["each"]["pass_at_1"]["spearman"] is None
    assert (found["fit"], found["best"]) == ("line", ["score"])


def test_a_predictor_does_not_win_by_having_only_the_easy_models():
    accuracy = np.linspace(0, 0.8, 9)
    sal = [*np.add(accuracy[:5], [0, 0.02, -0.02, 0.02, 0]), *[None] * 4]
    before = [*accuracy[:5], 0.1, 0.9, 0.1, 0.9]
    found = compare_predictors(table(accuracy, sal=sal, before=before, loss=[*[None] * 6, 3, 2, 1]))
    each = found["each"]
    assert each["sal"]["held_out_r_squared"] > each["before"]["held_out_r_squared"]
    assert found["best"] == ["before"]
    text = " ".join(describe_predictors(found).as_text().split())
    assert "On 5 models, accuracy before RL predicts" in text and "shared models: loss" in text


def test_nothing_wins_if_nothing_beats_the_mean():
    found = compare_predictors(table(np.linspace(0.1, 0.9, 9), loss=[1, 2, 3, 4, 5, 4, 3, 2, 1]))
    assert "nothing predicts" in describe_predictors(found).headline


def test_a_prediction_has_an_interval_around_the_planted_truth():
    found = prediction(LAW, {"score": 0.5, "sal": None})
    low, high = found["prediction"]["interval"]
    assert low < 1 - math.exp(-0.5) < high < low + 0.2 and found["no_prediction"] is None


@pytest.mark.parametrize(
    ("law", "score", "options", "reason"),
    [
        (PAPER_LAW, 0.5, {}, "not calibrated"),
        (LAW, 0.5, {"doubts": ["46% of the labels are missing."]}, "in doubt"),
        (LAW, 0.5, {"synthetic": True}, "synthetic"),
        (LAW, None, {}, "needs the score"),
        (dataclasses.replace(LAW, points=LAW.points[::3]), 0.5, {}, "no interval"),
        (LAW, 1.1, {}, "outside the fitted range of 0.2 to 1"),
        (LAW, -0.3, {}, "outside"),
    ],
)
def test_nothing_is_predicted_that_the_data_cannot_carry(law, score, options, reason):
    found = prediction(law, {"score": score, "sal": 0.5}, **options)
    assert found["prediction"] is None and reason in found["no_prediction"]


def test_a_target_moves_only_the_threshold_of_the_laws_predictor():
    target = GateSettings(target_accuracy=0.5)
    gate = ScoreGate(threshold=0.3)
    assert thresholds(GateSettings(), gate, LAW) == (0.3, 0.1)
    assert thresholds(target, gate, LAW) == pytest.approx((math.log(2), 0.1), abs=0.01)
    papers = (math.log(2) / 4.25) ** (1 / 1.09)
    assert thresholds(target, gate, PAPER_LAW) == pytest.approx((0.3, papers))
