"""What the controls share: the same few documents, run as they are and with one thing changed."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from latent_jax import models
from latent_jax.analyses.study import Study
from latent_jax.pipeline import residuals
from latent_jax.pipeline.inputs.corpora import TEXT, Text
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.stage import Need, Place, Source
from latent_jax.pipeline.stages.geometry import (
    SampleSettings,
    sample,
    sample_need,
    sample_writer,
    statistics,
    statistics_needs,
)
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.report.panels import ORANGE, Axes, profile
from latent_jax.settings import Saving, Seed, Settings

if TYPE_CHECKING:
    from jaxtyping import Float, Int

    from latent_jax.text.packing import Tokens


class ControlSettings(Settings):
    section = "geometry"

    control_documents: int = Field(64, ge=1)
    """How many of the corpus's first documents each control runs through the model again."""


class _FirstDocuments(Text):
    def __init__(self, text: Text, settings: ControlSettings) -> None:
        self._text = text
        count = min(settings.control_documents, text.about["documents"])
        tokens = text.about["tokens"] * count // text.about["documents"]  # An estimate
        super().__init__(text.about | {"documents": count, "tokens": tokens})
        self.identity = dict(text.identity or {})
        if count < text.about["documents"]:
            self.identity[settings.key("control_documents")] = count

    @functools.cached_property
    def documents(self) -> list[Tokens]:
        return self._text.documents[: self.about["documents"]]


class Control:
    """The first documents, and a way to measure them again.

    Attributes:
        plain: Their study with nothing changed, which all controls share.
    """

    def __init__(
        self,
        plain: Study,
        model: Model,
        text: Text,
        size: SampleSettings,
        seed: Seed,
        saving: Saving,
    ) -> None:
        self.plain = plain
        self.model = model
        self.text = text
        self.size = size
        self._seed = seed
        self._saving = saving

    def again(
        self,
        output: Result,
        model: models.LanguageModel,
        documents: list[Tokens] | None = None,
        prompt_tokens: int = 0,
    ) -> Study:
        """A study of another model or other tokens. It lasts as long as the analysis runs."""
        documents = documents or self.text.documents
        folder = output.folder / f"unfinished-{prompt_tokens}"
        profiles = Result("geometry", folder / "geometry")
        sampled = Result("sample", folder / "sample")
        if not (profiles.is_whole() and sampled.is_whole()):
            consumers = [
                residuals.StatisticsWriter(profiles, model, len(documents)),
                sample_writer(sampled, self.model, documents, self.size, self._seed),
            ]
            every = self._saving.save_every_seconds
            medians = residuals.run_model(model, documents, consumers, every, prompt_tokens)
            for consumer in consumers:
                consumer.output.finish(consumer.finish() | {"median_norm": medians})
            model.weights.release()  # The devices hold one model at a time.
        return Study(profiles, sampled, self._seed)


_TEXT = Source(_FirstDocuments, {"text": TEXT, "settings": ControlSettings})
_PASS = {"profiles": statistics.reading(text=_TEXT), "sampled": sample.reading(text=_TEXT)}
CONTROL = Source(
    Control,
    {
        "plain": Source(Study, {**_PASS, "seed": Seed}),
        "model": MODEL,
        "text": _TEXT,
        "size": SampleSettings,
        "seed": Seed,
        "saving": Saving,
    },
)


def needs(control: Control) -> Iterator[Need]:
    yield from statistics_needs(control.model)
    yield sample_need(control.model, control.text, control.size, Place.DISK)


def common_tokens(
    plain: Study, changed: Study
) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, "layers n d"], Float[np.ndarray, "layers n d"]]:
    """The rows of the plain sample that are ordinary on both sides, and their residuals on each."""
    _, ours, theirs = np.intersect1d(plain.sample.rows, changed.sample.rows, return_indices=True)
    return ours, plain.sample[ours].swapaxes(0, 1), changed.sample[theirs].swapaxes(0, 1)


def both_profiles(plain: Study, changed: Study) -> Summary:
    keys = "omega_mean", "effective_rank", "critical_depth"
    return {
        side: {key: study.summary["ordinary"][key] for key in keys}
        for side, study in {"plain": plain, "changed": changed}.items()
    }


def draw_profiles(axes: list[Axes], result: Summary, label: str) -> None:
    for ax, key in zip(axes, ("omega_mean", "effective_rank"), strict=True):
        profile(ax, result["plain"][key], "As it is")
        profile(ax, result["changed"][key], label, ORANGE)
