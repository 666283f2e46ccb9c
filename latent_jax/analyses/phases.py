"""Does Ω jump at one depth, or split into two modes?"""

from __future__ import annotations

import numpy as np

from latent_jax import geometry
from latent_jax.analyses.declaration import Group, analysis
from latent_jax.analyses.study import Study, attempt, defined
from latent_jax.report.panels import (
    GREY,
    TOKEN_SETS,
    Figure,
    Panel,
    column,
    finish,
    profile,
)
from latent_jax.report.results import Summary


def _draw(figure: Figure, result: Summary) -> None:
    axes = figure.subplots(2, 2, sharex=True).ravel()
    mean, variance, above, dip = axes
    summary = result["geometry"]
    for name, (label, colour) in TOKEN_SETS.items():
        own = result[name]
        for ax, key in (mean, "omega_mean"), (variance, "omega_var"):
            profile(ax, summary[name][key], label if ax is mean else None, colour)
            if key in own["bootstrap"]:
                ax.fill_between(
                    summary["depth"],
                    *np.transpose(own["bootstrap"][key]),
                    color=colour,
                    alpha=0.25,
                    linewidth=0,
                )
        profile(above, column(own["bimodality"], "share_above"), None, colour)
        profile(dip, column(own["bimodality"], "dip"), None, colour)
    profile(mean, column(result["rotation"], "rotated_mean"), "Ordinary, rotated", GREY)
    finish(axes, "Mean Ω", "Variance of Ω", "Share of tokens above τ_c", "Dip between two modes")


_FIGURE = Panel(
    "Phases",
    "Bands are 95% intervals over documents. A rotation keeps every distance, so the Ω that "
    "it removes belongs to the basis. A dip of 0.25 or more counts as two modes.",
    _draw,
    height=5.4,
)


@analysis(version=1, group=Group.DEFAULT, tests=["a jump in Ω", "bimodality"], figure=_FIGURE)
def phases(study: Study) -> Summary:
    result: Summary = {}
    for name in TOKEN_SETS:
        histograms = study.arrays[f"{name}_omega_histogram"]
        sums = study.arrays[f"{name}_omega_sums"]
        result[name] = {
            "bimodality": [attempt(geometry.bimodality, counts) for counts in histograms],
            "bootstrap": attempt(geometry.bootstrap_profile, sums, seed=study.seed),
        }
    (bootstrap,) = defined([result["ordinary"]["bootstrap"]])
    modes = defined(result["ordinary"]["bimodality"])
    return result | {
        "rotation": [attempt(geometry.rotation_control, h, study.seed) for h in study.h],
        "claims": [jump(study, bootstrap), geometry.claims.bimodality(modes)],
    }


def jump(study: Study, bootstrap: geometry.Bootstrap | None = None) -> geometry.claims.Claim:
    ordinary = study.summary["ordinary"]
    depth = None
    if ordinary["critical_depth"]:
        depth = geometry.critical_depth(ordinary["omega_mean"][1:])
    return geometry.claims.jump(depth, bootstrap)
