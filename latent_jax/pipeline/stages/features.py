"""The features stage: a verified description of each live feature."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from latent_jax import files, oracle
from latent_jax.errors import InputError
from latent_jax.pipeline.inputs.judge import JUDGE, Judge
from latent_jax.pipeline.stage import Input, choice, stage
from latent_jax.pipeline.stages.spans import DICTIONARY, Dictionary, SpanSettings, spans
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.progress import progress_bar
from latent_jax.report import soundness_findings
from latent_jax.report.results import Part, without_folders
from latent_jax.settings import Seed, Settings


class FeatureSettings(Settings):
    section = "features"

    explainer: Literal["lexical", "oracle"] = "lexical"
    """Who describes features: a search for exact patterns, or the judge's language model."""
    max_explained: int | None = Field(None, ge=1)
    """Explains only a seeded subset of the live features, of this size. Unset, all of them."""

    def explained(self, features: int) -> int:
        return min(self.max_explained or features, features)


@choice(settings=FeatureSettings)
def explainer(settings: FeatureSettings) -> Input | None:
    return JUDGE if settings.explainer == "oracle" else None


def _needs(
    judge: Judge | None, dictionary: Dictionary, settings: FeatureSettings, length: SpanSettings
) -> Iterator[str]:
    if judge:
        cost = judge.forecast(settings.explained(dictionary.features), length.span_tokens)
        yield f"Explanations take about {cost} of {judge.settings.model}."


def _prepare(judge: Judge | None) -> None:
    if judge:
        judge.connect()


@stage(
    "features",
    version=1,
    inputs={
        "spans": spans,
        "length": SpanSettings,
        "dictionary": DICTIONARY,
        "judge": explainer,
        "settings": FeatureSettings,
        "seed": Seed,
    },
    publishes=(".json", ".parquet"),
    part=Part.SOUNDNESS,
    findings=soundness_findings.features,
    needs=_needs,
    prepare=_prepare,
)
def features(
    output: Result,
    spans: Result,
    dictionary: Dictionary,
    judge: Judge | None,
    settings: FeatureSettings,
    seed: Seed,
) -> Summary:
    """Explain each feature, and verify the explanation.

    The stage finishes only when no question is left to ask. So its result never changes, and no
    rule is counted or paid for over a set of features that a larger budget would alter.
    """
    rows = spans.table()
    order = np.random.default_rng(seed.seed).permutation(len(rows))
    live = [rows[feature] for feature in order if rows[feature]["spans"]]
    chosen = live[: settings.max_explained]
    explanations = _explain([row["spans"] for row in chosen], judge)
    table = [
        {"feature": row["feature"], **dataclasses.asdict(found), "passed": found.passed, **row}
        for row, found in zip(chosen, explanations, strict=True)
    ]
    files.write_table(output.file(".parquet"), sorted(table, key=lambda row: row["feature"]))
    grades = collections.Counter(found.grade for found in explanations if found.grade)
    passed = sum(found.passed for found in explanations)
    dead = len(rows) - len(live)
    # A feature emerges at the first layer by which it has half of its strength.
    onsets = np.array([np.argmax(np.cumsum(row["layers"]) >= 0.5) for row in live], int)
    return {
        "explainer": without_folders(judge.asker.name) if judge else None,
        "features": len(rows),
        "dead": dead,
        "dead_rate": dead / len(rows),
        "explained": len(table),
        "unanswered": len(table) - grades.total(),
        "passed": passed,
        "explainable_rate": passed / grades.total() if grades else None,
        "grades": grades,
        "layers": dictionary.layers,
        "onsets": np.bincount(onsets, minlength=len(dictionary.layers)).tolist(),
    }


def _explain(features: list[list[oracle.Span]], judge: Judge | None) -> list[oracle.Explanation]:
    if judge:
        explanations = judge.asker.explain(features)
        if judge.asker.budget_spent:
            raise InputError(
                "the budget ran out while features were being explained. "
                f"{judge.asker.spending()} The answers are kept: raise judge.budget_requests or "
                "judge.budget_tokens, or lower features.max_explained"
            )
        return explanations
    explanations = []
    with progress_bar("Explaining", len(features), "feature") as bar:
        for own in features:
            explanations.append(oracle.explain_lexically(own))
            bar.update()
    return explanations


class Verified:
    """The features that take part in rules. Levels have a column for each, in this order."""

    def __init__(self, explained: Result) -> None:
        table = [
            row for row in explained.table("feature", "description", "passed") if row["passed"]
        ]
        self.numbers = [row["feature"] for row in table]
        self.descriptions = [row["description"] for row in table]
