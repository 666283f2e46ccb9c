"""The spans stage: the text on which each feature fires most strongly."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import latent_jax as lj
from latent_jax import crosscoder, files
from latent_jax.crosscoder.settings import SpanSettings
from latent_jax.pipeline import residuals
from latent_jax.pipeline.inputs.corpora import SPAN_TEXT, Text
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.stage import Need, Place, Source, stage
from latent_jax.pipeline.stages.activations import LAYERS, Layers, activations
from latent_jax.pipeline.stages.training import FEWER_FEATURES, RECIPE, Recipe, training
from latent_jax.pipeline.store.result import Result, Summary


class Dictionary:
    """The trained crosscoder, of which the stages after training give each device a share."""

    def __init__(self, trained: Result, recipe: Recipe, layers: Layers) -> None:
        self._trained = trained
        self._bytes = recipe.weight_bytes(layers)
        self._width = layers.width
        self.features = recipe.settings.features
        self.layers = layers.numbers

    def load(self) -> crosscoder.Crosscoder:
        """On the host."""
        return crosscoder.read_crosscoder(self._trained.file(".safetensors"))

    def needs(self, selected: int | None = None) -> Iterator[Need]:
        """To apply all of its features, or a copy of some."""
        applied = self.features if selected is None else selected
        on_device = crosscoder.encoder_bytes(applied, len(self.layers), self._width)
        on_host = self._bytes * (self.features + (selected or 0)) // self.features
        yield Need(Place.DEVICE, "crosscoder's encoder", on_device, FEWER_FEATURES)
        yield Need(Place.HOST, "crosscoder", on_host, "use fewer features")


DICTIONARY = Source(Dictionary, {"trained": training, "recipe": RECIPE, "layers": LAYERS})


def _needs(dictionary: Dictionary) -> Iterator[Need]:
    yield from dictionary.needs()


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
    on_every_host=True,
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
    if lj.hosts.leads():
        files.write_table(output.file(".parquet"), table)
    return {}
