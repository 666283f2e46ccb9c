"""What does rounding the weights to 4 bits do to the stream?"""

from __future__ import annotations

from latent_jax import geometry, models
from latent_jax.analyses import controls
from latent_jax.analyses.controls import CONTROL, Control
from latent_jax.analyses.declaration import Group, analysis
from latent_jax.pipeline.store.result import Result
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
    axes = figure.subplots(2, 3, sharex=True).ravel()
    noise, isotropy, shift, spikes, *profiles = axes
    layers = result["noise"]
    profile(noise, column(layers, "noise_share"), "Tr Cov η / Tr Cov h")
    profile(noise, column(layers, "correlation"), "Correlation with h", ORANGE)
    profile(isotropy, column(layers, "anisotropy"))
    profile(shift, column(layers, "leading_shift", 0), "Largest eigenvalue")
    profile(shift, column(layers, "bulk_shift"), "Bulk", ORANGE)
    profile(spikes, column(layers, "spikes"))
    profile(spikes, column(layers, "quantised_spikes"), None, ORANGE)
    controls.draw_profiles(profiles, result, "4-bit")
    finish(
        axes, "Noise η", "Anisotropy of η", "Relative shift", "Spikes", "Mean Ω", "Effective rank"
    )


_FIGURE = Panel(
    "4-bit weights",
    "The same tokens with the blocks' matrices rounded to Q4_0. The paper takes the noise η "
    "to be isotropic and uncorrelated with h.",
    _draw,
    height=5.4,
)


@analysis(
    version=1,
    group=Group.CONTROL,
    inputs={"control": CONTROL},
    needs=controls.needs,
    figure=_FIGURE,
)
def quantisation(output: Result, control: Control) -> Summary:
    plain = control.plain
    rounded = models.variants.with_block_matrices(
        control.model.loaded, "q4_0", geometry.four_bit_round_trip
    )
    quantised = control.again(output, rounded)
    _, h, changed = controls.common_tokens(plain, quantised)
    noise = plain.at_spread(lambda layer: geometry.quantisation_noise(h[layer], changed[layer]))
    return {"noise": noise, **controls.both_profiles(plain, quantised)}
