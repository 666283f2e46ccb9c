"""Does a prompt to reason step by step shift Ω?"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from latent_jax import geometry
from latent_jax.analyses import controls
from latent_jax.analyses.controls import CONTROL, Control
from latent_jax.analyses.declaration import Group, analysis
from latent_jax.pipeline.store.result import Result
from latent_jax.report.panels import (
    BLUE,
    GREY,
    Figure,
    Panel,
    finish,
    profile,
)
from latent_jax.report.results import Finding, Summary
from latent_jax.settings import Settings


class ReasoningSettings(Settings):
    section = "geometry"

    reasoning_prompt: str = "Work through this problem one step at a time.\n\n"
    """What the analysis `reasoning` puts before each problem."""


def _findings(result: Summary) -> Iterator[Finding]:
    layer = max(range(len(result["shift"])), key=lambda index: abs(result["shift"][index]))
    yield Finding(
        f"A reasoning prompt {'shifts' if result['significant'] else 'does not measurably shift'} "
        "Ω.",
        f"Over {result['documents']} problems, the largest shift of its mean is "
        f"{result['shift'][layer]:+.4f}, at layer {layer} (p = {result['p_value'][layer]:.2g}).",
    )


def _draw(figure: Figure, result: Summary) -> None:
    axes = figure.subplots(1, 2)
    mean, variance = axes
    profile(mean, result["shift"])
    mean.fill_between(
        result["geometry"]["depth"],
        *np.transpose(result["interval"]),
        color=BLUE,
        alpha=0.25,
        linewidth=0,
    )
    profile(variance, result["variance_shift"])
    for ax in axes:
        ax.axhline(0, color=GREY, linestyle=":")
    finish(axes, "Shift of mean Ω", "Shift of its variance")


_FIGURE = Panel(
    "A reasoning prompt",
    "The same tokens of the same problems, with the prompt minus without it. The band is a "
    "95% interval over problems.",
    _draw,
)


@analysis(
    version=1,
    group=Group.CONTROL,
    inputs={"control": CONTROL, "settings": ReasoningSettings},
    needs=controls.needs,
    findings=_findings,
    figure=_FIGURE,
)
def reasoning(output: Result, control: Control, settings: ReasoningSettings) -> Summary:
    """The prompt follows any BOS token. Both sides are measured on the same tokens of a problem."""
    model = control.model.loaded
    prompt = np.array(model.tokenizer.encode_plain(settings.reasoning_prompt), np.int32)
    room = max(model.architecture.context - len(prompt), 1)
    plain = control.plain
    documents = [ids[:room] for ids in control.text.documents]
    if max(map(len, control.text.documents)) > room:
        plain = control.again(output, model, documents)
    start = len(model.tokenizer.encode(""))
    longer = [np.insert(ids, start, prompt) for ids in documents]
    prompted = control.again(output, model, longer, len(prompt))
    before = plain.arrays["ordinary_omega_sums"]
    after = prompted.arrays["ordinary_omega_sums"]
    return vars(geometry.paired_shift(before, after, seed=plain.seed))
