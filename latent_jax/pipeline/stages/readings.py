"""The two texts in which features are sought: the corpus, and the model's own."""

from __future__ import annotations

import latent_jax as lj
from latent_jax.pipeline import residuals
from latent_jax.pipeline.inputs.corpora import TEXT, Text
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.stage import Source
from latent_jax.pipeline.stages.activations import activations
from latent_jax.pipeline.stages.continuations import OWN_TEXT
from latent_jax.pipeline.store.result import Result


class StoredText:
    """A text and its stored activations."""

    def __init__(self, stored: Result, text: Text, model: Model) -> None:
        self._stored = stored
        self._text = text
        self._model = model

    def open(self) -> lj.presence.Reading:
        tokens = residuals.Activations(self._stored)
        return lj.presence.Reading(
            tokens,
            tokens.documents,
            tokens.positions,
            self._text.about["documents"],
            lambda document: self._model.tokenizer.pieces(self._text.documents[document]),
        )


GIVEN = Source(StoredText, {"stored": activations, "text": TEXT, "model": MODEL})
OWN_ACTIVATIONS = activations.reading(text=OWN_TEXT)
OWN = Source(StoredText, {"stored": OWN_ACTIVATIONS, "text": OWN_TEXT, "model": MODEL})
