"""What does the shape of the model give, before any training?"""

from __future__ import annotations

from collections.abc import Iterator

from latent_jax import models
from latent_jax.analyses import controls
from latent_jax.analyses.controls import CONTROL, Control
from latent_jax.analyses.declaration import Group, analysis
from latent_jax.analyses.dimension import rank_collapse
from latent_jax.analyses.phases import jump
from latent_jax.pipeline.store.result import Result
from latent_jax.report.panels import (
    Figure,
    Panel,
    finish,
)
from latent_jax.report.results import Finding, Summary


def _findings(result: Summary) -> Iterator[Finding]:
    verdicts = " and ".join(f"{c['name']} is {c['verdict']}" for c in result["claims_untrained"])
    sentences = " ".join(claim["sentence"] for claim in result["claims_untrained"])
    yield Finding(f"With random weights, {verdicts}.", sentences)


def _draw(figure: Figure, result: Summary) -> None:
    axes = figure.subplots(1, 2)
    controls.draw_profiles(axes, result, "Random weights")
    finish(axes, "Mean Ω", "Effective rank")


_FIGURE = Panel(
    "Random weights",
    "What an untrained model of the same shape also shows is not due to training.",
    _draw,
)


@analysis(
    version=1,
    group=Group.CONTROL,
    inputs={"control": CONTROL},
    needs=controls.needs,
    findings=_findings,
    figure=_FIGURE,
)
def random_weights(output: Result, control: Control) -> Summary:
    model = models.variants.with_random_weights(control.model.loaded, control.plain.seed)
    untrained = control.again(output, model)
    claims = [jump(untrained), rank_collapse(untrained)]
    return controls.both_profiles(control.plain, untrained) | {"claims_untrained": claims}
