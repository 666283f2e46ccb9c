"""Resolves a config into checked inputs and keyed stages, before any long work."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from latent_jax import devices
from latent_jax.crosscoder import TrainSettings
from latent_jax.errors import InputError
from latent_jax.models import LanguageModel, load_model, variants
from latent_jax.models.checkpoint import files_digest
from latent_jax.models.model import check_dtype
from latent_jax.models.traces import TraceSettings
from latent_jax.oracle import check_endpoint_url
from latent_jax.pipeline import analysis_names, needs
from latent_jax.pipeline.accuracies import configured_law
from latent_jax.pipeline.activations import sampled_layers
from latent_jax.pipeline.folder import RunFolder, Stage
from latent_jax.pipeline.texts import Text, read_corpora, tokenize
from latent_jax.soundness import ScalingLaw
from latent_jax.text.corpus import Corpus, read_corpus


@dataclasses.dataclass
class Plan:
    """What the stages of a run work from.

    Attributes:
        text: The corpus that geometry is measured on and rules are counted on.
        given_traces: The corpus that the crosscoder learns from, unless the model writes one.
        span_text: The corpus that features are explained from.
        tracing: The problems that the model is to solve, and how.
        analyses: The settings of each geometry analysis that is wanted.
    """

    config: ConfigDict
    folder: RunFolder
    model: LanguageModel
    text: Text
    given_traces: Text
    span_text: Text
    training: TrainSettings
    analyses: dict[str, dict[str, Any]]
    tracing: tuple[Corpus, TraceSettings] | None
    law: ScalingLaw

    @property
    def training_text(self) -> Text:
        """Until the model's own traces are written, a stand-in that no stage has run on."""
        if not self.tracing:
            return self.given_traces
        return self._own_traces if self._traces.done else Text([], self.given_traces.about)

    @functools.cached_property
    def _own_traces(self) -> Text:
        corpus = read_corpus(self._traces.file(".jsonl"))
        corpus = dataclasses.replace(corpus, name="the model's own traces")
        return tokenize(corpus, self.model, self.config.data.max_length)

    @functools.cached_property
    def _traces(self) -> Stage:
        if not self.tracing:
            return self.folder.stage("traces")
        corpus, settings = self.tracing
        inputs = {"model": self.model.fingerprint, "problems": corpus.digest}
        return self.folder.stage("traces", **inputs, **dataclasses.asdict(settings))

    @property
    def about(self) -> dict[str, Any]:
        """The model and corpora, as results describe them."""
        model, others = self.model, {"traces": self.training_text, "span_corpus": self.span_text}
        return {
            "model": {
                "name": model.name,
                "revision": model.checkpoint.revision,
                "random_weights": self.config.model.random_weights,
                "dtype": model.dtype.name,
                "family": model.architecture.family,
                "parameters": model.num_parameters,
                "blocks": model.architecture.blocks,
                "width": model.architecture.width,
            },
            "corpus": self.text.about,
            **{
                name: text.about
                for name, text in others.items()
                if text is not self.text and text.documents
            },
        }

    @property
    def layers(self) -> list[int]:
        """Those that the crosscoder reads."""
        return sampled_layers(self.model.architecture.blocks, self.config.crosscoder.layers)

    @property
    def token_bytes(self) -> int:
        """The size of one token's activations."""
        return needs.token_bytes(self.config, self.model.architecture, self.model.dtype)

    @property
    def trains_from_disk(self) -> bool:
        text = self.training_text
        stored = text.digest in (self.text.digest, self.span_text.digest)
        return needs.trains_from_disk(self.config, text.about["tokens"], self.token_bytes, stored)

    def activations(self, text: Text) -> Stage:
        """The stage that stores the sampled layers of a corpus."""
        stream = {"model": self.model.fingerprint, "tokens": text.digest}
        return self.folder.stage("activations", **stream, layers=self.layers)

    def geometry(self, model: LanguageModel, text: Text) -> tuple[Stage, Stage]:
        """The stages that keep every layer's statistics, and a sample of tokens."""
        stream = {"model": model.fingerprint, "tokens": text.digest, "prompt": text.prompt_tokens}
        sample = {"size": self.config.geometry.sample_tokens, "seed": self.config.seed}
        layers = list(range(model.architecture.blocks + 1))
        return (
            self.folder.stage("geometry", **stream),
            self.folder.stage("sample", **stream, **sample, layers=layers),
        )

    def analysis(self, name: str) -> Stage:
        sample = self.geometry(self.model, self.text)[1]
        return self.folder.stage(name, **self.analyses[name], input=sample.key)

    @property
    def stages(self) -> dict[str, Stage]:
        """Each stage is keyed by the settings that change its result, and by what it reads."""
        config, folder = self.config, self.folder
        geometry, sample = self.geometry(self.model, self.text)
        inputs = [geometry.key, *(self.analysis(name).key for name in self.analyses)]
        stages = {
            "geometry": geometry,
            "sample": sample,
            "analyses": folder.stage("analyses", inputs=inputs),
            "traces": self._traces,
            "activations": self.activations(self.text),
        }
        buffer = None if self.trains_from_disk else config.crosscoder.buffer_tokens
        chain = {
            "crosscoder": {**self.training.model_dump(), "buffer_tokens": buffer},
            "spans": {"span_tokens": config.features.span_tokens, "tokens": self.span_text.digest},
            "features": _explainer(config),
            "levels": _pick(config.rules, "level", "threshold") | {"tokens": self.text.digest},
            "rules": config.rules.to_dict(),
            "judge": _oracle(config)
            | _pick(config.judge, *_SAMPLING)
            | {"bins": config.sal.bins, "seed": config.seed},
            "sal": config.sal.to_dict()
            | {"table": dataclasses.astuple(self.law), "seed": config.seed},
        }
        last = self.activations(self.training_text)
        for name, settings in chain.items():
            stages[name] = last = folder.stage(name, **settings, input=last.key)
        # A larger budget extends a sample under the same key.
        judged = stages["judge"].result()["rounds"] if stages["judge"].done else None
        stages["sal"] = folder.stage("sal", **last.settings, judged=judged)
        return stages | {"agreement": dataclasses.replace(stages["judge"], name="agreement")}


_SAMPLING = ("rules", "max_rules", "min_class", "max_width")


def _pick(section: ConfigDict, *keys: str) -> dict[str, Any]:
    return {key: section[key] for key in keys}


def _oracle(config: ConfigDict) -> dict[str, Any]:
    """A judge on disk is another one once its files have changed."""
    judge = _pick(config.judge, "model", "dtype", "url", "batch", "max_tokens")
    on_disk = not (judge["url"] or judge["batch"]) and Path(judge["model"]).expanduser().exists()
    return judge | {"files": files_digest(Path(judge["model"]).expanduser()) if on_disk else None}


def _explainer(config: ConfigDict) -> dict[str, Any]:
    oracle = _oracle(config) if config.features.explainer == "oracle" else None
    return _pick(config.features, "explainer", "max_explained") | {
        "oracle": oracle,
        "seed": config.seed,
    }


def check_settings(config: ConfigDict) -> TrainSettings:
    """Makes the checks that need no corpus and no model."""
    if config.judge.url:
        check_endpoint_url(config.judge.url)
    if config.judge.batch and config.judge.url:
        raise InputError("set judge.url or judge.batch, not both")
    check_dtype(config.model.dtype)
    fields = set(TrainSettings.model_fields)
    recipe = {key: value for key, value in config.crosscoder.items() if key in fields}
    recipe["dtype"] = devices.resolve_dtype(recipe["dtype"])
    recipe["seed"] = config.seed if recipe["seed"] is None else recipe["seed"]
    return TrainSettings(**recipe)


def make_plan(config: ConfigDict, folder: RunFolder) -> Plan:
    """The quick checks come first, and the model's download last."""
    training, law = check_settings(config), configured_law(config.sal)
    sampling = _pick(config.traces, "prompt", "max_new_tokens", "temperature", "top_p")
    trace_settings = TraceSettings(
        **sampling, seed=config.seed, max_prompt_tokens=config.data.max_length
    )
    analyses = analysis_names.wanted(config.geometry)
    corpora = read_corpora(config)
    problems = corpora.get("traces", corpora["data"])
    tracing = (problems, trace_settings) if config.traces.generate else None
    model = load_model(
        config.model.name,
        config.model.dtype,
        revision=config.model.revision,
        stream_layers=config.model.stream_layers,
        model_shards=config.model.shards,
    )
    if config.model.random_weights:
        model = variants.with_random_weights(model, config.seed)
    texts = {name: tokenize(c, model, config.data.max_length) for name, c in corpora.items()}
    text = texts["data"]
    others = texts.get("traces", text), texts.get("spans", text)
    return Plan(config, folder, model, text, *others, training, analyses, tracing, law)
