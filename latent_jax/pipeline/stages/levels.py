"""The levels stage: how early each verified description appears in each document."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import latent_jax as lj
from latent_jax import files, rules
from latent_jax.oracle.settings import FeatureSettings
from latent_jax.pipeline.inputs.corpora import TEXT, Text
from latent_jax.pipeline.stage import Need, Place, stage
from latent_jax.pipeline.stages.continuations import continuations
from latent_jax.pipeline.stages.features import concepts_of, features
from latent_jax.pipeline.stages.readings import GIVEN, OWN, StoredText
from latent_jax.pipeline.stages.spans import DICTIONARY, Dictionary
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.rules.settings import LevelSettings

THRESHOLD_FACTORS = (0.5, 2.0)
_HOST_BYTES = 16  # For each document and explained feature, if all pass and none are merged
_DISK_BYTES = 8


def _needs(dictionary: Dictionary, subset: FeatureSettings, text: Text) -> Iterator[Need]:
    explained = subset.explained(dictionary.features)
    cells = explained * text.about["documents"]
    advice = "lower data.max_documents or features.max_explained"
    yield from dictionary.needs(explained)
    yield Need(Place.HOST, "levels, at most", _HOST_BYTES * cells, advice)
    yield Need(Place.DISK, "levels, at most", _DISK_BYTES * cells)


@stage(
    "levels",
    version=2,
    inputs={
        "explained": features,
        "subset": FeatureSettings,
        "dictionary": DICTIONARY,
        "text": TEXT,
        "given": GIVEN,
        "own": OWN,
        "written": continuations,
        "settings": LevelSettings,
    },
    publishes=(),
    command=False,
    on_every_host=True,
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
    prompts = written.arrays()["prompts"].astype(np.int32)
    window = written.summary()["window"]

    def by_position(reading: lj.presence.Reading) -> tuple[np.ndarray, np.ndarray]:
        """The levels of the concepts, and whether each feature is present at all."""
        first = lj.presence.first_positions(chosen, reading, concepts.thresholds)
        merged = concepts.merge(rules.position_levels(first, prompts, window))
        return merged, first != lj.presence.ABSENT

    corpus = given.open()
    in_own_text, _ = by_position(own.open())
    in_corpus, present = by_position(corpus)
    values = tuple(factor * settings.threshold for factor in (1, *THRESHOLD_FACTORS))
    by_paper = rules.document_levels(
        chosen, corpus.activations, corpus.documents, len(prompts), values, settings.level
    )
    if not lj.hosts.leads():
        return {}
    unverified = concepts.merge(by_paper[0])
    by_paper *= present
    found, *others = concepts.merge(by_paper)
    files.write_arrays(
        output.file(".npz"),
        levels=found,
        others=others,
        unverified=unverified,
        present=concepts.merge(present.view(np.uint8)) > 0,
        corpus=in_corpus,
        own=in_own_text,
    )
    return {}
