"""The sal stage: the score and SAL beside their controls and baselines, and the verdict."""

from __future__ import annotations

import dataclasses

from latent_jax import files, soundness
from latent_jax.pipeline.inputs.context import CONTEXT, Context, exist
from latent_jax.pipeline.inputs.corpora import TEXT, Text
from latent_jax.pipeline.stage import Identified, Input, Source, Variant, choice, stage
from latent_jax.pipeline.stages.baselines import baselines
from latent_jax.pipeline.stages.measuring import measuring
from latent_jax.pipeline.stages.training import RECIPE, Recipe
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.report import soundness_figures, verdict_findings
from latent_jax.report.results import Part
from latent_jax.soundness.settings import Controls, GateSettings, ScoreGate


class Gate(Identified):
    """The scaling law, and the thresholds of the verdict and of the paper's gate."""

    def __init__(self, settings: GateSettings, score: ScoreGate, context: Context) -> None:
        def look() -> Summary:
            return dataclasses.asdict(soundness.accuracies.configured_law(settings))

        named = [settings.table, settings.column]
        fields = context.recall("law", named, look, exist(filter(None, [settings.table])))
        self.law = soundness.ScalingLaw(**fields)
        self.thresholds = soundness.accuracies.thresholds(settings, score, self.law)
        self.identity = {
            "law": files.digest(dataclasses.asdict(self.law)),
            "sal.threshold": self.thresholds.sal,
            "score.threshold": self.thresholds.score,
        }


@choice(settings=Controls, recipe=RECIPE)
def _other_runs(settings: Controls, recipe: Recipe) -> dict[str, Input]:
    """An untrained model writes no usable traces, so its crosscoder learns from the given ones."""
    if not settings.controls:
        return {}
    changes: dict[str, Summary] = {
        "untrained": {"model.random_weights": True, "traces.generate": False},
        "second_seed": {"crosscoder.seed": recipe.settings.seed + 1},
    }
    return {name: Variant(name, measuring, own) for name, own in changes.items()}


@stage(
    "sal",
    version=2,
    inputs={
        "cheap": baselines,
        "measured": measuring,
        "others": _other_runs,
        "text": TEXT,
        "gate": Source(Gate, {"settings": GateSettings, "score": ScoreGate, "context": CONTEXT}),
    },
    part=Part.SOUNDNESS,
    findings=verdict_findings.findings,
    figures=lambda: [soundness_figures.EXCESS, soundness_figures.CONFIDENCES],
)
def scoring(
    cheap: Result, measured: Result, others: dict[str, Result], text: Text, gate: Gate
) -> Summary:
    """Find the score and the paper's SAL, beside their controls, and give a verdict."""
    found = measured.summary()
    controls = {"shuffled": found["shuffled"], "untrained": None, "second_seed": None}
    controls |= {name: _control(other.summary()) for name, other in others.items()}
    interval = found["score_interval"]
    doubts = [*found["doubts"], *soundness.doubts.about_controls(interval, controls)]
    paper = soundness.SalResult(**found["paper"])
    by_paper = soundness.gate(paper, found["judge_check"]["competent"], gate.thresholds.sal)
    predictors = {"score": found["score"], "sal": paper.value}
    kept = "score", "score_interval", "score_details", "sensitivity", "judge_check"
    return {
        **dataclasses.asdict(soundness.decide(interval, doubts, gate.thresholds.score)),
        **{key: found[key] for key in kept},
        "score_threshold": gate.thresholds.score,
        "doubts": doubts,
        "controls": controls,
        "baselines": cheap.findings(),
        **_named_sal(found["paper"]),
        "by_premises": {n: _named_sal(own) for n, own in found["by_premises"].items()},
        "paper_verdict": by_paper.verdict,
        "threshold": gate.thresholds.sal,
        "law": dataclasses.asdict(gate.law),
        **soundness.accuracies.prediction(gate.law, predictors, doubts, text.about["synthetic"]),
    }


def _control(found: Summary) -> Summary:
    own = {key: found[key] for key in ("score", "score_interval", "doubts", "unfinished")}
    return own | {"sal": found["paper"]["value"], "interval": found["paper"]["interval"]}


def _named_sal(result: Summary) -> Summary:
    return {"sal" if key == "value" else key: item for key, item in result.items()}
