"""Does each block shrink the directions that lie across the leading ones?"""

from __future__ import annotations

from latent_jax import geometry
from latent_jax.analyses.declaration import Group, analysis
from latent_jax.analyses.study import Study
from latent_jax.report.panels import (
    GREEN,
    GREY,
    ORANGE,
    Figure,
    Panel,
    finish,
    profile,
)
from latent_jax.report.results import Summary


def _draw(figure: Figure, result: Summary) -> None:
    axes = figure.subplots(1, 3)
    gain, trace, fit = axes
    first = result["first_layer"]
    normalised = result["normalised"]
    profile(gain, result["raw"]["q"], "Raw", first=first + 1)
    profile(gain, normalised["q"], "At unit variance", ORANGE, first=first + 1)
    profile(gain, normalised["q_held_out"], "The same, held out", GREEN, first=first + 1)
    gain.axhline(1, color=GREY, linestyle=":")
    gain.set_yscale("log")
    profile(trace, normalised["trace"], "Measured", first=first)
    profile(trace, normalised["step_bound"], "Bound of one step", ORANGE, first=first + 1)
    if normalised["bound"]:
        profile(trace, normalised["bound"], "Bound (18)", GREEN, first=first)
    trace.set_yscale("log")
    profile(fit, result["held_out_fit"], "Held-out R²", first=first + 1)
    profile(fit, result["leak_share"], "Leak", ORANGE, first=first + 1)
    finish(axes, "Transverse gain q", "Tr C⊥ at unit variance", "The linear map")


_FIGURE = Panel(
    "Transverse contraction",
    "Each layer is regressed on the one before. The paper's hypothesis needs q under 1, a "
    "good fit and no leak. Bound (18) exists only if every q is under 1.",
    _draw,
)


@analysis(version=1, group=Group.DEFAULT, tests=["contraction"], figure=_FIGURE)
def contraction(study: Study) -> Summary:
    """Over the outputs of the blocks."""
    found = geometry.transverse_contraction(study.h[1:], study.sample.documents, seed=study.seed)
    return {"first_layer": 1, **vars(found), "claims": [geometry.claims.contraction(found)]}
