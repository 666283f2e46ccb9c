"""The metrics stage: a caller's own functions of each layer's residuals."""

from collections.abc import Callable, Iterator

import numpy as np

from latent_jax import files
from latent_jax.analyses.study import STUDY, Study
from latent_jax.errors import InputError
from latent_jax.pipeline.inputs.context import CONTEXT, Context
from latent_jax.pipeline.inputs.corpora import TEXT, Text
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.stage import Identified, Source, stage
from latent_jax.pipeline.stages.geometry import SampleSettings
from latent_jax.report.panels import Figure, Panel, finish, plain_label, profile
from latent_jax.report.results import Finding, Part, Summary
from latent_jax.settings import Seed

Metric = Callable[[np.ndarray], float]
"""From the sampled ordinary tokens of one layer, [tokens, width], to a number."""


class _Functions(Identified):
    def __init__(
        self, model: Model, text: Text, size: SampleSettings, seed: Seed, context: Context
    ) -> None:
        sample = [model.identity, text.identity, size.sample_tokens, seed.seed]
        self.by_name: dict[str, Metric] = context.functions.get("metrics") or {}
        self.mark = context.function_mark("metrics", scope=files.digest(sample))
        self.identity = {"metric functions": self.mark}


def _findings(summary: Summary) -> Iterator[Finding]:
    for name, values in summary["metrics"].items():
        known = [value for value in values if value is not None]
        if known:
            yield Finding(
                f"Your metric '{name}' lies between {min(known):.3g} and {max(known):.3g}.",
                f"It has a value at {len(known)} of {len(values)} layers.",
            )


def _draw(figure: Figure, metrics: Summary) -> None:
    axes = figure.subplots(1, len(metrics), squeeze=False)[0]
    for ax, values in zip(axes, metrics.values(), strict=True):
        profile(ax, values)
    finish(axes, *map(plain_label, metrics))


_PANEL = Panel(
    "Your metrics",
    "Each is a function of the sampled ordinary tokens at one layer.",
    _draw,
    name="metrics",
    source=lambda results: results.summaries["metrics"]["metrics"],
)


@stage(
    "metrics",
    version=1,
    inputs={
        "study": STUDY,
        "functions": Source(
            _Functions,
            {
                "model": MODEL,
                "text": TEXT,
                "size": SampleSettings,
                "seed": Seed,
                "context": CONTEXT,
            },
        ),
    },
    part=Part.GEOMETRY,
    findings=_findings,
    figures=lambda: [_PANEL],
    command=False,
    enabled=lambda functions: functions.mark is not None,
)
def metrics(study: Study, functions: _Functions) -> Summary:
    """Each function gets its own copy of a layer, so it may change it."""
    found = {}
    for name, function in functions.by_name.items():
        values = [np.asarray(function(h.copy())) for h in study.h]
        if any(value.size != 1 or value.dtype.kind in "OSUc" for value in values):
            raise InputError(f"the metric {name!r} must return one real number for a layer")
        numbers = [float(value.item()) for value in values]
        found[str(name)] = [number if np.isfinite(number) else None for number in numbers]
    return {"metrics": found}
