"""Do clusters of tokens last over several layers, as the paper's Transient Class Objects do?"""

from __future__ import annotations

import collections
from collections.abc import Iterator

from latent_jax import geometry, models
from latent_jax.analyses import controls
from latent_jax.analyses.controls import CONTROL, Control
from latent_jax.analyses.declaration import Group, analysis
from latent_jax.pipeline.store.result import Result
from latent_jax.report.panels import (
    GREEN,
    GREY,
    Figure,
    Panel,
    finish,
    profile,
)
from latent_jax.report.results import Finding, Summary

PERTURBATION = 0.05
"""The length of the change to each token's embedding, as a share of its own."""

_TOKENS_SHOWN = 12


def _findings(result: Summary) -> Iterator[Finding]:
    held = sum(bool(item["holds"]) for item in result["objects"])
    yield Finding(
        f"Transient Class Objects: {held} of {len(result['objects'])} lasting clusters.",
        f"An object keeps {1 - result['delta']:.0%} of its held-out tokens over three layers or "
        "more, also when the input is perturbed, and contracts.",
    )


def _draw(figure: Figure, result: Summary) -> None:
    axes = figure.subplots(1, 2)
    clusters, spans = axes
    found = result["objects"]
    profile(clusters, result["clusters"])
    blocks = len(result["clusters"]) - 1
    for number, item in enumerate(found, 1):
        depths = item["first"] / blocks, item["last"] / blocks
        spans.hlines(number, *depths, color=GREEN if item["holds"] else GREY, linewidth=3)
    spans.set(xlim=(0, 1), ylim=(len(found) + 1, 0), ylabel="Candidate")
    finish(axes, "Clusters", "Depth intervals")


_FIGURE = Panel(
    "Transient Class Objects",
    "Clusters that last three layers or more. Green ones meet all three conditions on "
    "held-out tokens. The table below has their scores and tokens.",
    _draw,
    details="objects.html",
)


@analysis(
    version=1,
    group=Group.CONTROL,
    inputs={"control": CONTROL},
    needs=controls.needs,
    findings=_findings,
    figure=_FIGURE,
)
def objects(output: Result, control: Control) -> Summary:
    plain = control.plain
    noisy = models.variants.with_noisy_embedding(control.model.loaded, PERTURBATION, plain.seed)
    rows, h, perturbed = controls.common_tokens(plain, control.again(output, noisy))
    documents = plain.sample.documents[rows]
    positions = plain.sample.positions[rows]
    found = geometry.transient_class_objects(h, documents, perturbed, seed=plain.seed)

    described = []
    for item in found.objects:
        ids = [control.text.documents[documents[row]][positions[row]] for row in item.members]
        common = collections.Counter(ids).most_common(_TOKENS_SHOWN)
        tokens = [(control.model.tokenizer.decode([id_]), count) for id_, count in common]
        described.append(vars(item) | {"members": len(item.members), "tokens": tokens})
    others = {"objects": described, "perturbation": PERTURBATION, "tokens": len(rows)}
    return vars(found) | others
