"""Does attention cool with depth: grow sharper, as its scores spread?"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from latent_jax import geometry
from latent_jax.analyses.declaration import analysis
from latent_jax.analyses.study import Undefined, attempt
from latent_jax.pipeline.inputs.corpora import TEXT, Text
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.report.panels import (
    TOKEN_SETS,
    Figure,
    Panel,
    column,
    finish,
    profile,
)
from latent_jax.report.results import Finding, Summary

# Attention scores are held whole, for one block at a time.
_DOCUMENTS = 8
_TOKENS = 256


def _findings(result: Summary) -> Iterator[Finding]:
    if reason := result["ordinary"]["cooling"].get("undefined"):
        headline = "The paper's claim of cooling is inconclusive."
        yield Finding(headline, f"It is undefined here: {reason}.")


def _draw(figure: Figure, result: Summary) -> None:
    titles = {
        "energy": "Energy",
        "free_energy": "Free energy",
        "relative_entropy": "Relative entropy",
        "energy_scale": "Energy scale",
    }
    axes = figure.subplots(2, 2, sharex=True).ravel()
    for ax, key in zip(axes, titles, strict=True):
        for name, label in {"all": "All keys", "ordinary": "Without the first"}.items():
            heads = column(result[name]["blocks"], key)
            colour = TOKEN_SETS[name][1]
            profile(ax, heads.mean(1), label if key == "energy" else None, colour, first=1)
            depth = np.linspace(0, 1, len(heads) + 1)[1:]
            ax.fill_between(
                depth, heads.min(1), heads.max(1), color=colour, alpha=0.15, linewidth=0
            )
    finish(axes, *titles.values())


_FIGURE = Panel(
    "Attention",
    "The mean over heads, and their range. Cooling is a rising energy scale with falling "
    "entropy. Heads park weight on a document's first token, which looks like sharp "
    "attention.",
    _draw,
    height=5.4,
)


@analysis(
    version=1,
    inputs={"model": MODEL, "text": TEXT},
    tests=["cooling"],
    findings=_findings,
    needs=lambda model: [model.weights_need()],
    figure=_FIGURE,
)
def attention(model: Model, text: Text) -> Summary:
    """With and without each document's first key, where heads park the weight they don't use."""
    documents = [ids[:_TOKENS] for ids in text.documents[:_DOCUMENTS]]
    beta = model.loaded.architecture.query_scale
    result: Summary = {name: {"blocks": []} for name in TOKEN_SETS}
    for scores in model.loaded.attention_scores(documents):
        for name, own in result.items():
            own["blocks"].append(
                geometry.attention_thermodynamics(scores, beta, name == "ordinary")
            )
    for own in result.values():
        own["cooling"] = attempt(geometry.cooling, own["blocks"])
    cooling = result["ordinary"]["cooling"]
    claims = [] if isinstance(cooling, Undefined) else [geometry.claims.cooling(cooling)]
    return result | {"claims": claims}
