"""The geometry stage, and the sample of tokens that analyses read."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from latent_jax import geometry
from latent_jax.pipeline import residuals
from latent_jax.pipeline.inputs.corpora import TEXT, Text
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.stage import Need, Place, stage
from latent_jax.pipeline.store.result import Result
from latent_jax.report import geometry_figures, geometry_findings
from latent_jax.report.results import Part
from latent_jax.settings import Seed, Settings


class SampleSettings(Settings):
    section = "geometry"

    sample_tokens: int = Field(2048, ge=1, le=2**16)
    """How many tokens are kept at every layer, for the analyses."""


def statistics_needs(model: Model) -> Iterator[Need]:
    yield model.weights_need()
    layer_bytes = geometry.statistics_bytes(model.width, documents=0)
    yield Need(Place.DISK, "covariances", (model.blocks + 1) * layer_bytes)


@stage(
    "geometry",
    version=1,
    inputs={"model": MODEL, "text": TEXT},
    publishes=(".json", ".npz"),
    part=Part.GEOMETRY,
    findings=geometry_findings.profiles,
    figures=lambda: geometry_figures.PANELS,
    reads_pass=True,
    needs=statistics_needs,
)
def statistics(output: Result, model: Model, text: Text) -> residuals.Consumer:
    """Measure Omega and spectra at every depth, and test each claim of the geometry paper."""
    return residuals.StatisticsWriter(output, model.loaded, len(text.documents))


def sample_need(model: Model, text: Text, settings: SampleSettings, place: Place) -> Need:
    tokens = min(settings.sample_tokens, text.about["tokens"])
    return Need(place, "token sample", 4 * tokens * (model.blocks + 1) * model.width)


def _sample_needs(model: Model, text: Text, settings: SampleSettings) -> Iterator[Need]:
    yield model.weights_need()
    yield sample_need(model, text, settings, Place.DISK)
    yield sample_need(model, text, settings, Place.HOST)


@stage(
    "sample",
    version=1,
    inputs={"model": MODEL, "text": TEXT, "settings": SampleSettings, "seed": Seed},
    publishes=(),
    command=False,
    reads_pass=True,
    cache=True,
    needs=_sample_needs,
)
def sample(
    output: Result, model: Model, text: Text, settings: SampleSettings, seed: Seed
) -> residuals.Consumer:
    return sample_writer(output, model, text.documents, settings, seed)


def sample_writer(
    output: Result, model: Model, documents: list[np.ndarray], settings: SampleSettings, seed: Seed
) -> residuals.Consumer:
    layers = list(range(model.blocks + 1))
    drawn = settings.sample_tokens, seed.seed
    dtype = np.dtype(np.float32)
    return residuals.ActivationWriter(output, documents, layers, model.width, dtype, drawn)
