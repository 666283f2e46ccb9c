"""How a stage is declared. Its command, key, dry run and published files all follow from that.

A stage's function is handed `output` and the inputs that it declares, and nothing else.
docs/extending.md has an example, and says what each kind of input gives it and its key.
"""

import dataclasses
import enum
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from latent_jax.pipeline.store.result import Summary
from latent_jax.report.panels import Panel
from latent_jax.report.results import Findings, Part
from latent_jax.settings import Settings

type Input = type[Settings] | Stage | Source | Choice | Variant


class Place(enum.StrEnum):
    DEVICE = "Memory of each device"
    HOST = "Memory of the host"
    DISK = "Disk"


class Need(NamedTuple):
    """Bytes that a stage takes. If they don't fit and there is `advice`, the run is refused."""

    place: Place
    what: str
    size: int
    advice: str = ""


@dataclasses.dataclass(frozen=True, eq=False)
class Stage:
    """A step of a run. Its functions, such as `run`, name only the inputs they read.

    Attributes:
        run: Writes any files through `output`, and returns a summary that JSON can hold. Or it
            returns a `residuals.Consumer`, to be shown the pass of its `model` over its `text`.
        version: Raise it whenever the same inputs would give another result.
        publishes: The suffixes of the files that appear at the top of the run folder.
        part: The part of the report that shows its `findings` and `figures`.
        annotations: Findings on JSON files that other commands add to the stage's folder.
        command: Whether `latent-jax NAME` runs it. Its docstring's first line is the help.
        reads_pass: Whether `run` returns a consumer.
        on_every_host: Whether all the hosts of a job call `run` together.
        cache: Whether its files only save time, so that `latent-jax clean` may remove them.
        provisional: Whether a summary is of work that a later command may take further.
        enabled: Whether the stage is part of a run. If not, those that read it get None.
        needs: What it takes of the machine, and sentences on what else it costs.
        brings: Other stages that a command does too, if it has to do this one.
        prepare: Called before the run's first stage, so that a fault shows before any long work.
    """

    name: str
    run: Callable[..., Any]
    version: int
    inputs: Mapping[str, Input]
    publishes: tuple[str, ...] = (".json",)
    part: Part = Part.OTHER
    findings: Findings = lambda summary: ()
    figures: Callable[[], Iterable[Panel]] = tuple
    annotations: Mapping[str, Findings] = dataclasses.field(default_factory=dict)
    command: bool = True
    reads_pass: bool = False
    on_every_host: bool = False
    cache: bool = False
    provisional: Callable[[Summary], bool] = lambda summary: False
    enabled: Callable[..., bool] | None = None
    needs: Callable[..., Iterable[Need | str]] = lambda: ()
    brings: Callable[..., Iterable["Stage"]] = lambda: ()
    prepare: Callable[..., None] = lambda: None

    @property
    def help(self) -> str:
        return (self.run.__doc__ or "").partition("\n")[0]

    def reading(self, **inputs: Input) -> "Stage":
        """The same work on other inputs, kept in `stages/` alone."""
        return dataclasses.replace(self, inputs={**self.inputs, **inputs}, publishes=())


class Identified:
    """An input that keys know by what it is, not by the settings that name it."""

    identity: Mapping[str, Any] | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """Something that is made from its inputs while a run is planned, so it must be quick."""

    make: Callable[..., Any]
    inputs: Mapping[str, Input]


@dataclasses.dataclass(frozen=True, eq=False)
class Choice:
    """`choose` returns the input that this one stands for, or a dict of several, or None."""

    choose: Callable[..., Any]
    inputs: Mapping[str, Input]


@dataclasses.dataclass(frozen=True, eq=False)
class Variant:
    """A stage, and all the work before it, under other settings. Its result is not published."""

    name: str
    stage: Stage
    changes: Mapping[str, Any]


STAGES: dict[str, Stage] = {}
"""Every declared stage. Each comes after those that it reads."""


def stage(name: str, **fields: Any) -> Callable[[Callable[..., Any]], Stage]:
    """Declares a function as the `run` of a `Stage` with these fields."""

    def declare(run: Callable[..., Any]) -> Stage:
        taken = name in STAGES and STAGES[name].run.__module__ != run.__module__
        if taken or not name.isidentifier() or name in ("audit", "config"):
            raise ValueError(f"{name!r} is taken, or cannot be the name of a stage")
        STAGES[name] = Stage(name, run, **fields)
        return STAGES[name]

    return declare


def source(**inputs: Input) -> Callable[[Callable[..., Any]], Source]:
    return lambda make: Source(make, inputs)


def choice(**inputs: Input) -> Callable[[Callable[..., Any]], Choice]:
    return lambda choose: Choice(choose, inputs)


def call(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """Calls a function with those of the arguments that it names."""
    return function(**{name: arguments[name] for name in inspect.signature(function).parameters})


def commands() -> dict[str, list[Stage]]:
    """The stages that each command ends in."""
    shown = [own for part in Part for own in STAGES.values() if own.part is part and own.publishes]
    single = {name: [own] for name, own in STAGES.items() if own.command}
    geometry = [own for own in shown if own.part is Part.GEOMETRY]
    return {"audit": shown, **single, "geometry": geometry}
