"""The continuations stage: the model's own text, on which the score is counted."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

import latent_jax as lj
from latent_jax import files, models
from latent_jax.models.settings import OwnTextSettings
from latent_jax.pipeline.inputs.corpora import TEXT, Text, Tokenized
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.parts import in_parts
from latent_jax.pipeline.stage import Need, Place, Source, stage
from latent_jax.pipeline.stages.activations import activations
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.settings import Seed

if TYPE_CHECKING:
    from latent_jax.text.packing import Tokens

_USUAL_NEW_TOKENS = 48


def _needs(model: Model, text: Text, settings: OwnTextSettings) -> Iterator[Need]:
    rows = min(settings.batch_size, text.about["documents"])
    cache = models.cache_bytes(
        model.preview.architecture, rows, text.about["max_length"], model.dtype
    )
    yield model.weights_need()
    yield Need(Place.DEVICE, "keys and values of the model's own text, at most", cache)


@stage(
    "continuations",
    version=1,
    inputs={"model": MODEL, "text": TEXT, "settings": OwnTextSettings, "seed": Seed},
    publishes=(),
    command=False,
    on_every_host=True,
    needs=_needs,
)
def continuations(
    output: Result, model: Model, text: Tokenized, settings: OwnTextSettings, seed: Seed
) -> Summary:
    """Have the model continue each problem."""
    prompts = [split.prompt for split in text.splits]
    starts = np.array(list(map(len, prompts)))
    solutions = np.array([len(split.continuation) for split in text.splits])
    allowed = np.ceil(settings.length_factor * solutions).astype(int)
    window = settings.max_new_tokens or min(int(allowed.max()), _USUAL_NEW_TOKENS)
    # One more token shows whether a text that fills the window ends there.
    written = _write(output, model, prompts, window + 1, settings, seed.seed)
    if not lj.hosts.leads():
        return {}
    lengths = np.array(list(map(len, written)))
    room = np.minimum(window, text.about["max_length"] - starts)
    ended = (lengths <= room) & (starts + lengths < model.loaded.architecture.context)
    lengths = np.where(ended, lengths, np.minimum(lengths, np.minimum(allowed, room)))
    parts = zip(prompts, written, lengths, strict=True)
    tokens = np.concatenate([[*prompt, *own[:kept]] for prompt, own, kept in parts], dtype=np.int32)
    files.write_arrays(output.file(".npz"), tokens=tokens, lengths=starts + lengths, prompts=starts)
    return {
        "window": window,
        "cut_off": np.mean(~ended),
        "relative_length": lengths.sum() / np.minimum(solutions, window).sum(),
        "without_solution": np.mean([split.solution is None for split in text.splits]),
    }


def _write(
    output: Result,
    model: Model,
    prompts: list[Tokens],
    most: int,
    settings: OwnTextSettings,
    seed: int,
) -> list[list[int]]:
    """Each finished part is kept."""
    seeds = np.random.SeedSequence(seed).generate_state(len(prompts)).tolist()

    def write(part: slice) -> list[list[int]]:
        return model.loaded.generate(
            prompts[part],
            most,
            temperature=settings.temperature,
            seed=seeds[part],
            batch_size=settings.batch_size,
        )

    return in_parts(output.scratch, "tokens", len(prompts), settings.batch_size, write, "Own text")


class OwnText(Text):
    """Each problem with the model's continuation. Keys know it by how it is written."""

    def __init__(
        self, written: Result, given: Text, stored: Result, settings: OwnTextSettings
    ) -> None:
        about = given.about
        tokens = about["tokens"]
        if settings.max_new_tokens:  # An estimate, in which problems are half of the corpus
            tokens = tokens // 2 + about["documents"] * settings.max_new_tokens
        super().__init__(about | {"tokens": min(tokens, about["documents"] * about["max_length"])})
        self._written = written
        self._stored = stored

    def median_norms(self) -> list[float]:
        """The corpus's, so that a token of a prompt is a sink in both texts or in neither."""
        return self._stored.summary()["median_norm"]

    @functools.cached_property
    def documents(self) -> list[Tokens]:
        arrays = self._written.arrays()
        return np.split(arrays["tokens"], np.cumsum(arrays["lengths"][:-1]))


OWN_TEXT = Source(
    OwnText,
    {"written": continuations, "given": TEXT, "stored": activations, "settings": OwnTextSettings},
)
