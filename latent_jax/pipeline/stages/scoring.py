"""The sal stage: from labelled rules to SAL, how far settings move it, and its verdict."""

from __future__ import annotations

import dataclasses

from latent_jax import files, soundness
from latent_jax.pipeline.inputs.context import CONTEXT, Context, exist
from latent_jax.pipeline.stage import Identified, Source, stage
from latent_jax.pipeline.stages.features import features, verified
from latent_jax.pipeline.stages.judging import judging
from latent_jax.pipeline.stages.levels import THRESHOLD_FACTORS, levels
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.report import soundness_figures, soundness_findings
from latent_jax.report.results import Part
from latent_jax.rules.settings import LevelSettings, RuleSettings
from latent_jax.settings import Seed
from latent_jax.soundness.settings import Bins, GateSettings, ScoreGate


class Gate(Identified):
    """The scaling law, and the threshold that a verdict turns on."""

    def __init__(self, settings: GateSettings, score: ScoreGate, context: Context) -> None:
        def look() -> Summary:
            return dataclasses.asdict(soundness.accuracies.configured_law(settings))

        named = [settings.table, settings.column]
        fields = context.recall("law", named, look, exist(filter(None, [settings.table])))
        self.law = soundness.ScalingLaw(**fields)
        self.threshold = soundness.accuracies.thresholds(settings, score, self.law).sal
        # A law on SAL has one key, whether or not it was stored with the name of its predictor.
        named_law = {key: own for key, own in fields.items() if (key, own) != ("predictor", "sal")}
        self.identity = {"law": files.digest(named_law), "sal.threshold": self.threshold}


@stage(
    "sal",
    version=1,
    inputs={
        "judged": judging,
        "explained": features,
        "levels": levels,
        "presence": LevelSettings,
        "counting": RuleSettings,
        "bins": Bins,
        "gate": Source(Gate, {"settings": GateSettings, "score": ScoreGate, "context": CONTEXT}),
        "seed": Seed,
    },
    part=Part.SOUNDNESS,
    findings=soundness_findings.sal,
    figures=lambda: [soundness_figures.CONFIDENCES],
)
def scoring(
    judged: Result,
    explained: Result,
    levels: Result,
    presence: LevelSettings,
    counting: RuleSettings,
    bins: Bins,
    gate: Gate,
    seed: Seed,
) -> Summary:
    """Find the Soundness-Aware Level, and give a verdict on it."""
    table = judged.table()
    check = judged.summary()["check"]
    rows = soundness.pool(table)
    pooled = soundness.measure(rows, bins.bins, seed=seed.seed)
    by_premises = {}
    for premises in soundness.PREMISES:
        own = soundness.measure(soundness.of_kind(table, premises), bins.bins, seed=seed.seed)
        by_premises[premises] = _fields(own)
    prediction = None
    if soundness.is_measured(pooled, check["competent"]):
        prediction = soundness.accuracies.prediction(gate.law, {"sal": pooled.value})["prediction"]
    arrays = levels.arrays()
    thresholds = [factor * presence.threshold for factor in THRESHOLD_FACTORS]
    others = zip(thresholds, arrays["others"], strict=True)
    sensitivity = soundness.sensitivity(
        rows, verified(explained).numbers, arrays["levels"], others, counting, bins.bins, seed.seed
    )
    return {
        **_fields(pooled),
        **dataclasses.asdict(soundness.gate(pooled, check["competent"], gate.threshold)),
        "threshold": gate.threshold,
        "accuracy_at_threshold": 1 - float(gate.law.predict(gate.threshold)),
        "law": dataclasses.asdict(gate.law),
        "prediction": prediction,
        "by_premises": by_premises,
        "sensitivity": list(sensitivity),
        "judge_check": check,
    }


def _fields(result: soundness.SalResult) -> Summary:
    values = dataclasses.asdict(result)
    return {"sal": values.pop("value"), **values}
