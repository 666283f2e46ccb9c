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
    with contextlib.ExitStack() as stack:
        stack.enter_context(folder.claim())
        migrations.upgrade(folder)
        publishing.mend(folder)
        if not dry_run:
            stack.enter_context(history.recording(folder, "clean"))
        plan = opening.plan_for(folder.read_config(), {}, Context(folder))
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
    at_hand = _inputs_are_at_hand(plan)
    if not (at_hand or everything):
        _log.info("The model or a corpus is missing or has changed, so residuals are kept.")
    plan = opening.plan_for(folder.read_config(), {}, Context(folder, trusting=True))
    if everything:
        migrations.adopt_leftovers(plan)
    jobs = {job.result.key for job in plan.jobs()}
    current = jobs | set(folder.read_config()["stages"].values())
    for result in folder.stored():
        stage = STAGES.get(result.name)
        if stage is None or _holds_labels(result):
            continue
        repeatable = at_hand and result.key in jobs and result.record()
        unwanted = everything and (stage.cache or result.key not in current)
        if unwanted or (stage.cache and repeatable):
            yield result.folder
        elif (result.folder / "checkpoints").exists() and result.is_whole():
            yield result.folder / "checkpoints"


def _holds_labels(result: Result) -> bool:
    return any((result.folder / f"{n}.json").exists() for n in STAGES[result.name].annotations)


def _inputs_are_at_hand(plan: Plan) -> bool:
    """Those on the Hub are taken to be."""
    saved = plan.context.folder.read_config()
    sections = [plan.value(section) for section in (DataCorpus, TraceCorpus, SpanCorpus)]
    local = [name for own in sections for name in own.sources if not on_hub(name)]
    try:
        opening.require_same_inputs(saved, migrations.recognise_model(plan))
        if Path(plan.config.model.name).is_absolute():
            _ = plan.value(MODEL).preview
    except InputError:
        return False
    return exist(local)


def _remove(path: Path) -> None:
    """A summary goes first, so that a half-removed result is never taken for a finished one."""
    for summary in path.glob("*.json"):
        summary.unlink()
    shutil.rmtree(path)
