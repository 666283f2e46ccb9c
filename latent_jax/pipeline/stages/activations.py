"""The activations stage: the layers that the crosscoder reads, for every token of a corpus."""

from __future__ import annotations

from collections.abc import Iterator

from latent_jax import crosscoder
from latent_jax.crosscoder.settings import LayerSettings, sampled_layers
from latent_jax.pipeline import residuals
from latent_jax.pipeline.inputs.corpora import TEXT, Text
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.stage import Identified, Need, Place, Source, stage
from latent_jax.pipeline.store.result import Result


class Layers(Identified):
    """The part of the residual stream that the crosscoder reads."""

    def __init__(self, settings: LayerSettings, model: Model) -> None:
        self.numbers = sampled_layers(model.blocks, settings.layers)
        self.width = model.width
        self.dtype = crosscoder.storage_dtype(model.dtype)
        self.token_bytes = len(self.numbers) * self.width * self.dtype.itemsize
        self.identity = {"layers": self.numbers}


LAYERS = Source(Layers, {"settings": LayerSettings, "model": MODEL})


def _needs(model: Model, text: Text, layers: Layers) -> Iterator[Need]:
    yield model.weights_need()
    yield Need(Place.DISK, "activations", text.about["tokens"] * layers.token_bytes)


@stage(
    "activations",
    version=1,
    inputs={"model": MODEL, "text": TEXT, "layers": LAYERS},
    publishes=(),
    reads_pass=True,
    cache=True,
    needs=_needs,
)
def activations(output: Result, model: Model, text: Text, layers: Layers) -> residuals.Consumer:
    """Store the sampled layers of the residual stream."""
    return residuals.ActivationWriter(
        output, text.documents, layers.numbers, model.width, layers.dtype
    )
