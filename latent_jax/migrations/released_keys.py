"""The key that the first release would have given each job."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from latent_jax import models
from latent_jax.analyses.declaration import ANALYSES, Group
from latent_jax.oracle.settings import JudgeSettings
from latent_jax.pipeline.inputs.corpora import SPAN_TEXT, TEXT, Text
from latent_jax.pipeline.inputs.model import MODEL
from latent_jax.pipeline.plan import Job, Plan, stage_key
from latent_jax.pipeline.stage import STAGES
from latent_jax.pipeline.stages.activations import LAYERS
from latent_jax.pipeline.stages.continuations import OwnText
from latent_jax.pipeline.store.result import Result


def released_keys(plan: Plan) -> Iterator[tuple[Job, str]]:
    """In the order of the jobs. It ends early at traces that are not yet written."""
    latest: dict[str, str] = {}
    for job in plan.jobs():
        text = job.arguments.get("text")
        if job.config is not plan.config or isinstance(text, OwnText):
            continue  # The first release did no such work.
        if text and not text.about["digest"]:
            return
        settings = _settings(plan, job, latest)
        if settings is not None:
            key = _key(job.stage.name, settings)
            if job is plan.job(STAGES[job.stage.name]):
                latest[job.stage.name] = key
            yield job, key


def as_released(job: Job) -> Job:
    """The job as version 1 of every stage would do it."""
    versions = dict.fromkeys(job.versions, 1)
    key = stage_key(job.stage.name, job.depends, versions)
    result = Result(job.stage.name, job.result.folder.with_name(key))
    return dataclasses.replace(job, versions=versions, result=result)


def activations_key(plan: Plan, text: Text) -> str:
    return _key("activations", _activations(plan, text))


def _settings(plan: Plan, job: Job, latest: dict[str, str]) -> dict[str, Any] | None:
    config = plan.config
    seed = {"seed": config.seed}
    text = job.arguments.get("text", plan.value(TEXT))
    match job.stage.name:
        case "geometry":
            return _stream(plan, text) | {"prompt": 0}
        case "sample":
            return _sample(plan, text)
        case "activations":
            return _activations(plan, text)
        case "traces":
            own = _pick(config.traces, "prompt", "max_new_tokens", "temperature", "top_p") | seed
            own["problems"] = job.arguments["problems"].about["digest"]
            return own | plan.value(MODEL).identity | {"max_prompt_tokens": config.data.max_length}
        case "crosscoder":
            own = job.arguments["recipe"].settings.model_dump()
            own["buffer_tokens"] = job.depends.get("crosscoder.buffer_tokens")
            return own | {"input": activations_key(plan, text)}
        case "spans":
            own = _pick(config.features, "span_tokens") | {"tokens": _tokens(plan.value(SPAN_TEXT))}
            return own | {"input": latest["crosscoder"]}
        case "features":
            own = _pick(config.features, "explainer", "max_explained") | seed
            explainer = job.arguments["judge"]
            own["oracle"] = _judge(explainer.settings) if explainer else None
            return own | {"input": latest["spans"]}
        case "levels":
            own = _pick(config.rules, "level", "threshold")
            return own | {"tokens": _tokens(text), "input": latest["features"]}
        case "rules":
            own = _pick(config.rules, "level", "threshold", "min_support", "smoothing")
            return own | {"input": latest["levels"]}
        case "judge" if "judge" in job.depends:
            own = _pick(config.judge, "rules", "max_rules", "min_class", "max_width") | seed
            own |= _judge(plan.value(JudgeSettings))
            return own | {"bins": config.sal.bins, "input": latest["rules"]}
        case "sal" if "judge" in latest and _judged(plan).record():
            own = (
                _pick(config.sal, "bins", "threshold", "table", "column", "target_accuracy") | seed
            )
            own["table"] = dataclasses.astuple(job.arguments["gate"].law)[:-1]  # But `predictor`
            own["judged"] = _judged(plan).summary()["rounds"]
            return own | {"input": latest["judge"]}
        case name if name in ANALYSES and name != "scaling":
            own = {"input": _key("sample", _sample(plan, plan.value(TEXT)))}
            if ANALYSES[name].group is Group.CONTROL:
                own["documents"] = config.geometry.control_documents
            if name == "reasoning":
                own["prompt"] = config.geometry.reasoning_prompt
            return own
    return None  # The rest take no time to make again from these.


def _judged(plan: Plan) -> Result:
    job = plan.job(STAGES["judge"])
    assert job
    return as_released(job).result


def _key(name: str, settings: dict[str, Any]) -> str:
    return (
        f"{name}-{hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]}"
    )


def _pick(section: Any, *keys: str) -> dict[str, Any]:
    return {key: section[key] for key in keys}


def _stream(plan: Plan, text: Text) -> dict[str, Any]:
    return plan.value(MODEL).identity | {"tokens": _tokens(text)}


def _activations(plan: Plan, text: Text) -> dict[str, Any]:
    return _stream(plan, text) | {"layers": plan.value(LAYERS).numbers}


def _sample(plan: Plan, text: Text) -> dict[str, Any]:
    drawn = {"size": plan.config.geometry.sample_tokens, "seed": plan.config.seed, "prompt": 0}
    return _stream(plan, text) | drawn | {"layers": list(range(plan.value(MODEL).blocks + 1))}


def _tokens(text: Text) -> str:
    digest = hashlib.sha256(np.array([len(ids) for ids in text.documents], np.int64).data)
    for ids in text.documents:
        digest.update(ids.tobytes())
    return digest.hexdigest()


def _judge(settings: JudgeSettings) -> dict[str, Any]:
    judge = settings.model_dump(include={"model", "dtype", "url", "batch", "max_tokens"})
    path = Path(settings.model)
    on_disk = settings.runs_here and path.exists()
    return judge | {"files": models.files_digest(path) if on_disk else None}
