"""The geometry that the model's own predictions give to the stream: the Fisher metric."""

from __future__ import annotations

import dataclasses

from latent_jax import geometry
from latent_jax.analyses.curvature import draw_cloud
from latent_jax.analyses.declaration import analysis
from latent_jax.analyses.study import STUDY, Study, defined
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.report.panels import (
    Figure,
    Panel,
    column,
    finish,
    profile,
)
from latent_jax.report.results import Summary


def _draw(figure: Figure, result: Summary) -> None:
    axes = figure.subplots(2, 3, sharex=True).ravel()
    trace, share, scalar, bend, *cloud = axes
    profile(trace, column(result["metric"], "scaled_trace"))
    profile(share, column(result["metric"], "principal_share"))
    profile(scalar, column(result["geodesic"], "scalar_curvature"))
    profile(bend, column(result["geodesic"], "deviation"))
    draw_cloud(cloud, result["curvature"])
    finish(
        axes,
        "‖h‖² Tr g / d",
        "Share of Tr g on 8 principal axes",
        "Scalar curvature",
        "A geodesic's bend",
        "Gromov δ",
        "Ollivier–Ricci curvature",
    )


_FIGURE = Panel(
    "Fisher metric",
    "The model's own head, applied at each layer. Scalar curvature and the geodesic lie in "
    "the plane of the two leading principal axes, where an unconstrained softmax has 0.5.",
    _draw,
    height=5.4,
)


@analysis(
    version=1,
    inputs={"study": STUDY, "model": MODEL},
    needs=lambda model: [model.weights_need()],
    figure=_FIGURE,
)
def fisher(study: Study, model: Model) -> Summary:
    head = model.loaded.head
    h = study.h
    seed = study.seed
    clouds = study.at_spread(lambda layer: geometry.cloud_curvature(h[layer], head, seed=seed))
    claim = geometry.claims.negative_curvature(defined(clouds))
    return {
        "metric": study.at_spread(lambda layer: geometry.fisher_summary(head, h[layer], seed=seed)),
        "geodesic": study.at_spread(lambda layer: geometry.fisher_geodesic(head, h[layer])),
        "curvature": clouds,
        "claims": [dataclasses.replace(claim, name=f"{claim.name} (Fisher)")],
    }
