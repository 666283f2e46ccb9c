"""The continuations stage: the model's own text, on which the score is counted."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from latent_jax import files, models
from latent_jax.models.settings import OwnTextSettings
from latent_jax.pipeline.inputs.corpora import TEXT, Text, Tokenized
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.stage import Need, Place, Source, stage
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.settings import Seed

if TYPE_CHECKING:
    from latent_jax.text.packing import Tokens

_BATCHES_IN_A_PART = 4
_USUAL_NEW_TOKENS = 48


def _needs(model: Model, text: Text, settings: OwnTextSettings) -> Iterator[Need]:
    rows = min(settings.batch_size, text.about["documents"])
    cache = models.cache_bytes(model.preview.architecture, rows, text.about["max_length"])
    yield model.weights_need()
    yield Need(Place.DEVICE, "keys and values of the model's own text, at most", cache)


@stage(
    "continuations",
    version=1,
    inputs={"model": MODEL, "text": TEXT, "settings": OwnTextSettings, "seed": Seed},
    publishes=(),
    command=False,
    needs=_needs,
)
def continuations(
    output: Result, model: Model, text: Tokenized, settings: OwnTextSettings, seed: Seed
) -> Summary:
    """Have the model continue each problem. Each finished part is kept."""
    prompts = [split.prompt for split in text.splits]
    longest_solution = max(len(split.continuation) for split in text.splits)
    window = settings.max_new_tokens or min(longest_solution, _USUAL_NEW_TOKENS)
    seeds = np.random.SeedSequence(seed.seed).generate_state(len(prompts)).tolist()
    written: list[list[int]] = []
    while len(written) < len(prompts):
        file = output.scratch / f"{len(written)}.json"
        if not file.exists():
            part = slice(len(written), len(written) + _BATCHES_IN_A_PART * settings.batch_size)
            found = model.loaded.generate(
                prompts[part],
                window,
                temperature=settings.temperature,
                seed=seeds[part],
                batch_size=settings.batch_size,
            )
            files.write_json(file, {"tokens": found})
        written += files.read_json(file)["tokens"]
    longest = text.about["max_length"]
    documents = [[*prompt, *own][:longest] for prompt, own in zip(prompts, written, strict=True)]
    lengths = np.array(list(map(len, documents)))
    starts = np.array(list(map(len, prompts)))
    tokens = np.concatenate(documents, dtype=np.int32)
    files.write_arrays(output.file(".npz"), tokens=tokens, lengths=lengths, prompts=starts)
    return {"window": window, "cut_off": np.mean(lengths >= np.minimum(starts + window, longest))}


class OwnText(Text):
    """Each problem with the model's continuation. Keys know it by how it is written."""

    def __init__(self, written: Result, given: Text, settings: OwnTextSettings) -> None:
        about = given.about
        tokens = about["tokens"]
        if settings.max_new_tokens:  # An estimate, in which problems are half of the corpus
            tokens = tokens // 2 + about["documents"] * settings.max_new_tokens
        super().__init__(about | {"tokens": min(tokens, about["documents"] * about["max_length"])})
        self._written = written

    @functools.cached_property
    def documents(self) -> list[Tokens]:
        arrays = self._written.arrays()
        return np.split(arrays["tokens"], np.cumsum(arrays["lengths"][:-1]))


OWN_TEXT = Source(OwnText, {"written": continuations, "given": TEXT, "settings": OwnTextSettings})
