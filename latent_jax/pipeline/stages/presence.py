"""The presence stage: each feature's threshold, and how well its description holds above it."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

import numpy as np

import latent_jax as lj
from latent_jax import files
from latent_jax.crosscoder.settings import SpanSettings
from latent_jax.oracle.settings import FeatureSettings
from latent_jax.pipeline import residuals
from latent_jax.pipeline.inputs.corpora import TEXT, Text
from latent_jax.pipeline.inputs.judge import Judge
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.stage import Need, Source, stage
from latent_jax.pipeline.stages.activations import activations
from latent_jax.pipeline.stages.continuations import OWN_TEXT
from latent_jax.pipeline.stages.features import explainer, features
from latent_jax.pipeline.stages.spans import DICTIONARY, Dictionary
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.presence.settings import PresenceSettings
from latent_jax.report import soundness_findings
from latent_jax.report.results import Part
from latent_jax.settings import Seed


class StoredText:
    """A text and its stored activations."""

    def __init__(self, stored: Result, text: Text, model: Model) -> None:
        self._stored = stored
        self._text = text
        self._model = model

    def open(self) -> lj.presence.Reading:
        tokens = residuals.Activations(self._stored)
        return lj.presence.Reading(
            tokens,
            tokens.documents,
            tokens.positions,
            self._text.about["documents"],
            lambda document: self._model.tokenizer.pieces(self._text.documents[document]),
        )


GIVEN = Source(StoredText, {"stored": activations, "text": TEXT, "model": MODEL})
OWN = Source(
    StoredText, {"stored": activations.reading(text=OWN_TEXT), "text": OWN_TEXT, "model": MODEL}
)


def needs_selection(dictionary: Dictionary, subset: FeatureSettings) -> Iterator[Need]:
    """The crosscoder, and a copy of the features that were explained."""
    yield dictionary.need(1 + subset.explained(dictionary.features) / dictionary.features)


@stage(
    "presence",
    version=1,
    inputs={
        "explained": features,
        "subset": FeatureSettings,
        "dictionary": DICTIONARY,
        "given": GIVEN,
        "own": OWN,
        "explainer": explainer,
        "length": SpanSettings,
        "settings": PresenceSettings,
        "seed": Seed,
    },
    publishes=(".json", ".parquet"),
    part=Part.SOUNDNESS,
    findings=soundness_findings.presence,
    needs=needs_selection,
)
def presence(
    output: Result,
    explained: Result,
    dictionary: Dictionary,
    given: StoredText,
    own: StoredText,
    explainer: Judge | None,
    length: SpanSettings,
    settings: PresenceSettings,
    seed: Seed,
) -> Summary:
    """Find the strength above which each feature's description holds.

    The model's own text counts too. In correct text alone, a feature that stands for "the place of
    a conclusion" looks just like one that stands for the right conclusion.
    """
    described = [row for row in explained.table() if row["passed"]]
    chosen = dictionary.load().select(np.array([row["feature"] for row in described]))
    table = lj.presence.calibrate(
        chosen,
        described,
        [given.open(), own.open()],
        explainer.asker if explainer else None,
        span_tokens=length.span_tokens,
        precision=settings.precision,
        seed=seed.seed,
    )
    names = lj.presence.name_concepts(table, settings.precision)
    table = [row | {"counted_as": name} for row, name in zip(table, names, strict=True)]
    files.write_table(output.file(".parquet"), table)
    taking_part = [row for row in table if row["counted_as"] is not None]
    return {
        "features": explained.summary()["features"],
        "described": len(table),
        "taking_part": len(taking_part),
        "concepts": len(set(names) - {None}),
        "median_precision": _median(row["precision"] for row in taking_part),
        "median_recall": _median(row["recall"] for row in taking_part),
        "median_precision_before_selection": _median(row["precision"] for row in table),
        "literal": explainer is None,
    }


def _median(values: Iterator[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def concepts_of(calibrated: Result) -> lj.presence.Concepts:
    return lj.presence.Concepts(calibrated.table())
