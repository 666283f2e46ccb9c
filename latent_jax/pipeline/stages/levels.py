"""The levels stage: how early each verified feature appears in each document."""

from collections.abc import Iterator

import numpy as np

from latent_jax import files, rules
from latent_jax.oracle.settings import FeatureSettings
from latent_jax.pipeline import residuals
from latent_jax.pipeline.inputs.corpora import TEXT, Text
from latent_jax.pipeline.stage import Need, stage
from latent_jax.pipeline.stages.activations import activations
from latent_jax.pipeline.stages.features import features, verified
from latent_jax.pipeline.stages.spans import DICTIONARY, Dictionary
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.rules.settings import LevelSettings

THRESHOLD_FACTORS = (0.5, 2.0)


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
    chosen = dictionary.load().select(np.array(verified(explained).numbers))
    thresholds = tuple(factor * settings.threshold for factor in (1, *THRESHOLD_FACTORS))
    found, *others = rules.document_levels(
        chosen, tokens, tokens.documents, text.about["documents"], thresholds, settings.level
    )
    files.write_arrays(output.file(".npz"), levels=found, others=others)
    return {}
