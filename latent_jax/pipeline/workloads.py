"""The work of each built-in stage, counted from the sizes that are known before a run.

Each function names the inputs that it reads: its stage's own, or those of `run_wide_inputs`.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from latent_jax import devices, models, oracle
from latent_jax.analyses.controls import Control
from latent_jax.analyses.declaration import ANALYSES, Group
from latent_jax.analyses.study import SPREAD
from latent_jax.baselines.settings import BaselineSettings
from latent_jax.crosscoder.settings import Buffer, Checkpointing, SpanSettings
from latent_jax.models.settings import ModelSettings, OwnTextSettings, TraceSettings
from latent_jax.oracle.settings import FeatureSettings, Sampling
from latent_jax.pipeline.inputs.corpora import TEXT, Documents, Text
from latent_jax.pipeline.inputs.judge import FunctionJudge, Judge
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.plan import Plan
from latent_jax.pipeline.stage import Stage
from latent_jax.pipeline.stages.activations import LAYERS, Layers
from latent_jax.pipeline.stages.geometry import SampleSettings
from latent_jax.pipeline.stages.training import RECIPE, Recipe
from latent_jax.pipeline.store.result import Result
from latent_kernels.tuning import Work

type Workload = Callable[..., Iterator[Work]]

# What only the run itself can find out is taken to be typical.
_ACTIVE_FEATURES = 20  # At a token and layer
_PROBLEM_TOKENS = 128
_NEW_TOKENS = 48  # Of a continuation that no setting limits
_SUPPORTED_SHARE = 1 / 200  # Of all pairs of features
_RULE_TOKENS = 24  # Of a request to the judge, after the prefix that all of them share
_REPLY_TOKENS = 32  # Of a reply from the explainer
_REPLY_ROWS = 32


@dataclasses.dataclass(frozen=True)
class _Decoder:
    """What a model's tokens cost. Its methods raise `InputError` if it cannot be found."""

    preview: Callable[[], models.Preview]
    dtype: np.dtype
    stream_layers: bool | None = None

    @functools.cached_property
    def _architecture(self) -> models.Architecture:
        return self.preview().architecture

    @property
    def _bytes(self) -> int:
        return models.count_parameters(self._architecture) * self.dtype.itemsize

    def loading(self) -> Work:
        return Work(disk_bytes=self._bytes, compilations=1)

    def reading(self, tokens: float, length: float, predicting: bool = False) -> Work:
        """Of documents that have `length` tokens."""
        architecture = self._architecture
        attended = architecture.blocks * architecture.heads * architecture.head_size * length
        table = architecture.vocabulary * architecture.width
        idle_experts = architecture.experts - architecture.experts_per_token
        weights = models.count_parameters(architecture)
        weights -= table if architecture.tied_head else 2 * table
        weights -= 3 * architecture.blocks * idle_experts * architecture.hidden * architecture.width
        if predicting:
            weights += table
        return Work(model_operations=2 * tokens * (weights + attended))

    def writing(self, texts: int, prompt: int, new: int, rows: int) -> Iterator[Work]:
        """Every text is taken to run to its limit of `new` tokens, in batches of `rows`."""
        steps = math.ceil(texts / rows) * new
        cache = models.cache_bytes(self._architecture, 1, prompt + new // 2, self.dtype)
        placement = models.place(self._architecture, self.dtype, self.stream_layers, None)
        yield self.reading(texts * prompt, prompt)
        yield self.reading(texts * new, prompt + new, predicting=True)
        yield Work(
            decoding_bytes=steps * self._bytes + texts * new * cache,
            decoding_blocks=steps * self._architecture.blocks,
            disk_bytes=steps * self._bytes if placement.streamed else 0,
            compilations=2,
        )


def run_wide_inputs(plan: Plan) -> dict[str, Any]:
    """Sizes that a stage's time depends on, though the stage itself is not handed them."""
    model = plan.value(MODEL)
    stream_layers = plan.value(ModelSettings).stream_layers
    recipe = plan.value(RECIPE)
    return {
        "decoder": _Decoder(lambda: model.preview, np.dtype(model.dtype), stream_layers),
        "model": model,
        "text": plan.value(TEXT),
        "layers": plan.value(LAYERS),
        "recipe": recipe,
        "sample": plan.value(SampleSettings),
        "described": plan.value(FeatureSettings).explained(recipe.settings.features),
    }


def workload(stage: Stage) -> Workload | None:
    """None for the stage of a plug-in. That of a stage which reads a pass leaves the pass out."""
    if not stage.run.__module__.startswith("latent_jax."):
        return None
    if stage.name in ANALYSES:
        return _control if ANALYSES[stage.name].group is Group.CONTROL else _analysis
    return _WORKLOADS.get(stage.name, lambda: iter(()))


def model_pass(decoder: _Decoder, text: Text) -> Iterator[Work]:
    yield decoder.loading()
    yield decoder.reading(text.about["tokens"], _length(text))


def _length(text: Text) -> int:
    """Of a mean document. Traces that are not written yet do not say."""
    documents = text.about.get("documents")
    return text.about["tokens"] // documents if documents else 4 * _PROBLEM_TOKENS


def _geometry(model: Model, text: Text) -> Iterator[Work]:
    """A covariance at each layer, and its spectrum with the sinks and without."""
    layers = model.blocks + 1
    yield Work(
        covariance_operations=2 * text.about["tokens"] * layers * model.width**2,
        host_operations=2 * 4 * layers * model.width**3,
        compilations=1,
    )


def _sample(model: Model, text: Text, sample: SampleSettings) -> Iterator[Work]:
    tokens = min(sample.sample_tokens, text.about["tokens"])
    yield Work(disk_bytes=4 * tokens * (model.blocks + 1) * model.width)


def _activations(text: Text, layers: Layers) -> Iterator[Work]:
    yield Work(disk_bytes=text.about["tokens"] * layers.token_bytes)


def _analysis(model: Model, text: Text, sample: SampleSettings) -> Iterator[Work]:
    """About one Gram matrix of the sample, at each of a few layers."""
    tokens = min(sample.sample_tokens, text.about["tokens"])
    yield Work(host_operations=SPREAD * tokens**2 * model.width)


def _control(decoder: _Decoder, model: Model, control: Control) -> Iterator[Work]:
    yield from model_pass(decoder, control.text)
    yield from _geometry(model, control.text)


def _traces(decoder: _Decoder, problems: Documents, settings: TraceSettings) -> Iterator[Work]:
    count = problems.about["documents"]
    yield decoder.loading()
    yield from decoder.writing(count, _PROBLEM_TOKENS, settings.max_new_tokens, settings.batch_size)


def _prompt(text: Text) -> int:
    """A problem is taken to be half of a short document."""
    return min(_length(text) // 2, _PROBLEM_TOKENS)


def _baselines(decoder: _Decoder, text: Text, settings: BaselineSettings) -> Iterator[Work]:
    documents = text.about["documents"]
    length = _length(text)
    attempts = min(settings.problems, documents) * settings.samples
    new = settings.max_new_tokens or length
    yield decoder.loading()
    yield decoder.reading(min(settings.documents, documents) * length, length, predicting=True)
    yield from decoder.writing(attempts, _prompt(text), new, settings.batch_size)


def _continuations(decoder: _Decoder, text: Text, settings: OwnTextSettings) -> Iterator[Work]:
    new = settings.max_new_tokens or _NEW_TOKENS
    yield decoder.loading()
    yield from decoder.writing(text.about["documents"], _prompt(text), new, settings.batch_size)


def _crosscoder(
    decoder: _Decoder,
    text: Text,
    layers: Layers,
    recipe: Recipe,
    feed: Result | Buffer,
    saving: Checkpointing,
) -> Iterator[Work]:
    """An active feature's rows are gathered twice at its layer, and thrice at each from there on.

    AdamW reads and writes the weights, the gradient and two moments.
    """
    settings = recipe.settings
    tokens = settings.steps * settings.batch_tokens
    count = len(layers.numbers)
    active = min(settings.target_active or _ACTIVE_FEATURES, settings.features)
    rows = tokens * count * active * (2 + 3 * (count + 1) / 2)
    weights = recipe.weight_bytes(layers)
    yield Work(
        encoder_operations=2 * tokens * count * layers.width * settings.features,
        table_bytes=rows * layers.width * np.dtype(settings.dtype).itemsize,
    )
    yield Work(table_bytes=8 * settings.steps * weights, compilations=4)
    yield Work(disk_bytes=(3 * math.ceil(settings.steps / saving.checkpoint_every) + 1) * weights)
    yield decoder.loading()
    if isinstance(feed, Buffer):
        yield decoder.reading(tokens, _length(text))
    else:
        yield Work(disk_bytes=tokens * layers.token_bytes)


def _encoding(tokens: int, features: int, layers: Layers, recipe: Recipe) -> Work:
    """Stored activations, through some of the crosscoder's features."""
    return Work(
        encoder_operations=2 * tokens * len(layers.numbers) * layers.width * features,
        disk_bytes=tokens * layers.token_bytes + recipe.weight_bytes(layers),
        compilations=1,
    )


def _spans(text: Text, layers: Layers, recipe: Recipe) -> Iterator[Work]:
    features = recipe.settings.features
    yield _encoding(text.about["tokens"], features, layers, recipe)
    yield Work(host_features=features)


def _features(
    text: Text,
    layers: Layers,
    recipe: Recipe,
    described: int,
    judge: Judge | None,
    length: SpanSettings,
) -> Iterator[Work]:
    """Reads the corpus and the model's own text, which is taken to be as long."""
    yield _encoding(2 * text.about["tokens"], described, layers, recipe)
    yield Work(host_features=described)
    if explainer := _local(judge):
        requests, tokens = oracle.forecast(described, length.span_tokens, 0)
        yield explainer.loading()
        yield from explainer.writing(requests, tokens // requests, _REPLY_TOKENS, _REPLY_ROWS)


def _levels(text: Text, layers: Layers, recipe: Recipe, described: int) -> Iterator[Work]:
    """Reads the corpus twice and the model's own text once. Half the features are taken to pass."""
    yield _encoding(3 * text.about["tokens"], described // 2, layers, recipe)


def _rules(described: int) -> Iterator[Work]:
    yield Work(counts=_SUPPORTED_SHARE * math.comb(described, 2) * described, compilations=1)


def _judge(judge: Judge | FunctionJudge, sampling: Sampling) -> Iterator[Work]:
    """The first round."""
    if local := _local(judge):
        requests, tokens = oracle.forecast(0, 0, min(sampling.rules, sampling.max_rules))
        yield local.loading()
        yield local.reading(requests * _RULE_TOKENS, tokens // requests)


def _local(judge: Judge | FunctionJudge | None) -> _Decoder | None:
    """None for a model that is elsewhere."""
    if not (isinstance(judge, Judge) and judge.settings.runs_here):
        return None
    preview = functools.partial(models.preview_checkpoint, judge.settings.model)
    return _Decoder(preview, np.dtype(devices.resolve_dtype(judge.settings.dtype)))


_WORKLOADS: dict[str, Workload] = {
    "geometry": _geometry,
    "sample": _sample,
    "activations": _activations,
    "traces": _traces,
    "baselines": _baselines,
    "continuations": _continuations,
    "crosscoder": _crosscoder,
    "spans": _spans,
    "features": _features,
    "levels": _levels,
    "rules": _rules,
    "judge": _judge,
}
