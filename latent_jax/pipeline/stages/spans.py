"""The spans stage: the text on which each feature fires most strongly."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from latent_jax import crosscoder, files
from latent_jax.crosscoder.settings import SpanSettings
from latent_jax.pipeline import residuals
from latent_jax.pipeline.inputs.corpora import SPAN_TEXT, Text
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.stage import Need, Place, Source, stage
from latent_jax.pipeline.stages.activations import LAYERS, Layers, activations
from latent_jax.pipeline.stages.training import RECIPE, Recipe, training
from latent_jax.pipeline.store.result import Result, Summary


class Dictionary:
    """The trained crosscoder, which the stages after training hold whole on one device."""

    def __init__(self, trained: Result, recipe: Recipe, layers: Layers) -> None:
        self._trained = trained
        self._bytes = recipe.weight_bytes(layers)
        self.features = recipe.settings.features
        self.layers = layers.numbers

    def load(self) -> crosscoder.Crosscoder:
        return crosscoder.load_crosscoder(self._trained.file(".safetensors"))

    def need_with(self, selected: int = 0) -> Need:
        """The crosscoder, and a copy of some of its features."""
        size = self._bytes * (self.features + selected) // self.features
        return Need(Place.DEVICE, "crosscoder", size, "use fewer features")


DICTIONARY = Source(Dictionary, {"trained": training, "recipe": RECIPE, "layers": LAYERS})


def _needs(dictionary: Dictionary) -> Iterator[Need]:
    yield dictionary.need_with()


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
    pieces = functools.cache(lambda document: model.tokenizer.pieces(text.documents[document]))
    table = crosscoder.top_spans(
        dictionary.load(), tokens, tokens.documents, tokens.positions, pieces, settings.span_tokens
    )
    files.write_table(output.file(".parquet"), table)
    return {}
