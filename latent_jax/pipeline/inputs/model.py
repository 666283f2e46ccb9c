"""The audited model. Stages that are finished, or that do not run it, never touch its weights."""

from __future__ import annotations

import functools
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from latent_jax import models
from latent_jax.errors import InputError
from latent_jax.models.settings import ModelSettings
from latent_jax.pipeline.inputs.context import CONTEXT, Context, exist
from latent_jax.pipeline.stage import Identified, Need, Place, Source
from latent_jax.settings import Seed

if TYPE_CHECKING:
    from latent_jax.text.tokenizer import Tokenizer

_log = logging.getLogger(__name__)


class Model(Identified):
    """The model as a run knows it.

    Attributes:
        revision: The Hub commit, which the folder then keeps to, or a name for the files' content.
        about: The model, as results describe it.
    """

    def __init__(self, settings: ModelSettings, seed: Seed, context: Context) -> None:
        self._settings = settings
        self._seed = seed.seed
        self._context = context
        self._commit = settings.revision
        self._on_disk = exist([settings.name])
        named = [settings.name, settings.revision]
        try:
            found = context.recall("model", named, self._look, self._on_disk)
        except InputError as error:  # Its weights may have been deleted to free the disk.
            if not context.knows("model", named):
                raise
            _log.warning(f"Only what needs no model can be done, because {error}.")
            found = context.recall("model", named, self._look)
        self.revision: str = found["revision"]
        self._commit = None if self._on_disk else self.revision
        self._kept_tokenizer = context.folder.stages / "tokenizers" / Path(self.revision).name
        self.blocks: int = found["blocks"]
        self.width: int = found["width"]
        self.dtype = context.resolve_dtype(settings.dtype)
        self.about = {
            "name": settings.name,
            **found,
            "random_weights": settings.random_weights,
            "dtype": self.dtype,
        }
        if settings.random_weights:
            self.about["revision"] += f"+random-{seed.seed}"
        self.identity = {"model": f"{self.about['revision']}:{self.dtype}"}

    @functools.cached_property
    def loaded(self) -> models.LanguageModel:
        settings = self._settings
        model = models.load_model(
            settings.name,
            self.dtype,
            revision=self._commit,
            stream_layers=settings.stream_layers,
            model_shards=settings.shards,
        )
        if settings.random_weights:
            return models.variants.with_random_weights(model, self._seed)
        return model

    @functools.cached_property
    def preview(self) -> models.Preview:
        return models.preview_checkpoint(self._settings.name, self._commit)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        """The folder's copy stands in for a model that has gone."""
        try:
            return self.preview.load_tokenizer()
        except InputError:
            if not self._kept_tokenizer.exists():
                raise
            return models.load_tokenizer(self._settings.name, self._kept_tokenizer)

    def keep_tokenizer(self) -> None:
        """Spans need it after the model's last use. The Hub keeps those of its own models."""
        if self._on_disk and "preview" in vars(self) and not self._kept_tokenizer.exists():
            partial = self._kept_tokenizer.with_suffix(".partial")
            self.tokenizer.save(partial)
            partial.rename(self._kept_tokenizer)

    def release(self) -> None:
        """Frees the devices' memory. Weights that are needed again are read again."""
        if "loaded" in vars(self):
            self.loaded.weights.release()

    def placement(self) -> models.Placement:
        architecture = self.preview.architecture
        settings = self._settings
        return models.place(
            architecture, np.dtype(self.dtype), settings.stream_layers, settings.shards
        )

    def weights_need(self) -> Need:
        placement = self.placement()
        what = "model, a block at a time" if placement.streamed else "model"
        return Need(Place.DEVICE, what, placement.device_bytes)

    def _look(self) -> dict[str, Any]:
        preview = self.preview
        revision = preview.revision
        if preview.local_files:
            revision = self._context.identify(revision, preview.local_files)
        return {
            "revision": revision,
            "family": preview.architecture.family,
            "parameters": models.count_parameters(preview.architecture),
            "blocks": preview.architecture.blocks,
            "width": preview.architecture.width,
        }


MODEL = Source(Model, {"settings": ModelSettings, "seed": Seed, "context": CONTEXT})
