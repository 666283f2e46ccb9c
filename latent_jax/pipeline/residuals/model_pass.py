"""The one pass through the model, shared by every stage that reads residuals, and resumable."""

import abc
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Array, Bool, Float

from latent_jax import files
from latent_jax.geometry import sinks
from latent_jax.models import LanguageModel
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.progress import progress_bar
from latent_jax.text.packing import Chunk, Tokens

Residuals = Float[Array, "slots d"]
Mask = Bool[np.ndarray, "slots"]


class Consumer(abc.ABC):
    """A stage that reads the stream. After a restart it may be shown a layer of a chunk again."""

    output: Result
    scratch: Path
    """Holds unfinished work. The pass sets it."""

    @abc.abstractmethod
    def add(self, chunk: Chunk, layer: int, h: Residuals, ordinary: Mask) -> None:
        """Takes in one layer of one chunk."""

    @abc.abstractmethod
    def save(self) -> None:
        """Puts everything that was added on disk."""

    @abc.abstractmethod
    def finish(self) -> Summary:
        """Writes the stage's files, and returns its summary."""


def run_model(
    model: LanguageModel,
    documents: Sequence[Tokens],
    consumers: Sequence[Consumer],
    save_every_seconds: float,
    prompt_tokens: int = 0,
    known_medians: Sequence[float] = (),
) -> list[float]:
    """Shows every layer of every chunk to the consumers, and returns each layer's median norm.

    Args:
        prompt_tokens: How many tokens after each document's first are left out, like sinks.
        known_medians: Those of another text, to use in place of this one's.
    """
    saved = time.monotonic()
    # The first chunk then holds all the tokens that the medians come from.
    slots = len(next(model.pack(documents, sinks.MEDIAN_TOKENS)).tokens)
    for consumer in consumers:  # Unfinished work is only good for the same chunks.
        consumer.scratch = consumer.output.folder / f"unfinished-{slots}-{model.forward.lanes}"
    cursor = _earliest_cursor(consumers)
    medians: list[float] = cursor["medians"].tolist() if cursor else list(known_medians)

    layers = model.architecture.blocks + 1
    with progress_bar("Residuals", sum(map(len, documents)), "tok") as bar:
        for chunk in model.pack(documents, sinks.MEDIAN_TOKENS):
            before = bar.n
            count = int(chunk.real.sum())
            if cursor and chunk.first < cursor["first"]:
                bar.update(count)
                continue
            resumed = cursor and chunk.first == cursor["first"]
            resume = (int(cursor["layer"]), cursor["residuals"]) if resumed else None
            fixed = model.first_or_special(chunk) | (chunk.positions <= prompt_tokens)
            for layer, h in model.stream(chunk, resume=resume):
                norms = np.asarray(sinks.token_norms(h))
                if layer == len(medians):
                    medians.append(sinks.median_norm(norms[chunk.real]))
                ordinary = chunk.real & ~sinks.find_sinks(norms, medians[layer], fixed)
                for consumer in consumers:
                    consumer.add(chunk, layer, h, ordinary)
                if time.monotonic() - saved >= save_every_seconds:
                    _save(consumers, first=chunk.first, layer=layer, residuals=h, medians=medians)
                    saved = time.monotonic()
                bar.update(before + count * (layer + 1) // layers - bar.n)
    return medians


def _save(consumers: Sequence[Consumer], **cursor: Array | float | list[float]) -> None:
    for consumer in consumers:
        consumer.save()
        files.write_arrays(consumer.scratch / "cursor.npz", **cursor)


def _earliest_cursor(consumers: Sequence[Consumer]) -> dict[str, np.ndarray]:
    """The last point that every consumer has saved. Empty if one has not begun."""
    paths = [consumer.scratch / "cursor.npz" for consumer in consumers]
    if not all(path.exists() for path in paths):
        return {}
    cursors = map(files.read_arrays, paths)
    return min(cursors, key=lambda cursor: (int(cursor["first"]), int(cursor["layer"])))
