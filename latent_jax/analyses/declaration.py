"""How an analysis is declared. Each is a stage of its own, so adding one repeats no other."""

import dataclasses
import enum
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from latent_jax.analyses.study import STUDY, attempt
from latent_jax.pipeline.stage import Input, Stage, stage
from latent_jax.report.panels import Panel
from latent_jax.report.results import Findings, Results, Summary


class Group(enum.Enum):
    DEFAULT = enum.auto()
    """It needs only what the one pass through the model keeps."""
    OPTIONAL = enum.auto()
    """It runs when `geometry.analyses` names it, or is `all`."""
    CONTROL = enum.auto()
    """Optional too: it runs some documents through the model again, with something changed."""
    AUTOMATIC = enum.auto()
    """It runs whenever its own settings enable it."""


@dataclasses.dataclass(frozen=True)
class Analysis:
    stage: Stage
    group: Group
    tests: Sequence[str]
    findings: Findings
    panel: Panel | None


ANALYSES: dict[str, Analysis] = {}


def analysis(
    *,
    version: int,
    group: Group = Group.OPTIONAL,
    inputs: Mapping[str, Input] | None = None,
    tests: Sequence[str] = (),
    findings: Findings = lambda result: (),
    figure: Panel | None = None,
    **fields: Any,
) -> Callable[[Callable[..., Summary]], Analysis]:
    """Declares a function as the analysis of its own name.

    It returns a dict of numbers, arrays and dataclasses, with any `geometry.claims.Claim` in a
    list under `claims`. If it raises `UndefinedResult`, that is stored as its result.

    Args:
        version: Raise it whenever the same inputs would give another result.
        inputs: As for a stage. By default only `study`, a `Study`.
        tests: What the report calls the paper's claims that it tests, where it gives no verdict.
        findings: What else the report says of its result.
        figure: Its `draw` is given the result, with that of the stage `geometry` under that name.
        fields: Other fields of its `Stage`.
    """

    def declare(function: Callable[..., Summary]) -> Analysis:
        name = function.__name__
        if name in ("default", "all"):
            raise ValueError(f"{name!r} cannot be the name of an analysis")

        @functools.wraps(function)
        def run(**arguments: Any) -> Summary:
            return {"result": attempt(function, **arguments)}

        declared = stage(
            name,
            version=version,
            inputs={"study": STUDY} if inputs is None else inputs,
            publishes=(),
            command=False,
            **fields,
        )(run)
        source = functools.partial(_figure_source, name)
        panel = dataclasses.replace(figure, name=name, source=source) if figure else None
        ANALYSES[name] = Analysis(declared, group, tests, findings, panel)
        return ANALYSES[name]

    return declare


def _figure_source(name: str, results: Results) -> Summary | None:
    result = results.summaries["analyses"]["results"].get(name)
    if result is None or "undefined" in result or "geometry" not in results.summaries:
        return None
    return result | {"geometry": results.summaries["geometry"]}
