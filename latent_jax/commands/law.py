"""`latent-jax law`: the scaling law of a table alone."""

import dataclasses
import logging
import os
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from latent_jax import files, report
from latent_jax.config import complete
from latent_jax.soundness import ScalingLaw, accuracies
from latent_jax.soundness.settings import GateSettings

_log = logging.getLogger(__name__)


def refit(
    table: str | os.PathLike[str],
    workdir: str | os.PathLike[str],
    config: ConfigDict | Mapping[str, Any] | None = None,
) -> ScalingLaw:
    """Logs the law, and writes it to `law.json` with its prediction for each model's SAL."""
    settings = GateSettings.from_config(complete(config or {}))
    outcomes = accuracies.read_outcomes(os.fspath(table), settings.column)
    law = accuracies.fit_outcomes(outcomes)
    models = [
        row._asdict() | {"prediction": accuracies.prediction(law, row.sal)} for row in outcomes
    ]
    summary = dataclasses.asdict(law) | {"threshold": accuracies.threshold(settings, law)}
    files.write_json(files.local_folder(workdir) / "law.json", summary | {"models": models})
    _log.info(report.describe_law(summary).as_text())
    for row in models:
        if row["prediction"]:
            accuracy = report.describe_prediction(row["prediction"])
            _log.info(f"{row['model']}: a predicted accuracy of {accuracy}")
    return law
