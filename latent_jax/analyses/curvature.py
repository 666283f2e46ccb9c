"""Is the cloud of tokens more like a tree than a Gaussian cloud of the same shape is?"""

from __future__ import annotations

from latent_jax import geometry
from latent_jax.analyses.declaration import Group, analysis
from latent_jax.analyses.study import Study, defined
from latent_jax.report.panels import (
    GREY,
    Axes,
    Figure,
    Panel,
    column,
    finish,
    profile,
)
from latent_jax.report.results import Summary


def draw_cloud(axes: list[Axes], layers: list[Summary | None]) -> None:
    for ax, key in zip(axes, ("delta", "ricci"), strict=True):
        profile(ax, column(layers, key), "Tokens")
        profile(ax, column(layers, f"null_{key}"), "Matched Gaussian", GREY)


def _draw(figure: Figure, result: Summary) -> None:
    axes = figure.subplots(1, 2)
    draw_cloud(axes, result["layers"])
    finish(axes, "Gromov δ", "Ollivier–Ricci curvature")


_FIGURE = Panel(
    "Curvature",
    "Dimension and sampling move both measures, so only the distance from the Gaussian "
    "counts. Lower is more like a tree.",
    _draw,
)


@analysis(version=1, group=Group.DEFAULT, tests=["negative curvature"], figure=_FIGURE)
def curvature(study: Study) -> Summary:
    layers = study.at_spread(
        lambda layer: geometry.cloud_curvature(study.h[layer], seed=study.seed)
    )
    return {"layers": layers, "claims": [geometry.claims.negative_curvature(defined(layers))]}
