"""Are the tokens a few prototypes in isotropic noise?"""

from __future__ import annotations

from latent_jax import geometry
from latent_jax.analyses.declaration import analysis
from latent_jax.analyses.study import Study, without
from latent_jax.report.panels import (
    ORANGE,
    Figure,
    Panel,
    column,
    finish,
    profile,
)
from latent_jax.report.results import Summary


def _draw(figure: Figure, result: Summary) -> None:
    axes = figure.subplots(1, 3)
    count, explained, isotropy = axes
    layers = result["layers"]
    profile(count, column(layers, "k") - 1, "Prototypes − 1")
    profile(count, column(layers, "spikes"), "Spikes", ORANGE)
    profile(explained, column(layers, "explained"))
    profile(isotropy, column(layers, "anisotropy"))
    finish(axes, "Count", "Variance between prototypes", "Anisotropy of the rest")


_FIGURE = Panel(
    "Prototype mixture",
    "k prototypes in isotropic noise would give at most k − 1 spikes, and no anisotropy.",
    _draw,
)


@analysis(version=1, figure=_FIGURE)
def prototypes(study: Study) -> Summary:
    documents = study.sample.documents
    layers = study.at_spread(
        lambda layer: geometry.prototype_mixture(study.h[layer], documents, seed=study.seed)
    )
    return {"layers": [without(mixture, "labels") for mixture in layers]}
