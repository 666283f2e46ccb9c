"""The work of each stage on the devices: the library's own calls, at a config's largest sizes.

Each function names the inputs that it reads: its stage's own, or `job`, `plan` and `rehearsal`.
"""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np
from rehearsal import Rehearsal

from latent_jax import crosscoder, devices, models, rules
from latent_jax.baselines.settings import BaselineSettings
from latent_jax.crosscoder.buffers import DeviceBuffer, Piece
from latent_jax.crosscoder.model import Normalisation
from latent_jax.crosscoder.prefetch import prefetch
from latent_jax.crosscoder.settings import Buffer
from latent_jax.crosscoder.step import Stepper, micro_batch_tokens
from latent_jax.models.settings import OwnTextSettings, TraceSettings
from latent_jax.oracle import local
from latent_jax.oracle.settings import FeatureSettings
from latent_jax.pipeline import residuals, resources
from latent_jax.pipeline.inputs.corpora import TEXT, Text
from latent_jax.pipeline.inputs.judge import Judge
from latent_jax.pipeline.inputs.model import Model
from latent_jax.pipeline.plan import Job, Plan
from latent_jax.pipeline.stage import Place
from latent_jax.pipeline.stages.activations import Layers
from latent_jax.pipeline.stages.training import RECIPE, Recipe
from latent_jax.pipeline.store.result import Result
from latent_jax.rules.settings import RuleSettings
from latent_jax.text.packing import Tokens
from latent_jax.text.settings import Length
from latent_kernels import tuning

_TOKENS = 2**18  # For each device, two chunks or more
_REQUEST_TOKENS = 1024


def _documents(count: int, length: int) -> list[Tokens]:
    """They share no prefix."""
    return list(np.random.default_rng(0).integers(10, 1000, (count, length), np.int32))


def geometry(job: Job, model: Model, text: Text) -> None:
    text.documents = _documents(text.about["documents"], text.about["max_length"])
    some = text.documents[: _TOKENS * devices.local_count() // text.about["max_length"]]
    residuals.run_model(model.loaded, some, [job.run()], math.inf)


def _generate(model: models.LanguageModel, rows: int, prompt: int, new: int, **sampling) -> None:
    """Twice as many prompts as rows, so that some wait."""
    model.generate(_documents(2 * rows, prompt), new, batch_size=rows, stop_ids=(), **sampling)


def traces(model: Model, settings: TraceSettings, length: Length) -> None:
    sampling = settings.model_dump(include={"temperature", "top_p"})
    new = settings.max_new_tokens
    _generate(model.loaded, settings.batch_size, length.max_length, new, **sampling)


def baselines(model: Model, text: Text, settings: BaselineSettings) -> None:
    length = text.about["max_length"]
    halves = _documents(16, length // 2)
    model.loaded.log_likelihoods(halves, halves)
    sampling = settings.model_dump(include={"temperature", "top_p"})
    new = settings.max_new_tokens or length
    _generate(model.loaded, settings.batch_size, length, new, **sampling)


def continuations(model: Model, text: Text, settings: OwnTextSettings) -> None:
    length = text.about["max_length"]
    new = settings.max_new_tokens or length
    _generate(model.loaded, settings.batch_size, length, new, temperature=settings.temperature)


def training(
    job: Job,
    plan: Plan,
    rehearsal: Rehearsal,
    model: Model,
    layers: Layers,
    recipe: Recipe,
    feed: Result | Buffer,
) -> None:
    """The loop of `train_from`: a step with the shortest lists, the longest, and a dense code.

    Before each, the buffer is filled again beside the optimiser's state.
    """
    settings = recipe.settings
    shape = len(layers.numbers), layers.width
    mesh = crosscoder.training_mesh(settings.features)
    stepper = Stepper(settings, _normalisation(layers), mesh)
    state = stepper.initial_state()
    gradient = stepper.zero_gradient(state.weights)
    rows = [np.arange(settings.batch_tokens)] * 2
    pieces = functools.partial(_pieces, model, layers, plan.value(TEXT).about["max_length"])
    on_devices = {need.what: need.size for need in resources.needs(job, Place.DEVICE)}
    buffer = None
    if "shuffle buffer" in on_devices:
        share = crosscoder.device_share(*shape)
        buffer = DeviceBuffer(int(on_devices["shuffle buffer"] / share) // layers.token_bytes)
    activations = micro_batch_tokens(settings, shape[0], mesh) * shape[0] * settings.features
    activations //= mesh.shape["features"]

    for active in 1, activations // tuning.STEP().break_even, 2**30:
        rehearsal.integer = active
        if buffer:
            buffer.fill(pieces())
        elif isinstance(feed, Buffer):
            for piece in pieces():
                del piece
        on_host = _stored(settings.batch_tokens, layers)
        batches = buffer.batches(rows, mesh) if buffer else prefetch(on_host, rows, mesh)
        for batch in batches:
            gradient, _ = stepper.accumulate(gradient, state.weights, batch, 1.0)
            del batch
            state = stepper.update(state, gradient)
    rehearsal.integer = 1


def _pieces(model: Model, layers: Layers, length: int) -> Iterator[Piece]:
    tap = crosscoder.Tap.of(model.loaded, layers.numbers, [1.0] * (model.blocks + 1))
    chunk = next(model.loaded.pack(_documents(_TOKENS * devices.local_count() // length, length)))
    for _ in range(2):
        yield Piece(*tap.read_on_devices(model.loaded, chunk, layers.dtype))


def _normalisation(layers: Layers) -> Normalisation:
    count = len(layers.numbers)
    return Normalisation(np.zeros((count, layers.width), np.float32), np.ones(count, np.float32))


def _stored(tokens: int, layers: Layers) -> np.ndarray:
    """Activations that take no memory."""
    return np.broadcast_to(layers.dtype.type(0), (tokens, len(layers.numbers), layers.width))


def features(judge: Judge | None) -> None:
    if judge and judge.settings.runs_here:
        explainer = models.load_model(judge.settings.model, judge.settings.dtype)
        sampling = {"temperature": local.TEMPERATURE, "top_p": local.TOP_P}
        _generate(
            explainer, local.WRITTEN_PER_BATCH, _REQUEST_TOKENS, local.LIST_TOKENS, **sampling
        )


def counting(plan: Plan, settings: RuleSettings) -> None:
    """Every feature is described, and about 750 of 32,768 are active in a document."""
    count = plan.value(FeatureSettings).explained(plan.value(RECIPE).settings.features)
    rng = np.random.default_rng(0)
    shape = plan.value(TEXT).about["documents"], count
    active = rng.random(shape, np.float32) < 30 / np.arange(30, 30 + count) ** 0.85
    rules.count_rules(rng.integers(1, 9, shape, np.int8) * active, settings.min_support)


def judging(judge: Judge) -> None:
    if judge.settings.runs_here:
        model = models.load_model(judge.settings.model, judge.settings.dtype)
        model.log_likelihoods(_documents(local.SCORED_PER_BATCH, _REQUEST_TOKENS), _documents(3, 2))


SCENES: dict[str, Callable[..., None]] = {
    "geometry": geometry,
    "traces": traces,
    "baselines": baselines,
    "continuations": continuations,
    "crosscoder": training,
    "features": features,
    "rules": counting,
    "judge": judging,
}
