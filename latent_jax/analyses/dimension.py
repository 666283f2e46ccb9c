"""How many dimensions do the tokens use, and does that number collapse with depth?"""

from __future__ import annotations

from latent_jax import geometry
from latent_jax.analyses.declaration import Group, analysis
from latent_jax.analyses.study import Study, attempt
from latent_jax.report.panels import (
    GREEN,
    ORANGE,
    Figure,
    Panel,
    column,
    finish,
    profile,
)
from latent_jax.report.results import Summary


def _draw(figure: Figure, result: Summary) -> None:
    ax = figure.subplots()
    ordinary = result["geometry"]["ordinary"]
    profile(ax, ordinary["effective_rank"], "Effective rank")
    profile(ax, ordinary["participation_ratio"], "Participation ratio", ORANGE)
    profile(ax, column(result["two_nn"], "dimension"), "TwoNN", GREEN)
    ax.set_ylim(0)
    finish(ax, "Dimensions of ordinary tokens")


_FIGURE = Panel(
    "Dimension",
    "TwoNN measures at the scale of nearest neighbours, and the other two at that of the cloud.",
    _draw,
)


@analysis(version=1, group=Group.DEFAULT, tests=["rank collapse"], figure=_FIGURE)
def dimension(study: Study) -> Summary:
    return {
        "two_nn": [attempt(geometry.two_nn, h) for h in study.h],
        "claims": [rank_collapse(study)],
    }


def rank_collapse(study: Study) -> geometry.claims.Claim:
    ordinary = study.summary["ordinary"]["effective_rank"]
    return geometry.claims.rank_collapse(ordinary, study.summary["all"]["effective_rank"])
