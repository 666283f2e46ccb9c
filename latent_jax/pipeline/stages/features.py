"""The features stage: a description of each live feature, and the strength above which it holds."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import latent_jax as lj
from latent_jax import files, oracle
from latent_jax.crosscoder.settings import SpanSettings
from latent_jax.errors import InputError
from latent_jax.oracle.settings import FeatureSettings
from latent_jax.pipeline import multihost
from latent_jax.pipeline.inputs.judge import EXPLAINER, Judge
from latent_jax.pipeline.stage import Input, Need, choice, stage
from latent_jax.pipeline.stages.readings import GIVEN, OWN, StoredText
from latent_jax.pipeline.stages.spans import DICTIONARY, Dictionary, spans
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.presence.settings import PresenceSettings
from latent_jax.report import soundness_findings
from latent_jax.report.results import Part, without_folders
from latent_jax.settings import Seed


@choice(settings=FeatureSettings)
def explainer(settings: FeatureSettings) -> Input | None:
    return EXPLAINER if settings.explainer == "oracle" else None


def _needs(
    judge: Judge | None, dictionary: Dictionary, settings: FeatureSettings, length: SpanSettings
) -> Iterator[Need | str]:
    yield from dictionary.needs(settings.explained(dictionary.features))
    if judge:
        yield from judge.needs
        count = settings.explained(dictionary.features)
        cost = judge.forecast(count, length.span_tokens)
        yield f"Explanations take about {cost} of {judge.settings.model}."
        if excess := _excess(judge.budget, count, length):
            yield f"That is {excess}."


def _prepare(
    judge: Judge | None, dictionary: Dictionary, settings: FeatureSettings, length: SpanSettings
) -> None:
    if not judge:
        return
    excess = _excess(judge.budget, settings.explained(dictionary.features), length)
    if excess and not judge.has_explained():  # Stored answers may make up the difference.
        raise InputError(f"explanations may take {excess}")
    judge.connect()


def _excess(budget: oracle.Budget, features: int, length: SpanSettings) -> str | None:
    """Words for a forecast that passes the budget."""
    requests, tokens = oracle.forecast(features, length.span_tokens, 0)
    costs = {"requests": (requests, budget.requests), "tokens": (tokens, budget.tokens)}
    for unit, (cost, limit) in costs.items():
        if limit is not None and cost > limit:
            return (
                f"{cost - limit:,} {unit} more than the budget of {limit:,}: raise "
                f"{budget.set_by}, or lower features.max_explained"
            )
    return None


@stage(
    "features",
    version=2,
    inputs={
        "spans": spans,
        "length": SpanSettings,
        "dictionary": DICTIONARY,
        "judge": explainer,
        "settings": FeatureSettings,
        "given": GIVEN,
        "own": OWN,
        "presence": PresenceSettings,
        "seed": Seed,
    },
    publishes=(".json", ".parquet"),
    part=Part.SOUNDNESS,
    findings=soundness_findings.features,
    on_every_host=True,
    needs=_needs,
    prepare=_prepare,
)
def features(
    output: Result,
    spans: Result,
    dictionary: Dictionary,
    judge: Judge | None,
    settings: FeatureSettings,
    given: StoredText,
    own: StoredText,
    length: SpanSettings,
    presence: PresenceSettings,
    seed: Seed,
) -> Summary:
    """Explain each feature, and find the strength above which its description holds.

    The model's own text counts too. In correct text alone, a feature that stands for "the place of
    this conclusion" could pass for one that stands for the right conclusion.
    """
    readings = [given.open(), own.open()]
    if not lj.hosts.leads():  # Host 0 alone asks the judge. The others lend their devices.
        if numbers := multihost.hear():
            lj.presence.help_to_sample(dictionary.load().select(np.array(numbers)), readings)
        return {}
    asker = judge.asker if judge else None
    explained, counts = oracle.describe_features(
        spans.table(), asker, settings.max_explained, seed.seed
    )
    described = [row for row in explained if row["passed"]]
    numbers = [row["feature"] for row in described]
    multihost.tell(numbers)
    calibrated = lj.presence.calibrate(
        dictionary.load().select(np.array(numbers)),
        described,
        readings,
        asker,
        span_tokens=length.span_tokens,
        precision=presence.precision,
        seed=seed.seed,
    )
    table = lj.presence.verified(explained, calibrated, presence.precision)
    files.write_table(output.file(".parquet"), table)
    name = without_folders(asker.name) if asker else None
    return {
        "explainer": name,
        "layers": dictionary.layers,
        **counts,
        **lj.presence.summarise(table),
    }


def concepts_of(explained: Result) -> lj.presence.Concepts:
    columns = "feature", "description", "passed", "threshold", "counted_as"
    return lj.presence.Concepts(explained.table(*columns))
