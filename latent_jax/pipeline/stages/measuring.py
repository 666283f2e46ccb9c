"""The measures stage: from labelled rules to the score and SAL, each beside shuffled levels."""

from __future__ import annotations

import dataclasses
import statistics

from latent_jax import soundness
from latent_jax.pipeline.stage import stage
from latent_jax.pipeline.stages.continuations import continuations
from latent_jax.pipeline.stages.features import concepts_of, features
from latent_jax.pipeline.stages.judging import judging
from latent_jax.pipeline.stages.levels import THRESHOLD_FACTORS, levels
from latent_jax.pipeline.stages.training import training
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.rules.settings import LevelSettings, RuleSettings
from latent_jax.settings import Seed
from latent_jax.soundness.settings import Bins


@stage(
    "measures",
    version=1,
    inputs={
        "judged": judging,
        "trained": training,
        "explained": features,
        "levels": levels,
        "written": continuations,
        "paper": LevelSettings,
        "counting": RuleSettings,
        "bins": Bins,
        "seed": Seed,
    },
    publishes=(),
    command=False,
)
def measuring(
    judged: Result,
    trained: Result,
    explained: Result,
    levels: Result,
    written: Result,
    paper: LevelSettings,
    counting: RuleSettings,
    bins: Bins,
    seed: Seed,
) -> Summary:
    """All of a verdict's figures that one model and one crosscoder give."""
    account = judged.summary()
    arrays = levels.arrays()
    numbers = concepts_of(explained).numbers
    rules = soundness.LabelledRules(judged.table())
    recounting = soundness.Recounting(rules, numbers, counting, bins.bins, seed.seed)
    false_strict = soundness.Rate(**account["false_strict"])
    scored = dataclasses.asdict(rules.score(counting.min_support, false_strict))
    sal, shuffled = recounting.sal(arrays["levels"])
    by_chance = [own for own in recounting.shuffled_scores(arrays["own"]) if own is not None]
    shuffled["score"] = statistics.fmean(by_chance) if by_chance else None
    shuffled["highest_score"] = max(by_chance, default=None)
    other_levels = {
        ("rules.threshold", factor * paper.threshold): own
        for factor, own in zip(THRESHOLD_FACTORS, arrays["others"], strict=True)
    }
    other_levels["presence by T alone", paper.threshold] = arrays["unverified"]
    by_premises = recounting.sal_by_premises(arrays["levels"])
    window = written.summary()["window"]
    conclusions = recounting.conclusions_written(arrays["own"], arrays["corpus"], window)
    doubts = [
        *soundness.doubts.about_crosscoder(trained.summary()),
        *soundness.doubts.about_labels(account, scored, len(numbers)),
        *soundness.doubts.about_texts(written.summary(), scored["value"], conclusions),
    ]
    return {
        "score": scored.pop("value"),
        "score_interval": scored.pop("interval"),
        "score_details": scored | {"conclusions_written": conclusions},
        "doubts": doubts,
        "unfinished": account["stopped"] == "budget",
        "shuffled": shuffled,
        "paper": dataclasses.asdict(sal),
        "by_premises": {n: dataclasses.asdict(own) for n, own in by_premises.items()},
        "sensitivity": list(recounting.sensitivity(arrays["levels"], other_levels)),
        "judge_check": account["check"],
    }
