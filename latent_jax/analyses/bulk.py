"""How far is each spectrum from that of noise: a Marchenko–Pastur bulk, with spikes?"""

from __future__ import annotations

import numpy as np

from latent_jax import geometry
from latent_jax.analyses.declaration import Group, analysis
from latent_jax.analyses.study import Study, attempt, without
from latent_jax.report.panels import (
    GREEN,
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
    spikes, distance, gap, tail = axes
    for name, (label, colour) in TOKEN_SETS.items():
        fits = result[name]["marchenko_pastur"]
        profile(spikes, column(fits, "spikes"), label, colour)
        profile(distance, column(fits, "distance"), None, colour)
        profile(gap, np.log10(column(fits, "gap_ratio")), None, colour)
        profile(tail, column(result[name]["tail"], "alpha"), None, colour)
    profile(
        spikes, column(result["shuffled_null"], "beyond_null"), "Beyond shuffled features", GREEN
    )
    distance.axhline(0.05, color=GREY, linestyle=":", label="The law fits below this")
    spikes.set_ylim(0)
    finish(
        axes,
        "Spikes above the bulk",
        "Distance from Marchenko–Pastur",
        "Largest gap, log₁₀ λᵢ / λᵢ₊₁",
        "Tail exponent α",
    )


_FIGURE = Panel(
    "Bulk and spikes",
    "Where the Marchenko–Pastur law does not fit, the spike count is not a count of signals. "
    "The shuffled null comes from the token sample, which resolves fewer spikes than the "
    "corpus.",
    _draw,
    height=5.4,
)


@analysis(version=1, group=Group.DEFAULT, figure=_FIGURE)
def bulk(study: Study) -> Summary:
    result: Summary = {}
    for name in TOKEN_SETS:
        spectra = study.arrays[f"{name}_spectrum"]
        layers = list(zip(spectra, study.summary[name]["tokens"], strict=True))
        result[name] = {
            "marchenko_pastur": [attempt(geometry.fit_marchenko_pastur, *own) for own in layers],
            "tail": [attempt(geometry.tail_exponent, *own) for own in layers],
        }
    nulls = study.at_spread(lambda layer: geometry.shuffled_null(study.h[layer], seed=study.seed))
    result["shuffled_null"] = [without(null, "spectrum", "shuffled_spectrum") for null in nulls]
    return result
