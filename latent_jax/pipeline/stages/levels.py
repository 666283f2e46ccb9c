"""The levels stage: how early each verified feature appears in each document."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from latent_jax import files, rules
from latent_jax.pipeline import residuals
from latent_jax.pipeline.inputs.corpora import TEXT, Text
from latent_jax.pipeline.stage import Need, stage
from latent_jax.pipeline.stages.activations import activations
from latent_jax.pipeline.stages.features import FeatureSettings, Verified, features
from latent_jax.pipeline.stages.spans import DICTIONARY, Dictionary
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.settings import Settings

THRESHOLD_FACTORS = (0.5, 2.0)


class LevelSettings(Settings):
    section = "rules"

    level: Literal["layers", "tokens"] = "layers"
    """What a feature's level in a document counts: the layers, or the tokens, at which it passes
    the threshold."""
    threshold: float = Field(0.3, ge=0, le=1e9)
    """How strongly a feature must fire in a document to count as present: the paper's T."""


def _needs(dictionary: Dictionary, subset: FeatureSettings) -> Iterator[Need]:
    yield dictionary.need(1 + subset.explained(dictionary.features) / dictionary.features)


@stage(
    "levels",
    version=1,
    inputs={
        "explained": features,
        "subset": FeatureSettings,
        "dictionary": DICTIONARY,
        "stored": activations,
        "text": TEXT,
        "settings": LevelSettings,
    },
    publishes=(),
    command=False,
    needs=_needs,
)
def levels(
    output: Result,
    explained: Result,
    dictionary: Dictionary,
    stored: Result,
    text: Text,
    settings: LevelSettings,
) -> Summary:
    """Also at other thresholds, so that SAL's sensitivity needs no activations later."""
    tokens = residuals.Activations(stored)
    chosen = dictionary.load().select(np.array(Verified(explained).numbers))
    thresholds = tuple(factor * settings.threshold for factor in (1, *THRESHOLD_FACTORS))
    found, *others = rules.document_levels(
        chosen, tokens, tokens.documents, text.about["documents"], thresholds, settings.level
    )
    files.write_arrays(output.file(".npz"), levels=found, others=others)
    return {}
