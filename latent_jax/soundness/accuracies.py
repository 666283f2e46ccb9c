"""What a table of accuracies gives: a law, the predictions that it can carry, and thresholds."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from latent_jax.errors import InputError
from latent_jax.soundness.outcomes import Outcome, read_outcomes
from latent_jax.soundness.predictor_names import PREDICTORS
from latent_jax.soundness.scaling import PAPER_LAW, Predictor, ScalingLaw, fit_scaling_law
from latent_jax.soundness.settings import GateSettings, ScoreGate


class Thresholds(NamedTuple):
    """That of the verdict, and that of the paper's gate."""

    score: float
    sal: float


def fit_outcomes(outcomes: list[Outcome]) -> ScalingLaw:
    """The law on the score, if two or more models with an accuracy have one, or else on SAL."""
    known = [row for row in outcomes if row.accuracy is not None]
    scores = sum("score" in row.measured for row in known)
    predictor: Predictor = "score" if scores >= 2 else "sal"
    points = []
    for row in outcomes:
        if row.accuracy is None or predictor not in row.measured:
            continue
        value = row.measured[predictor]
        if row.accuracy == 1 or (row.accuracy == 0 and value > 0):
            raise InputError(f"the law cannot fit {row.model}'s accuracy of {row.accuracy:.0%}")
        points.append((value, 1 - row.accuracy, row.family.casefold()))
    if len(points) < 2:
        raise InputError(
            "the law needs two or more models with an accuracy and either a score or a sal, "
            f"not {max(scores, len(points))}"
        )
    values, error_rates, families = zip(*points, strict=True)
    return fit_scaling_law(values, error_rates, families, predictor)


def configured_law(settings: GateSettings) -> ScalingLaw:
    """The law of `sal.table`, or else the paper's."""
    if not settings.table:
        return PAPER_LAW
    return fit_outcomes(read_outcomes(settings.table, settings.column))


def prediction(
    law: ScalingLaw,
    measured: Mapping[str, float | None],
    doubts: Sequence[str] = (),
    synthetic: bool = False,
) -> dict[str, Any]:
    """Two entries for a summary, of which one is None.

    `prediction` has the `accuracy` after reinforcement learning and its 95% `interval`.
    `no_prediction` is a sentence on why the data cannot carry one.

    Args:
        measured: The model's `score` and `sal`.
        doubts: On the measurement.
        synthetic: Whether a generator wrote the corpus.
    """
    value = measured.get(law.predictor)
    name = PREDICTORS[law.predictor]
    if not law.points:
        reason = "the paper's law is not calibrated for these settings. sal.table fits your own"
    elif doubts:
        reason = "the measurement is in doubt"
    elif synthetic:
        reason = "the corpus is synthetic"
    elif value is None:
        reason = f"the law needs {name}, which is not known for this model"
    elif (interval := law.interval(value)) is None:
        reason = f"the law has no interval until three of its models have {name} above 0"
    elif not law.covers(value):
        low, high = law.fitted_range
        reason = f"{name}, {value:.3g}, is outside the fitted range of {low:.3g} to {high:.3g}"
    else:
        found = {
            "accuracy": 1 - float(law.predict(value)),
            "interval": (1 - interval[::-1]).tolist(),
        }
        return {"prediction": found, "no_prediction": None}
    return {"prediction": None, "no_prediction": f"No accuracy is predicted, because {reason}."}


def thresholds(settings: GateSettings, gate: ScoreGate, law: ScalingLaw) -> Thresholds:
    """Those of the config, but `sal.target_accuracy` sets that of the law's own predictor."""
    configured = Thresholds(score=gate.threshold, sal=settings.threshold)
    if not settings.target_accuracy:
        return configured
    return configured._replace(**{law.predictor: law.value_needed(1 - settings.target_accuracy)})
