"""The one pass through the model, shared by every stage that reads residuals, and resumable."""

import abc
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Array, Bool, Float

from latent_jax import files
from latent_jax.geometry import sinks
from latent_jax.models import LanguageModel
from latent_jax.models.finite import FiniteCheck
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.progress import progress_bar
from latent_jax.text.packing import Chunk, Tokens

Residuals = Float[Array, "slots d"]
Mask = Bool[Array, "slots"]


class Consumer(abc.ABC):
    """A stage that reads the stream. It may be shown a layer of a chunk more than once."""

    output: Result
    scratch: Path
    """Holds unfinished work. The pass sets it."""

    @abc.abstractmethod
    def add(self, chunk: Chunk, layer: int, h: Residuals, ordinary: Mask) -> None:
        """Takes in one layer of one chunk, as a rule without waiting for the device."""

    @abc.abstractmethod
    def settle(self) -> bool:
        """Waits for what `add` began. False asks for the chunk to be shown again."""

    @abc.abstractmethod
    def save(self) -> None:
        """Puts everything that has settled on disk."""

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
    # The first chunk then holds all the tokens that the medians come from.
    chunks = model.pack(documents, sinks.MEDIAN_TOKENS)
    chunk: Chunk | None = next(chunks)
    assert chunk
    scratch = f"unfinished-{len(chunk.tokens)}-{chunk.lanes}"
    for consumer in consumers:  # Unfinished work is only good for the same chunks.
        consumer.scratch = consumer.output.folder / scratch

    with progress_bar("Residuals", sum(map(len, documents)), "tok") as bar:
        run = _Pass(model, consumers, save_every_seconds, prompt_tokens, known_medians)
        while chunk:
            before = bar.n
            count = int(chunk.real.sum())
            for share in run.show(chunk):
                bar.update(before + int(count * share) - bar.n)
            upcoming = next(chunks, None)  # While the device is still busy.
            while not run.settle():
                list(run.show(chunk))
            bar.update(before + count - bar.n)
            chunk = upcoming
    return run.medians


class _Pass:
    """The state of a pass, which goes on from the last point that all its consumers saved."""

    def __init__(
        self,
        model: LanguageModel,
        consumers: Sequence[Consumer],
        save_every_seconds: float,
        prompt_tokens: int,
        known_medians: Sequence[float],
    ) -> None:
        self._model = model
        self._consumers = consumers
        self._save_every_seconds = save_every_seconds
        self._prompt_tokens = prompt_tokens
        self._saved = time.monotonic()
        self._check = FiniteCheck(model.name)
        self._cursor = _earliest_cursor(consumers)
        self.medians = self._cursor["medians"].tolist() if self._cursor else list(known_medians)

    def show(self, chunk: Chunk) -> Iterator[float]:
        """Sets the device to work on a chunk, and yields the share of its layers that are begun."""
        model = self._model
        cursor = self._cursor
        if cursor and chunk.first < cursor["first"]:
            return
        resumed = cursor and chunk.first == cursor["first"]
        resume = (int(cursor["layer"]), cursor["residuals"]) if resumed else None
        fixed = model.first_or_special(chunk) | (chunk.positions <= self._prompt_tokens)
        left_out = model.forward.shard(fixed | ~chunk.real)
        for layer, h in model.stream(chunk, resume=resume, check=self._check):
            if layer == len(self.medians):
                norms = np.asarray(sinks.token_norms(h))
                self.medians.append(sinks.median_norm(norms[chunk.real]))
            median = model.forward.constant(self.medians[layer])
            ordinary = sinks.find_ordinary(h, median, left_out)
            for consumer in self._consumers:
                consumer.add(chunk, layer, h, ordinary)
            if time.monotonic() - self._saved >= self._save_every_seconds and self.settle():
                self._save(first=chunk.first, layer=layer, residuals=h, medians=self.medians)
            yield (layer + 1) / (model.architecture.blocks + 1)

    def settle(self) -> bool:
        """Waits for the device. False if the chunk must be shown again."""
        self._check.confirm()
        settled = [consumer.settle() for consumer in self._consumers]
        return all(settled)

    def _save(self, **cursor: Array | float | list[float]) -> None:
        for consumer in self._consumers:
            consumer.save()
            files.write_arrays(consumer.scratch / "cursor.npz", **cursor)
        self._saved = time.monotonic()


def _earliest_cursor(consumers: Sequence[Consumer]) -> dict[str, np.ndarray]:
    """The last point that every consumer has saved. Empty if one has not begun."""
    paths = [consumer.scratch / "cursor.npz" for consumer in consumers]
    if not all(path.exists() for path in paths):
        return {}
    cursors = map(files.read_arrays, paths)
    return min(cursors, key=lambda cursor: (int(cursor["first"]), int(cursor["layer"])))
