"""From declarations and a config to jobs: what each is handed, its key, and whether it is done."""

import dataclasses
import shutil
from collections.abc import Container, Iterable, Mapping
from typing import Any

from ml_collections import ConfigDict

from latent_jax import config as configs
from latent_jax import files
from latent_jax.pipeline.inputs.context import CONTEXT, Context
from latent_jax.pipeline.stage import (
    STAGES,
    Choice,
    Identified,
    Input,
    Source,
    Stage,
    Variant,
    call,
)
from latent_jax.pipeline.store.result import Result, Summary


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """A stage with its inputs.

    Attributes:
        depends: Every setting and identity that its result depends on, however indirectly.
        versions: Of this stage, and of all before it.
        upstream: The jobs whose results it is handed.
        config: The settings that it was planned under, which a `Variant` may have changed.
    """

    stage: Stage
    result: Result
    arguments: dict[str, Any]
    depends: dict[str, Any]
    versions: dict[str, int]
    upstream: list["Job"]
    config: ConfigDict

    def made_from(self) -> dict[str, str]:
        """The content of the results that it reads, as they are now."""
        contents = {j.result.key: j.result.content() for j in self.upstream if not j.stage.cache}
        return {key: content for key, content in contents.items() if content}

    def is_stale(self) -> bool:
        """Whether a result that it was made from has since been made again, and differs."""
        record = self.result.record()
        then = record["made_from"] if record else {}
        changed = any(then.get(key, now) != now for key, now in self.made_from().items())
        return changed or any(job.is_stale() for job in self.upstream if job.result.record())

    def is_done(self) -> bool:
        return self.result.is_whole() and not self.is_stale()

    def run(self) -> Any:
        return call(self.stage.run, self.arguments | {"output": self.result})

    def clear(self) -> None:
        """Removes a finished result that is damaged, or all its work if it is stale."""
        if not self.result.file(".json").exists() or self.is_done():
            return
        stale = self.is_stale()
        self.result.file(".json").unlink()
        for path in self.result.folder.iterdir():
            if path.is_dir() and stale:
                shutil.rmtree(path)
            elif path.name.startswith(f"{self.stage.name}."):
                path.unlink()

    def finish(self, summary: Summary, **how: Any) -> None:
        section = f"{self.stage.name}."
        own = {k.removeprefix(section): v for k, v in self.depends.items() if k.startswith(section)}
        record = {"depends": self.depends, "versions": self.versions, "made_from": self.made_from()}
        self.result.finish(files.plain(summary) | {"settings": own}, **record, **how)


def stage_key(name: str, depends: Mapping[str, Any], versions: Mapping[str, int]) -> str:
    return f"{name}-{files.digest([sorted(depends.items()), sorted(versions.items())])}"


@dataclasses.dataclass(frozen=True)
class _Resolved:
    value: Any
    depends: dict[str, Any] = dataclasses.field(default_factory=dict)
    jobs: list[Job] = dataclasses.field(default_factory=list)


class Plan:
    """Resolves each input once, when it is first asked for.

    Args:
        base: The plan that this is a variant of. They share all that the changes leave alone.
    """

    def __init__(self, config: ConfigDict, context: Context, base: "Plan | None" = None) -> None:
        self.config = config
        self.context = context
        self._base = base
        self._resolved: dict[Input, _Resolved] = {CONTEXT: _Resolved(context)}

    def value(self, declared: Input) -> Any:
        return self._resolve(declared).value

    def job(self, stage: Stage) -> Job | None:
        """None if the stage is not enabled."""
        return next(iter(self._resolve(stage).jobs), None)

    def jobs(self, stages: Iterable[Stage] | None = None) -> list[Job]:
        """The jobs of some stages or all, each after those that it reads."""
        ordered: dict[str, Job] = {}

        def visit(jobs: list[Job]) -> None:
            for job in jobs:
                if job.result.key not in ordered:
                    visit(job.upstream)
                    ordered[job.result.key] = job

        for stage in STAGES.values() if stages is None else stages:
            visit(self._resolve(stage).jobs)
        return list(ordered.values())

    def pending(self, stages: list[Stage], settled: Container[str] = ()) -> list[Job]:
        """What is left to do for these stages. An unpublished result is made only to be read.

        Args:
            settled: The keys of jobs that this command has finished, however provisionally.
        """
        wanted = {job.result.key for job in map(self.job, stages) if job}
        left = []
        for job in reversed(self.jobs(stages)):
            key = job.result.key
            if key in settled or not (key in wanted or job.stage.publishes):
                continue
            if not job.is_done() or job.stage.provisional(job.result.summary()):
                left.append(job)
                wanted.update(other.result.key for other in job.upstream)
        return left[::-1]

    def refresh(self) -> None:
        """Forgets all that rests on a stage's result, since a choice may turn on what it holds."""
        self._resolved = {
            declared: own
            for declared, own in self._resolved.items()
            if not (own.jobs or isinstance(declared, Choice))
        }

    def _resolve(self, declared: Input) -> _Resolved:
        if declared not in self._resolved:
            self._resolved[declared] = self._resolve_anew(declared)
        return self._resolved[declared]

    def _resolve_anew(self, declared: Input) -> _Resolved:
        if isinstance(declared, type):
            settings = declared.from_config(self.config)
            return _Resolved(settings, settings.deciding())
        if isinstance(declared, Variant):
            config = configs.complete(declared.changes, configs.flatten(self.config))
            own = Plan(config, self.context, self)._resolve(declared.stage)
            return _Resolved(own.value, {declared.name: own.value.key}, own.jobs)
        inputs = self._resolve_all(declared.inputs)
        if self._base and inputs.value == self._base._resolve_all(declared.inputs).value:
            return self._base._resolve(declared)
        if isinstance(declared, Choice):
            chosen = declared.choose(**inputs.value)
            if isinstance(chosen, Mapping):
                return self._resolve_all(chosen)
            return self._resolve(chosen) if chosen else _Resolved(None)
        if isinstance(declared, Source):
            value = declared.make(**inputs.value)
            if isinstance(value, Identified) and value.identity is not None:
                return _Resolved(value, dict(value.identity))
            return _Resolved(value, inputs.depends, inputs.jobs)
        if declared.enabled and not call(declared.enabled, inputs.value):
            return _Resolved(None)
        versions = {declared.name: declared.version}
        for other in inputs.jobs:
            versions |= other.versions
        result = self.context.folder.result(stage_key(declared.name, inputs.depends, versions))
        job = Job(
            declared, result, inputs.value, inputs.depends, versions, inputs.jobs, self.config
        )
        return _Resolved(result, inputs.depends, [job])

    def _resolve_all(self, inputs: Mapping[str, Input]) -> _Resolved:
        together = _Resolved({})
        for name, declared in inputs.items():
            own = self._resolve(declared)
            together.value[name] = own.value
            together.depends.update(own.depends)
            together.jobs.extend(own.jobs)
        return together
