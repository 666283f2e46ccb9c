"""The soundness half of a comparison: ranks, verdicts, the law, and the score's rivals."""

import collections
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from latent_jax import soundness
from latent_jax.commands import comparability
from latent_jax.errors import InputError
from latent_jax.report.results import Summary
from latent_jax.soundness import accuracies, outcomes
from latent_jax.soundness.predictor_names import PREDICTORS
from latent_jax.soundness.settings import GateSettings, ScoreGate


def standings(runs: list[Summary], settings: GateSettings, gate: ScoreGate) -> Summary:
    """Gives each run its verdict under one gate and, if the runs are comparable, its rank."""
    trained = [run for run in runs if not run["model"]["random_weights"]]
    scored = [run for run in trained if _is_current(run) and _is_beyond_doubt(run["sal"])]
    differences = _differences(scored, comparability.ranking_terms)
    trusted = [] if differences else scored
    with_baselines = [run for run in trained if run["baselines"]]
    baseline_differences = _differences(with_baselines, comparability.baseline_terms)
    summary: Summary = {
        "differences": differences,
        "baseline_differences": baseline_differences,
        "unfitted": None,
        "predictors": None,
    }
    law = soundness.PAPER_LAW
    if settings.table:
        table = outcomes.with_measured(
            outcomes.read_outcomes(settings.table, settings.column, settings.before),
            _measured(trusted, [] if baseline_differences else with_baselines),
        )
        summary["predictors"] = soundness.compare_predictors(table)
        try:
            law = accuracies.fit_outcomes(table)
        except InputError as error:
            summary["unfitted"] = str(error)
    limits = accuracies.thresholds(settings, gate, law)
    for run in runs:
        if run["sal"]:
            run["sal"] |= {"rank": None} | _decision(run, law, limits.score, bool(differences))
    ranks = soundness.rank([run["sal"]["score_interval"] for run in trusted])
    for run, rank in zip(trusted, ranks, strict=True):
        run["sal"]["rank"] = rank
    at_threshold = accuracies.prediction(law, limits._asdict())["prediction"]
    return summary | {
        "law": dataclasses.asdict(law),
        "threshold": limits.sal,
        "score_threshold": limits.score,
        "accuracy_at_threshold": at_threshold and at_threshold["accuracy"],
    }


def _is_current(run: Summary) -> bool:
    return bool(run["sal"]) and not run["sal"]["older_method"]


def _is_beyond_doubt(sal: Summary) -> bool:
    return sal["score_interval"] is not None and not sal["doubts"]


def _differences(runs: list[Summary], terms: Callable[[Summary], dict[str, Any]]) -> list[str]:
    return comparability.differences([run["name"] for run in runs], list(map(terms, runs)))


def _decision(
    run: Summary, law: soundness.ScalingLaw, threshold: float, incomparable: bool
) -> Summary:
    """A run's verdict and its prediction. Only a run that is ranked can have the latter."""
    own = run["sal"]
    if own["older_method"]:
        reasons = ["It has no score. `latent-jax sal` on its folder measures one."]
        return {"verdict": None, "reasons": reasons, "prediction": None, "no_prediction": None}
    verdict = dataclasses.asdict(soundness.decide(own["score_interval"], own["doubts"], threshold))
    found = accuracies.prediction(law, own, own["doubts"], run["corpus"]["synthetic"])
    if found["prediction"] and (incomparable or run["model"]["random_weights"]):
        found = {"prediction": None, "no_prediction": "A run without a rank gets no prediction."}
    return verdict | found


def _measured(ranked: list[Summary], with_baselines: list[Summary]) -> dict[str, dict[str, float]]:
    """Each model's predictors. Runs of one model give their mean."""
    values: dict[str, dict[str, list[float]]] = collections.defaultdict(dict)
    for result, runs in {"sal": ranked, "baselines": with_baselines}.items():
        for run in runs:
            for key in PREDICTORS:
                if run[result].get(key) is not None:
                    values[run["model"]["name"]].setdefault(key, []).append(run[result][key])
    return {
        model: {key: float(np.mean(found)) for key, found in own.items()}
        for model, own in values.items()
    }
