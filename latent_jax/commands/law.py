"""`latent-jax law`: the scaling law of a table alone, and how its predictors compare."""

import dataclasses
import logging
import os
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from latent_jax import files, report
from latent_jax.config import complete
from latent_jax.errors import InputError
from latent_jax.soundness import ScalingLaw, accuracies, compare_predictors
from latent_jax.soundness.outcomes import Outcome, read_outcomes
from latent_jax.soundness.settings import GateSettings, ScoreGate

_log = logging.getLogger(__name__)


def refit(
    table: str | os.PathLike[str],
    workdir: str | os.PathLike[str],
    config: ConfigDict | Mapping[str, Any] | None = None,
) -> ScalingLaw | None:
    """Logs the findings, and writes them to `law.json`. A table of baselines alone has no law."""
    config = complete(config or {})
    settings = GateSettings.from_config(config)
    outcomes = read_outcomes(os.fspath(table), settings.column, settings.before)
    predictors = compare_predictors(outcomes)
    law = None
    summary: dict[str, Any] = {"unfitted": None, "predictors": predictors}
    try:
        law = accuracies.fit_outcomes(outcomes)
    except InputError as error:
        if settings.target_accuracy or not predictors["each"]:
            raise
        summary["unfitted"] = str(error)
    if law:
        limits = accuracies.thresholds(settings, ScoreGate.from_config(config), law)
        summary |= dataclasses.asdict(law)
        summary |= {"threshold": limits.sal, "score_threshold": limits.score}
    summary["models"] = [_row(outcome, law) for outcome in outcomes]
    files.write_json(files.local_folder(workdir) / "law.json", summary)
    _log_findings(summary)
    return law


def _row(outcome: Outcome, law: ScalingLaw | None) -> dict[str, Any]:
    row = {"model": outcome.model, "family": outcome.family, "accuracy": outcome.accuracy}
    row |= {"score": None, "sal": None, **outcome.measured}
    return row | accuracies.prediction(law, outcome.measured) if law else row


def _log_findings(summary: dict[str, Any]) -> None:
    _log.info(f"{report.describe_predictors(summary['predictors']).as_text()}\n")
    if summary["unfitted"]:
        _log.info(f"There is no scaling law, because {summary['unfitted']}.")
        return
    _log.info(report.describe_law(summary).as_text())
    for row in summary["models"]:
        if row["prediction"]:
            accuracy = report.describe_prediction(row["prediction"])
            _log.info(f"{row['model']}: a predicted accuracy of {accuracy}")
        elif row["accuracy"] is None:
            _log.info(f"{row['model']}: {row['no_prediction']}")
