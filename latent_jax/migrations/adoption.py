"""Moves the first release's results under today's keys, once each is known to be whole."""

import contextlib
import math
from pathlib import Path

import numpy as np
import safetensors

from latent_jax import config as configs
from latent_jax import files
from latent_jax.errors import DamagedFile, InputError
from latent_jax.migrations import memory
from latent_jax.migrations.released_keys import activations_key, as_released, released_keys
from latent_jax.pipeline import publishing
from latent_jax.pipeline.inputs.context import Context
from latent_jax.pipeline.plan import Job, Plan
from latent_jax.pipeline.stage import STAGES
from latent_jax.pipeline.stages.counting import write_levels
from latent_jax.pipeline.store import history
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.pipeline.store.result import ABOUT, Result, Summary
from latent_jax.report.results import without_folders

_TOKEN_FILES = (".npz", ".values", ".ordinary")
_UNPUBLISHED_FILES = {
    "activations": _TOKEN_FILES,
    "sample": _TOKEN_FILES,
    "traces": (".jsonl",),
    "spans": (".parquet",),
    "levels": (".npz",),
}


def upgrade(folder: RunFolder) -> None:
    """Adopts what the folder shows, from its own word: the model and corpus may have gone."""
    saved = memory.remembered(folder)
    if not saved or "memory" in saved:
        return
    memory.link_answers(folder)
    keys = dict(saved["stages"])
    if "analyses" in keys:
        parts = memory.summary_of(folder, keys["analyses"]).get("settings", {}).get("inputs", ())
        keys |= {folder.result(key).name: key for key in parts}
    context = Context(folder, memory.memory_of(folder, saved, keys), trusting=True)
    config = configs.with_whole_paths(configs.complete(saved["config"]))
    plan = Plan(config, context)
    made_by = {"libraries": saved["versions"], "devices": saved["devices"]}
    for name, stage in STAGES.items():
        job = plan.job(stage) if name in keys else None
        if job:
            keys[name] = _adopt(job, folder.result(keys[name]), folder.path, **made_by)
            plan.refresh()
    publishing.describe(plan)  # Settles what is remembered of the model and corpora.
    inputs = context.memory["inputs"]
    context.memory["inputs"] = {name: own for name, own in inputs.items() if "asked" in own}
    context.memory["released_model"] = memory.evidence_of_model(folder, saved, keys, plan)
    context.memory["released"] = [result.key for result in folder.stored() if not result.record()]
    shown = {name: keys[name] for name in saved["stages"]}
    folder.write_config(
        saved | {"config": config.to_dict(), "stages": shown, "memory": context.memory}
    )


def adopt_leftovers(plan: Plan) -> None:
    """Adopts results under other settings, and unfinished ones, when those settings return."""
    folder = plan.context.folder
    left = {
        key for key in plan.context.memory.get("released", ()) if (folder.stages / key).exists()
    }
    names = {folder.result(key).name for key in left}
    if not any(job.stage.name in names and not job.result.folder.exists() for job in plan.jobs()):
        return
    with contextlib.suppress(InputError):  # Without the tokens no old key is known, or needed.
        for job, key in released_keys(plan):
            if key not in left or as_released(job).result.folder.exists():
                continue
            if job.stage.name == "crosscoder":
                _rename_source(
                    folder.result(key), activations_key(plan, job.arguments["text"]), job
                )
            _adopt(job, folder.result(key), None, libraries={}, devices=[])
            if job.stage.name == "traces":
                plan.refresh()
                adopt_leftovers(plan)
                break


def _adopt(job: Job, old: Result, top: Path | None, **made_by: object) -> str:
    """Returns the new key. A result that is not whole gets no record, and is made again."""
    job = as_released(job)
    new = job.result
    if old.folder.exists() and not new.folder.exists():
        old.folder.rename(new.folder)
    if top and not new.record():
        _restore(new, Result(new.name, top))
    if new.record() or not _is_whole(new, ".json"):
        return new.key
    suffixes = _UNPUBLISHED_FILES.get(new.name, job.stage.publishes)
    if not all(_is_whole(new, suffix) for suffix in suffixes):
        return new.key
    summary = {key: item for key, item in new.summary().items() if key not in ABOUT}
    if new.name == "rules":
        stored = new.arrays()
        total = job.depends["crosscoder.features"]
        write_levels(new, stored["levels"], stored["features"], total)
    kernels = summary.pop("kernels", {})
    date = history.date(new.file(".json").stat().st_mtime)
    job.finish(without_folders(summary), date=date, kernels=kernels, **made_by)
    return new.key


def _restore(stored: Result, published: Result) -> None:
    """A stored file that is damaged or gone is replaced by its copy at the top of the folder."""
    for suffix in STAGES[stored.name].publishes:
        if not _is_whole(stored, suffix) and _is_whole(published, suffix):
            files.copy(published.file(suffix), stored.file(suffix))
    for name in STAGES[stored.name].annotations:
        if (published.folder / f"{name}.json").exists():
            files.copy(published.folder / f"{name}.json", stored.folder / f"{name}.json")


def _is_whole(result: Result, suffix: str) -> bool:
    """The first release kept no checksums, so each kind of file is opened."""
    path = result.file(suffix)
    try:
        match suffix:
            case ".json":
                result.summary()
            case ".npz":
                result.arrays()
            case ".parquet":
                result.table()
            case ".safetensors":
                safetensors.safe_open(path, "numpy")
            case ".jsonl":
                return path.read_bytes().count(b"\n") == result.summary()["written"]
            case _:
                return path.stat().st_size == _token_bytes(result.summary(), suffix)
    except (OSError, DamagedFile, safetensors.SafetensorError):
        return False
    return True


def _token_bytes(summary: Summary, suffix: str) -> int:
    if suffix == ".ordinary":
        return math.prod(summary["shape"][:2])
    return math.prod(summary["shape"]) * np.dtype(summary["dtype"]).itemsize


def _rename_source(old: Result, source: str, job: Job) -> None:
    """A checkpoint of training from the model names what it read, by a key."""
    for file in old.folder.glob("checkpoints/*/run/metadata"):
        renamed = file.read_text("utf-8").replace(source, as_released(job).result.key)
        files.write_bytes(file, renamed.encode())
