"""The spans stage: the text on which each feature fires most strongly."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from pydantic import Field

from latent_jax import crosscoder, files
from latent_jax.pipeline import residuals
from latent_jax.pipeline.inputs.corpora import SPAN_TEXT, Text
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.stage import Need, Place, Source, stage
from latent_jax.pipeline.stages.activations import LAYERS, Layers, activations
from latent_jax.pipeline.stages.training import RECIPE, Recipe, training
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.settings import Settings

TOP_SPANS = 30


class SpanSettings(Settings):
    section = "features"

    span_tokens: int = Field(16, ge=1, le=1024)
    """How many tokens of context are shown with each of a feature's strongest tokens."""


class Dictionary:
    """The trained crosscoder, which the stages after training hold whole on one device."""

    def __init__(self, trained: Result, recipe: Recipe, layers: Layers) -> None:
        self._trained = trained
        self._bytes = recipe.weight_bytes(layers)
        self.features = recipe.settings.features
        self.layers = layers.numbers

    def load(self) -> crosscoder.Crosscoder:
        return crosscoder.load_crosscoder(self._trained.file(".safetensors"))

    def need(self, copies: float = 1) -> Need:
        return Need(Place.DEVICE, "crosscoder", int(copies * self._bytes), "use fewer features")


DICTIONARY = Source(Dictionary, {"trained": training, "recipe": RECIPE, "layers": LAYERS})


def _needs(dictionary: Dictionary) -> Iterator[Need]:
    yield dictionary.need()


@stage(
    "spans",
    version=1,
    inputs={
        "dictionary": DICTIONARY,
        "stored": activations.reading(text=SPAN_TEXT),
        "text": SPAN_TEXT,
        "model": MODEL,
        "settings": SpanSettings,
    },
    publishes=(),
    needs=_needs,
)
def spans(
    output: Result,
    dictionary: Dictionary,
    stored: Result,
    text: Text,
    model: Model,
    settings: SpanSettings,
) -> Summary:
    """Find each feature's top spans, and the layers at which it fires there."""
    tokens = residuals.Activations(stored)
    trained = dictionary.load()
    strengths, rows = crosscoder.top_activations(trained, tokens, tokens.documents, TOP_SPANS)
    shares = crosscoder.layer_shares(trained, tokens, rows)
    pieces = functools.cache(lambda document: model.tokenizer.pieces(text.documents[document]))

    def span(row: int) -> list[str]:
        end = tokens.positions[row] + 1
        return pieces(tokens.documents[row])[max(0, end - settings.span_tokens) : end]

    table = [
        {
            "feature": feature,
            "spans": [span(row) for row in own[own >= 0]],
            "strengths": strengths[feature][own >= 0].tolist(),
            "layers": shares[feature].tolist(),
        }
        for feature, own in enumerate(rows)
    ]
    files.write_table(output.file(".parquet"), table)
    return {}
