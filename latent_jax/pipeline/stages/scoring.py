"""The sal stage: from labelled rules to SAL, how far settings move it, and its verdict."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np

from latent_jax import files, rules, soundness
from latent_jax.pipeline.inputs.context import CONTEXT, Context, exist
from latent_jax.pipeline.stage import Identified, Source, stage
from latent_jax.pipeline.stages.counting import PREMISES, RuleSettings
from latent_jax.pipeline.stages.features import Verified, features
from latent_jax.pipeline.stages.judging import Bins, Row, judging, measure, of_kind, pool
from latent_jax.pipeline.stages.levels import THRESHOLD_FACTORS, LevelSettings, levels
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.report import soundness_figures, soundness_findings
from latent_jax.report.results import Part
from latent_jax.settings import Seed
from latent_jax.soundness.settings import GateSettings

OTHER_BINS = (5, 10, 20, 50)
OTHER_SMOOTHING = (0.0, 1.0, 5.0)


class Gate(Identified):
    """The scaling law, and the threshold that a verdict turns on."""

    def __init__(self, settings: GateSettings, context: Context) -> None:
        def look() -> Summary:
            return dataclasses.asdict(soundness.accuracies.configured_law(settings))

        named = [settings.table, settings.column]
        fields = context.recall("law", named, look, exist(filter(None, [settings.table])))
        self.law = soundness.ScalingLaw(**fields)
        self.threshold = soundness.accuracies.threshold(settings, self.law)
        self.identity = {"law": files.digest(fields), "sal.threshold": self.threshold}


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
        "gate": Source(Gate, {"settings": GateSettings, "context": CONTEXT}),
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
    pooled = measure(pool(table), bins.bins, seed=seed.seed)
    by_premises = {n: measure(of_kind(table, n), bins.bins, seed=seed.seed) for n in PREMISES}
    prediction = None
    if soundness.is_measured(pooled, check["competent"]):
        prediction = soundness.accuracies.prediction(gate.law, pooled.value)

    sensitivity = []
    variants = _variants(pool(table), Verified(explained), levels, presence, counting)
    for setting, value, rows in variants:
        result = measure(
            rows, int(value) if setting == Bins.key("bins") else bins.bins, seed=seed.seed
        )
        found = {"sal": result.value, "interval": result.interval, "p": result.null_p_value}
        sensitivity.append({"setting": setting, "value": value, "rules": len(rows), **found})
    return {
        **_fields(pooled),
        **dataclasses.asdict(soundness.gate(pooled, check["competent"], gate.threshold)),
        "threshold": gate.threshold,
        "accuracy_at_threshold": 1 - float(gate.law.predict(gate.threshold)),
        "law": dataclasses.asdict(gate.law),
        "prediction": prediction,
        "by_premises": {n: _fields(result) for n, result in by_premises.items()},
        "sensitivity": sensitivity,
        "judge_check": check,
    }


def _fields(result: soundness.SalResult) -> Summary:
    values = dataclasses.asdict(result)
    return {"sal": values.pop("value"), **values}


def _variants(
    rows: list[Row],
    verified: Verified,
    levels: Result,
    presence: LevelSettings,
    counting: RuleSettings,
) -> Iterator[tuple[str, float, list[Row]]]:
    """A setting, another value of it, and the same labelled rules as they are under that value."""
    arrays = levels.arrays()
    column = {feature: index for index, feature in enumerate(verified.numbers)}

    def recount(own: np.ndarray, smoothing: float) -> list[Row]:
        """At another threshold, some rules are no longer in the registry."""
        registry = rules.Registry(own, counting.min_support, smoothing)
        kept = []
        for row in rows:
            rule = [column[feature] for feature in row["premises"]], column[row["conclusion"]]
            support, joint = registry.counts(*rule)
            if support >= counting.min_support and joint:
                kept.append(row | {"confidence": registry.confidence(*rule)})
        return pool(kept)

    for bins in OTHER_BINS:
        yield Bins.key("bins"), bins, rows
    for smoothing in OTHER_SMOOTHING:
        yield counting.key("smoothing"), smoothing, recount(arrays["levels"], smoothing)
    for factor, own in zip(THRESHOLD_FACTORS, arrays["others"], strict=True):
        threshold = factor * presence.threshold
        yield presence.key("threshold"), threshold, recount(own, counting.smoothing)
