"""`latent-jax clean`: frees the disk. Paid answers, batch files and sheets' labels always stay."""

import contextlib
import logging
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from latent_jax import files, migrations
from latent_jax.errors import InputError
from latent_jax.pipeline import opening, publishing
from latent_jax.pipeline.catalogue import STAGES
from latent_jax.pipeline.inputs.context import Context, exist
from latent_jax.pipeline.inputs.model import MODEL
from latent_jax.pipeline.plan import Plan
from latent_jax.pipeline.store import history
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.pipeline.store.result import Result
from latent_jax.report.results import size_in_words
from latent_jax.text.settings import DataCorpus, SpanCorpus, TraceCorpus
from latent_jax.text.sources import on_hub

_log = logging.getLogger(__name__)


def clean(
    workdir: str | os.PathLike[str], dry_run: bool = False, everything: bool = False
) -> dict[Path, int]:
    """Removes stored residuals and the checkpoints of finished training, and returns their sizes.

    Residuals stay if the model or a corpus is no longer there to give them again.

    Args:
        dry_run: Removes nothing.
        everything: Also removes those residuals, and all the work under other settings.
    """
    folder = RunFolder.existing(workdir)
    is_current = "memory" in folder.read_config()
    if dry_run and not is_current:
        raise InputError(f"cleaning would first upgrade {workdir}, so it has no dry run yet")
    with contextlib.ExitStack() as stack:
        if not dry_run:
            stack.enter_context(opening.held(folder))
            stack.enter_context(history.recording(folder, "clean"))
        plan = opening.as_remembered(folder)
        if not is_current:
            publishing.publish(plan)
            publishing.write_report(folder)
        sizes = {path: files.disk_use(path) for path in _removable(plan, everything)}
        for path, size in sizes.items():
            _log.info(f"{size_in_words(size):>10}  {path.relative_to(folder.path)}")
            if not dry_run:
                _remove(path)
    verb = "Would free" if dry_run else "Freed"
    _log.info(f"{verb} {size_in_words(sum(sizes.values()))}.")
    return sizes


def _removable(plan: Plan, everything: bool) -> Iterator[Path]:
    folder = plan.context.folder
    jobs = plan.jobs()
    current = {job.result.key for job in jobs} | set(folder.read_config()["stages"].values())
    # Stopped work must resume on the very residuals that it began with.
    stopped = [job for job in jobs if job.result.folder.exists() and not job.result.record()]
    in_use = {own.result.key for job in stopped for own in [job, *job.upstream]}
    repeatable = current - in_use
    if not everything and not _inputs_are_at_hand(folder):
        _log.info("The model or a corpus is missing or has changed, so residuals are kept.")
        repeatable = set()
    for result in folder.stored():
        stage = STAGES.get(result.name)
        if stage is None or _holds_labels(result) or _may_be_current(result, plan):
            continue
        unwanted = everything and (stage.cache or result.key not in current)
        if unwanted or (stage.cache and result.key in repeatable):
            yield result.folder
        elif (result.folder / "checkpoints").exists() and result.is_whole():
            yield result.folder / "checkpoints"


def _may_be_current(result: Result, plan: Plan) -> bool:
    """Work that an earlier release left unfinished does not say what its settings are."""
    released = plan.context.memory.get("released", ())
    return result.key in released and not result.file(".json").exists()


def _holds_labels(result: Result) -> bool:
    return any((result.folder / f"{n}.json").exists() for n in STAGES[result.name].annotations)


def _inputs_are_at_hand(folder: RunFolder) -> bool:
    """A model from the Hub is, if it is in the cache. A dataset on the Hub is taken to be."""
    from huggingface_hub import try_to_load_from_cache

    saved = folder.read_config()
    plan = opening.plan_for(saved, {}, Context(folder))
    name = plan.config.model.name
    sections = [plan.value(section) for section in (DataCorpus, TraceCorpus, SpanCorpus)]
    if not exist(source for own in sections for source in own.sources if not on_hub(source)):
        return False
    try:
        plan = migrations.recognise_model(plan)
        opening.require_same_inputs(saved, plan)
        if exist([name]):
            return bool(plan.value(MODEL).preview)
        revision = plan.value(MODEL).revision
        return isinstance(try_to_load_from_cache(name, "config.json", revision=revision), str)
    except ValueError:  # Ours, or the Hub's for a name that is a path
        return False


def _remove(path: Path) -> None:
    """A summary goes first, so that a half-removed result is never taken for a finished one."""
    for summary in path.glob("*.json"):
        summary.unlink()
    shutil.rmtree(path)
