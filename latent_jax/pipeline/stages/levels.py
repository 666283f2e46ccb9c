"""The levels stage: how early each verified description appears in each document."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import latent_jax as lj
from latent_jax import files, rules
from latent_jax.oracle.settings import FeatureSettings
from latent_jax.pipeline.stage import Need, stage
from latent_jax.pipeline.stages.continuations import continuations
from latent_jax.pipeline.stages.features import concepts_of, features
from latent_jax.pipeline.stages.readings import GIVEN, OWN, StoredText
from latent_jax.pipeline.stages.spans import DICTIONARY, Dictionary
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.rules.settings import LevelSettings

THRESHOLD_FACTORS = (0.5, 2.0)


def _needs(dictionary: Dictionary, subset: FeatureSettings) -> Iterator[Need]:
    yield dictionary.need_with(subset.explained(dictionary.features))


@stage(
    "levels",
    version=2,
    inputs={
        "explained": features,
        "subset": FeatureSettings,
        "dictionary": DICTIONARY,
        "given": GIVEN,
        "own": OWN,
        "written": continuations,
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
    given: StoredText,
    own: StoredText,
    written: Result,
    settings: LevelSettings,
) -> Summary:
    """Every table that later stages count on, so that they need no activations.

    `levels` are the paper's, where a feature is `present`. `others` have other values of T, and
    `unverified` ignore presence. `corpus` and `own` are by position, in the two texts.
    """
    concepts = concepts_of(explained)
    chosen = dictionary.load().select(concepts.features)
    corpus = given.open()
    first = lj.presence.first_positions(chosen, corpus, concepts.thresholds)
    own_first = lj.presence.first_positions(chosen, own.open(), concepts.thresholds)
    present = first != lj.presence.ABSENT
    values = tuple(factor * settings.threshold for factor in (1, *THRESHOLD_FACTORS))
    by_paper = rules.document_levels(
        chosen, corpus.activations, corpus.documents, len(first), values, settings.level
    )
    found, *others = concepts.merge(by_paper * present)
    prompts = written.arrays()["prompts"]
    window = written.summary()["window"]
    files.write_arrays(
        output.file(".npz"),
        levels=found,
        others=others,
        unverified=concepts.merge(by_paper[0]),
        present=concepts.merge(present.astype(np.uint8)) > 0,
        corpus=concepts.merge(rules.position_levels(first, prompts, window)),
        own=concepts.merge(rules.position_levels(own_first, prompts, window)),
    )
    return {}
