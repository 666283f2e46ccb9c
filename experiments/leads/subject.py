"""One model of a folder that `latent-jax validate` filled. Nothing there is changed."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int, UInt

from latent_jax import crosscoder, files, load_run, models, presence, proving, rules
from latent_jax.pipeline.stages.features import concepts_of
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.pipeline.store.result import Result
from latent_jax.text.corpus import read_corpus
from latent_jax.text.packing import Tokens


class Subject:
    """A model, the truth about it, and what its audit stored.

    Attributes:
        levels: The tables of the levels stage, by name.
        prompts: The length of each document's prompt.
        window: How many tokens after a prompt count.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.truth = files.read_json(folder / "truth.json")["truth"]
        about = self.truth["world"]
        names = [field.name for field in dataclasses.fields(proving.World)]
        self.world = proving.World(**{name: about[name] for name in names})
        self.run = load_run(folder / "run")
        self.config = self.run.config
        self.model = models.load_model(folder / "model", "float32")
        self.crosscoder = crosscoder.load_crosscoder(self.stage("crosscoder").file(".safetensors"))
        self.concepts = concepts_of(self.stage("features"))
        self.levels = self.stage("levels").arrays()
        self.prompts = self.stage("continuations").arrays()["prompts"]
        self.window = self.stage("continuations").summary()["window"]

    def stage(self, name: str) -> Result:
        folder = RunFolder(self.run.path)
        return folder.result(folder.read_config()["stages"][name])

    @functools.cached_property
    def given_documents(self) -> list[Tokens]:
        corpus = read_corpus(str(self._folder.parent / "problems.jsonl"), seed=self.config.seed)
        longest = self.model.architecture.context
        return self.model.tokenizer.encode_corpus(corpus.documents, longest).documents

    @functools.cached_property
    def own_documents(self) -> list[Tokens]:
        written = self.stage("continuations").arrays()
        return np.split(written["tokens"], np.cumsum(written["lengths"][:-1]))

    @functools.cached_property
    def given(self) -> presence.Reading:
        return self.read(self.given_documents)

    @functools.cached_property
    def own(self) -> presence.Reading:
        return self.read(self.own_documents)

    def read(self, documents: Sequence[Tokens]) -> presence.Reading:
        """The activations again, as `validate` cleans them away."""
        parts = []
        for chunk in self.model.pack(documents):
            residuals, ordinary = self.crosscoder.tap.read(self.model, chunk)
            parts.append([a[ordinary] for a in (residuals, chunk.documents, chunk.positions)])
        return presence.Reading(
            *map(np.concatenate, zip(*parts, strict=True)),
            len(documents),
            lambda document: self.model.tokenizer.pieces(documents[document]),
        )

    def first_positions(
        self,
        reading: presence.Reading,
        features: Int[np.ndarray, " K"],
        floors: Float[np.ndarray, " K"],
    ) -> Int[np.ndarray, "documents K"]:
        """The whole crosscoder is applied, so that one compilation serves every model."""
        thresholds = np.full(self.crosscoder.num_features, np.inf, np.float32)
        thresholds[features] = floors
        return presence.first_positions(self.crosscoder, reading, thresholds)[:, features]

    def by_position(
        self, reading: presence.Reading, concepts: presence.Concepts
    ) -> UInt[np.ndarray, "documents concepts"]:
        first = self.first_positions(reading, concepts.features, concepts.thresholds)
        return concepts.merge(rules.position_levels(first, self.prompts, self.window))

    def by_layer(self, reading: presence.Reading) -> UInt[np.ndarray, "documents concepts"]:
        """The paper's levels, where a feature passes its own threshold."""
        concepts = self.concepts
        first = self.first_positions(reading, concepts.features, concepts.thresholds)
        levels = rules.document_levels(
            self.crosscoder,
            reading.activations,
            reading.documents,
            reading.num_documents,
            self.config.rules.threshold,
        )
        return concepts.merge(levels[:, concepts.features] * (first != presence.ABSENT))
