"""The one runner: does what a command still needs, and keeps the folder's top current."""

from __future__ import annotations

import contextlib
import importlib.metadata
import logging
import os
import platform
import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from latent_jax import config as configs
from latent_jax import devices, hosts, migrations, report
from latent_jax.errors import AwaitingAnswers, DamagedFile, InputError
from latent_jax.pipeline import multihost, opening, publishing, residuals, resources, timing
from latent_jax.pipeline.catalogue import STAGES, commands
from latent_jax.pipeline.inputs.context import Context
from latent_jax.pipeline.inputs.judge import ROLES
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.plan import Job, Plan
from latent_jax.pipeline.stage import Place, Stage, call
from latent_jax.pipeline.store import history
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.pipeline.store.result import Summary
from latent_jax.report.results import Part
from latent_jax.settings import Saving

_log = logging.getLogger(__name__)
_LIBRARIES = "latent-jax jax jaxlib flax optax orbax-checkpoint numpy tokenizers transformers"


def run(
    command: str,
    config: configs.Config,
    workdir: str | os.PathLike[str],
    *,
    switch_inputs: bool = False,
    functions: Mapping[str, Any] | None = None,
) -> Path:
    """Does what `latent-jax COMMAND` does, logs its findings, and returns the report's path.

    Args:
        config: The settings to change. All others are the folder's own.
        switch_inputs: Whether the folder may be pointed at another model or corpus.
        functions: The `judge` and `metrics` of `audit`.

    Raises:
        AwaitingAnswers: When requests have been written to batch files.
    """
    started = time.time()
    stages = _stages_of(command)
    named = configs.flatten(config)
    folder = RunFolder(workdir)
    launch = {key: value for key, value in named.items() if key.startswith("hosts.")}
    team = multihost.HostSettings.from_config(configs.complete(launch))
    if team.coordinator:
        hosts.connect(team.coordinator, team.count, team.index)
    devices.cache_compilations()
    if not hosts.leads():
        with contextlib.suppress(multihost.Dismissed):
            _follow(folder)
        return folder.report
    with (
        multihost.leading(),
        opening.opened(folder, named, functions or {}, switch_inputs) as (plan, changed),
        history.recording(folder, command, changed, started) as entry,
    ):
        _Run(plan, _enabled(plan, stages), entry).to_the_end()
    return folder.report


def dry_run(
    command: str, config: configs.Config, workdir: str | os.PathLike[str] | None = None
) -> dict[Place, resources.Sizes]:
    """Logs, and returns in bytes, what `latent-jax COMMAND` would need on this machine.

    It also logs how long each stage would take. With a `workdir`, its settings count, and what it
    holds is not needed again.
    """
    with tempfile.TemporaryDirectory() as nowhere:
        folder = RunFolder(workdir or nowhere)
        context = Context(folder, estimating=True)
        plan = opening.plan_for(migrations.remembered(folder), configs.flatten(config), context)
        jobs = plan.pending(_enabled(plan, _stages_of(command)))
    sizes = resources.estimate(jobs)
    costs = list(resources.other_costs(jobs))
    times = timing.estimate(plan, _in_passes(jobs))
    about = publishing.describe(plan)
    _log.info(report.describe_needs(about, devices.describe(), sizes, times, costs))
    try:
        resources.require_room(jobs, folder.path if folder.exists else Path())
    except (InputError, OSError) as refusal:
        _log.info(f"Here it would be refused: {refusal}.")
    return sizes


def _in_passes(jobs: list[Job]) -> list[list[Job]]:
    """Each job alone, or with those that share its pass through the model."""
    groups: list[list[Job]] = []
    for job in jobs:
        passes = (group for group in groups if group[0].stage.reads_pass)
        if shared := next((group for group in passes if _shares_pass(job, group[0])), None):
            shared.append(job)
        else:
            groups.append([job])
    return groups


def _stages_of(command: str) -> list[Stage]:
    if command not in commands():
        raise InputError(f"the command must be one of {', '.join(commands())}, not {command!r}")
    return commands()[command]


def _enabled(plan: Plan, stages: list[Stage]) -> list[Stage]:
    """Those that the settings enable, and those that their work brings along."""
    enabled = [stage for stage in stages if plan.job(stage)]
    if not enabled:
        raise InputError(f"{stages[0].name} is off under these settings. {stages[0].help}")
    pending = plan.pending(enabled)
    brought = [other for job in pending for other in call(job.stage.brings, job.arguments)]
    # They go before all that may pause for a judge, but geometry should not wait for them.
    first = [stage for stage in enabled if stage.part is Part.GEOMETRY]
    return list(dict.fromkeys([*first, *brought, *enabled]))


def _follow(folder: RunFolder) -> None:
    """What the other hosts do. Host 0 sends its settings and memory, so that all plan alike."""
    for message in multihost.calls():
        plan = opening.plan_for(message, {}, Context(folder, trusting=True))
        job = plan.job(STAGES[message["stage"]])
        assert job
        job.run()
        plan.value(MODEL).release()


class _Run:
    """One command on an open folder."""

    def __init__(self, plan: Plan, stages: list[Stage], entry: history.Entry) -> None:
        self._plan = plan
        self._stages = stages
        self._entry = entry
        self._folder = plan.context.folder
        self._finished: set[str] = set()
        self._restarted: set[Path] = set()
        entry.spent = plan.value(ROLES).spent

    def to_the_end(self) -> None:
        self._prepare()
        publishing.publish(self._plan)
        shown = [job.stage for job in self._plan.jobs(self._stages) if job.stage.publishes]
        steps = list(dict.fromkeys([*shown, *self._stages]))
        try:
            for stage, following in zip(steps, [*steps[1:], steps[-1]], strict=True):
                self._complete(stage)
                if stage.part is not following.part:  # A later part may take hours.
                    publishing.write_report(self._folder)
        except (AwaitingAnswers, InputError):
            if self._folder.read_config()["files"]:
                publishing.write_report(self._folder)
            raise
        _log.info(f"\nReport: {publishing.write_report(self._folder)}")

    def _prepare(self) -> None:
        """Finds what faults it can before any long work, and before the settings are saved."""
        if warning := devices.unused_gpu_warning():
            _log.warning(warning)
        _log.info(report.describe_inputs(publishing.describe(self._plan)))
        jobs = self._left(self._stages)
        resources.require_room(jobs, self._folder.path)
        for cost in resources.other_costs(jobs):
            _log.info(cost)
        for job in jobs:
            call(job.stage.prepare, job.arguments)
        self._plan.value(MODEL).keep_tokenizer()

    def _left(self, stages: list[Stage]) -> list[Job]:
        return self._plan.pending(stages, settled=self._finished)

    def _complete(self, stage: Stage) -> None:
        while jobs := self._left([stage]):
            try:
                self._do(jobs[0])
            except DamagedFile as damage:
                self._discard(damage)
            for model in self._plan.value(MODEL), jobs[0].arguments.get("model"):
                if isinstance(model, Model):
                    model.release()
            self._plan.refresh()
            publishing.publish(self._plan)
            self._entry.save()
        if stage.publishes:
            for finding in stage.findings(self._folder.results().summaries[stage.name]):
                _log.info(f"\n{finding.as_text()}")

    def _do(self, job: Job) -> None:
        left = self._left(self._stages)
        resources.require_room(left, self._folder.path)
        started = time.monotonic()
        if job.stage.reads_pass:
            sharing = [other for other in left if _shares_pass(other, job)]
            self._do_pass(sharing, started)
            return
        job.clear()
        if job.stage.on_every_host:
            memory = self._plan.context.memory
            settings = job.config.to_dict()
            multihost.call_in({"stage": job.stage.name, "config": settings, "memory": memory})
        summary = job.run()
        self._finish(job, summary, time.monotonic() - started)

    def _do_pass(self, jobs: list[Job], started: float) -> None:
        model = jobs[0].arguments["model"].loaded
        text = jobs[0].arguments["text"]
        consumers = []
        for job in jobs:
            job.clear()
            consumers.append(job.run())
        save_every = self._plan.value(Saving).save_every_seconds
        medians = residuals.run_model(
            model, text.documents, consumers, save_every, known_medians=text.median_norms()
        )
        shared = time.monotonic() - started
        for job, consumer in zip(jobs, consumers, strict=True):
            resumed = time.monotonic()
            summary = consumer.finish() | {"median_norm": medians}
            self._finish(job, summary, shared + time.monotonic() - resumed)

    def _finish(self, job: Job, summary: Summary, seconds: float) -> None:
        from latent_kernels.backends import backends_used

        libraries = {name: importlib.metadata.version(name) for name in _LIBRARIES.split()}
        job.finish(
            {"seconds": seconds} | summary,
            date=history.date(time.time()),
            libraries={"python": platform.python_version(), **libraries},
            devices=devices.kinds(),
            kernels=backends_used(),
        )
        self._plan.context.keep_marks(job.depends)
        self._finished.add(job.result.key)
        self._entry.computed.append(job.stage.name)

    def _discard(self, damage: DamagedFile) -> None:
        """Gives up the unfinished work that a damaged file is part of, so that it is done again."""
        path = damage.path.resolve()
        stages = self._folder.stages.resolve()
        parts = path.relative_to(stages).parts if path.is_relative_to(stages) else ()
        work = stages.joinpath(*parts[:2])
        if len(parts) < 2 or not work.is_dir() or work in self._restarted or hosts.count() > 1:
            raise damage
        _log.warning(f"{damage.path} is damaged, so that work is done again.")
        self._restarted.add(work)
        shutil.rmtree(work)


def _shares_pass(job: Job, other: Job) -> bool:
    if not job.stage.reads_pass:
        return False
    return all(job.arguments[name] is other.arguments[name] for name in ("model", "text"))
