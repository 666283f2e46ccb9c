"""The figures of the geometry stage."""

import numpy as np

from latent_jax import geometry
from latent_jax.report.panels import BLUE, DEPTH, TOKEN_SETS, Figure, Panel
from latent_jax.report.results import Results


def omega_density(figure: Figure, results: Results) -> None:
    from matplotlib.colors import LogNorm

    arrays = results.arrays["geometry"]
    depth = results.summaries["geometry"]["depth"]
    axes = figure.subplots(1, 2, sharey=True)
    margin = depth[1] / 2
    for ax, (name, (title, _)) in zip(axes, TOKEN_SETS.items(), strict=True):
        counts = arrays[f"{name}_omega_histogram"]
        image = ax.imshow(
            (counts / np.maximum(counts.sum(1, keepdims=True), 1)).T,
            origin="lower",
            aspect="auto",
            extent=(-margin, 1 + margin, 0, 1),
            norm=LogNorm(1e-4, 0.5),
            cmap="magma_r",
            interpolation="nearest",
        )
        ax.axhline(geometry.GAUSSIAN_OMEGA, color=BLUE, linestyle=":", label="a Gaussian vector")
        ax.set(title=title, xlabel=DEPTH)
    axes[0].set_ylabel("Ω")
    axes[1].legend(loc="lower right")
    figure.colorbar(image, ax=axes, label="Share of the layer's tokens")


def depth_profiles(figure: Figure, results: Results) -> None:
    summary = results.summaries["geometry"]
    titles = {
        "omega_mean": "Mean Ω, m(γ)",
        "omega_var": "Variance of Ω, χ(γ)",
        "effective_rank": "Effective rank",
        "participation_ratio": "Participation ratio",
    }
    axes = figure.subplots(2, 2, sharex=True)
    for ax, (key, title) in zip(axes.flat, titles.items(), strict=True):
        for name, (label, colour) in TOKEN_SETS.items():
            values = np.array(summary[name][key], float)
            ax.plot(summary["depth"], values, ".-", color=colour, label=label)
        ax.set_title(title)
    for ax in axes[1]:
        ax.set(xlabel=DEPTH, ylim=0)
    axes[0, 0].legend()


def spectra(figure: Figure, results: Results) -> None:
    from matplotlib.cm import ScalarMappable

    arrays = results.arrays["geometry"]
    depth = results.summaries["geometry"]["depth"]
    axes = figure.subplots(1, 2, sharey=True)
    colours = ScalarMappable(cmap="viridis")
    colours.set_clim(0, 1)
    for ax, (name, (title, _)) in zip(axes, TOKEN_SETS.items(), strict=True):
        for gamma, spectrum in zip(depth, arrays[f"{name}_spectrum"], strict=True):
            if spectrum.any():
                ranks = np.arange(1, len(spectrum) + 1)
                ax.plot(ranks, spectrum / spectrum.sum(), color=colours.cmap(gamma), linewidth=1)
        ax.set(title=title, xlabel="Rank", xlim=(0.9, len(spectrum)), ylim=(1e-8, 2))
        ax.set(xscale="log", yscale="log")
    axes[0].set_ylabel("Share of the variance")
    figure.colorbar(colours, ax=axes, label=DEPTH)


PANELS = [
    Panel(
        "Ω by depth",
        "Ω is 0 when a token's coordinates are equally large, and nears 1 when one of them "
        "dominates. Ordinary tokens leave out the sinks: each document's first token, special "
        "tokens, and those with over five times the layer's median norm.",
        omega_density,
        height=3.6,
    ),
    Panel(
        "Depth profiles",
        "A transition would show as a step in mean Ω, a peak in its variance and a fall in both "
        "dimensions. What shows for all tokens but not for ordinary ones is due to sinks.",
        depth_profiles,
        height=5.6,
    ),
    Panel("Spectra", "Eigenvalues of the covariance, one line for each layer.", spectra, 3.6),
]
