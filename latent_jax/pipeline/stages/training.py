"""The crosscoder stage."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import latent_jax as lj
from latent_jax import crosscoder, files, models
from latent_jax.crosscoder.settings import (
    Buffer,
    Checkpointing,
    ConfiguredTraining,
    Supply,
    TrainSettings,
)
from latent_jax.pipeline import multihost, residuals
from latent_jax.pipeline.inputs.context import CONTEXT, Context
from latent_jax.pipeline.inputs.corpora import SPAN_TEXT, TEXT, Text
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.stage import Identified, Input, Need, Place, Source, Stage, choice, stage
from latent_jax.pipeline.stages.activations import LAYERS, Layers, activations
from latent_jax.pipeline.stages.baselines import baselines
from latent_jax.pipeline.stages.readings import OWN_ACTIVATIONS
from latent_jax.pipeline.stages.traces import training_text
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.report import soundness_figures, soundness_findings
from latent_jax.report.results import Part
from latent_jax.settings import Seed

FEWER_FEATURES = "use fewer features or more devices"
_SMALLER_BATCHES = "lower config.crosscoder.batch_tokens"
_SMALLER_BUFFER = "lower config.crosscoder.buffer_tokens"
# A shuffle buffer goes on a device only if that is then no fuller than this.
_FULLEST = 0.9


class Recipe(Identified):
    """The training settings, with `auto` and the seed filled in."""

    def __init__(self, settings: ConfiguredTraining, seed: Seed, context: Context) -> None:
        values = settings.model_dump()
        values["dtype"] = context.resolve_dtype(settings.dtype)
        if settings.seed is None:
            values["seed"] = seed.seed
        self.settings = TrainSettings(**values)
        self.identity = {settings.key(name): value for name, value in values.items()}

    def weight_bytes(self, layers: Layers) -> int:
        """Of the encoder and the decoder."""
        return 8 * len(layers.numbers) * self.settings.features * layers.width


RECIPE = Source(Recipe, {"settings": ConfiguredTraining, "seed": Seed, "context": CONTEXT})


@choice(supply=Supply, recipe=RECIPE, layers=LAYERS, text=training_text, data=TEXT, spans=SPAN_TEXT)
def _feed(
    supply: Supply, recipe: Recipe, layers: Layers, text: Text, data: Text, spans: Text
) -> Input:
    tokens = text.about["tokens"]
    reused = recipe.settings.steps * recipe.settings.batch_tokens > tokens
    fits = tokens * layers.token_bytes <= supply.cache_gigabytes * 1e9
    worth_storing = text is data or text is spans or (reused and fits)
    if supply.source == "disk" or (supply.source == "auto" and worth_storing):
        return activations.reading(text=training_text)
    return Buffer


def _needs(
    model: Model, text: Text, layers: Layers, recipe: Recipe, feed: Result | Buffer
) -> Iterator[Need | str]:
    settings = recipe.settings
    shape = len(layers.numbers), layers.width
    batches = crosscoder.batch_bytes(settings, *shape, layers.dtype.itemsize)
    yield from _beside_buffer(model, layers, recipe, feed)
    yield Need(Place.HOST, "batches", batches, _SMALLER_BATCHES)
    # Two checkpoints of the weights and both moments exist while one replaces the other.
    yield Need(Place.DISK, "checkpoints", 6 * recipe.weight_bytes(layers))
    if isinstance(feed, Buffer):
        buffer = _buffer_need(model, text, layers, recipe, feed)
        held_out = min(feed.buffer_tokens, text.about["tokens"]) * layers.token_bytes // 4
        yield buffer
        yield Need(Place.HOST, "held-out tokens, at most", held_out, _SMALLER_BUFFER)
        if buffer.place is Place.HOST:
            yield (
                "The shuffle buffer does not fit the devices. It stays on the host, which gives "
                f"the same crosscoder more slowly: for a new one, {_SMALLER_BUFFER}."
            )


def _beside_buffer(
    model: Model, layers: Layers, recipe: Recipe, feed: Result | Buffer
) -> Iterator[Need]:
    """What each device holds, wherever the shuffle buffer is."""
    settings = recipe.settings
    mesh = crosscoder.training_mesh(settings.features)
    state = crosscoder.training_bytes(settings, len(layers.numbers), layers.width, mesh)
    # At the end, the encoder and the decoder pass through a device one at a time.
    trained = recipe.weight_bytes(layers) // min(2, lj.devices.local_count())
    yield Need(Place.DEVICE, "crosscoder", max(state, trained), FEWER_FEATURES)
    # A batch is whole on every device, and each has its share of the next.
    batch = settings.batch_tokens * layers.token_bytes
    batches = batch + batch // mesh.size
    yield Need(Place.DEVICE, "batches", batches, _SMALLER_BATCHES)
    if isinstance(feed, Buffer):
        yield model.weights_need()
        # A chunk's sampled layers are held twice as they are joined, at a time when no batch is.
        chunk = models.tokens_per_device(layers.width, model.placement().streamed)
        if (more := 2 * chunk * layers.token_bytes - batches) > 0:
            yield Need(Place.DEVICE, "residuals of the model's pass", more)


def _buffer_need(model: Model, text: Text, layers: Layers, recipe: Recipe, feed: Buffer) -> Need:
    """On the devices if it fits there, and otherwise on the host."""
    batch = recipe.settings.batch_tokens
    tokens = min(max(1, feed.buffer_tokens // batch) * batch, text.about["tokens"])
    size = tokens * layers.token_bytes
    share = int(size * crosscoder.device_share(len(layers.numbers), layers.width))
    others = sum(need.size for need in _beside_buffer(model, layers, recipe, feed))
    if others + share <= _FULLEST * lj.devices.device_memory():
        return Need(Place.DEVICE, "shuffle buffer", share, _SMALLER_BUFFER)
    return Need(Place.HOST, "shuffle buffer", size, _SMALLER_BUFFER)


def _prepare(model: Model) -> None:
    """The model's loss is measured after training, so it must be at hand before."""
    _ = model.loaded


def _brings(feed: Result | Buffer) -> list[Stage]:
    """A run that stores its activations can go on without the model, once it is trained."""
    return [] if isinstance(feed, Buffer) else [baselines, OWN_ACTIVATIONS]


@stage(
    "crosscoder",
    version=1,
    inputs={
        "model": MODEL,
        "text": training_text,
        "layers": LAYERS,
        "recipe": RECIPE,
        "feed": _feed,
        "saving": Checkpointing,
    },
    publishes=(".json", ".safetensors"),
    part=Part.SOUNDNESS,
    findings=soundness_findings.crosscoder,
    figures=lambda: [soundness_figures.TRAINING],
    on_every_host=True,
    needs=_needs,
    brings=_brings,
    prepare=_prepare,
)
def training(
    output: Result,
    model: Model,
    text: Text,
    layers: Layers,
    recipe: Recipe,
    feed: Result | Buffer,
    saving: Checkpointing,
) -> Summary:
    """Train the crosscoder."""
    source: crosscoder.Source
    if isinstance(feed, Buffer):
        tap = crosscoder.Tap.measure(model.loaded, layers.numbers, text.documents)
        place = multihost.from_lead(lambda: _buffer_need(model, text, layers, recipe, feed).place)
        source = crosscoder.from_model(
            model.loaded,
            tap,
            text.documents,
            recipe.settings,
            feed.buffer_tokens,
            output.key,
            on_devices=place == Place.DEVICE,
        )
    else:
        stored = residuals.Activations(feed)
        tap = crosscoder.Tap.of(model.loaded, layers.numbers, stored.median_norms)
        source = crosscoder.Stored(stored, stored.documents, recipe.settings)
    checkpoints = output.folder / "checkpoints", saving.checkpoint_every
    with crosscoder.MetricsLog(output.folder, layers.numbers, enabled=lj.hosts.leads()) as log:
        run = crosscoder.train_from(source, recipe.settings, *checkpoints, watch=log.write)
    if not lj.hosts.leads():
        return {}

    trained = dataclasses.replace(run.crosscoder, tap=tap)
    with files.replacing_path(output.file(".safetensors")) as path:
        crosscoder.save_crosscoder(trained, path)
    held_out = [text.documents[index] for index in source.held_out_documents]
    return {
        "layers": layers.numbers,
        "source": "model" if isinstance(feed, Buffer) else "disk",
        "held_out": run.held_out,
        "language_loss": crosscoder.language_loss(trained, model.loaded, held_out),
        "history": run.history,
    }
