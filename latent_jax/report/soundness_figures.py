"""The figures of the soundness stages."""

import numpy as np

from latent_jax.report.panels import BLUE, GREEN, GREY, ORANGE, Figure, Panel
from latent_jax.report.results import Results

_CLASS_COLOURS = {"strict": GREEN, "plausible": "#e69f00", "noise": GREY}


def training(figure: Figure, results: Results) -> None:
    history = results.summaries["crosscoder"]["history"]
    titles = {
        "normalised_mse": "Normalised MSE",
        "active_per_layer": "Active features a layer",
        "dead_rate": "Share of features dead",
    }
    axes = figure.subplots(1, 3)
    for ax, (key, title) in zip(axes, titles.items(), strict=True):
        train = history["train"]
        held_out = history["held_out"]
        ax.plot(train["step"], train[key], color=BLUE, linewidth=1, label="Training")
        if key != "dead_rate":  # One held-out batch is too few tokens to call a feature dead.
            ax.plot(held_out["step"], held_out[key], "o", color=ORANGE, label="Held out")
        ax.set(title=title, xlabel="Step", ylim=0)
    axes[0].legend()


def confidences(figure: Figure, results: Results) -> None:
    summary = results.summaries["sal"]
    panels = {
        "Both kinds": summary,
        "One premise": summary["by_premises"]["1"],
        "Two premises": summary["by_premises"]["2"],
    }
    axes = figure.subplots(1, 3, sharey=True)
    for ax, (title, result) in zip(axes, panels.items(), strict=True):
        for label, counts in result["histograms"].items():
            density = len(counts) * np.array(counts) / max(sum(counts), 1)
            edges = np.linspace(0, 1, len(counts) + 1)
            colour = _CLASS_COLOURS[label]
            ax.stairs(density, edges, color=colour, linewidth=2, label=f"{label} ({sum(counts)})")
        value = "undefined" if result["sal"] is None else f"{result['sal']:.3f}"
        ax.set(title=f"{title}: SAL {value}", xlabel="Confidence")
        ax.legend()
    axes[0].set_ylabel("Density")


TRAINING = Panel(
    "Crosscoder training",
    "A normalised MSE of 1 is no better than predicting the mean. Here a feature is dead if it was "
    "active on no token during the last tenth of the steps.",
    training,
)
CONFIDENCES = Panel(
    "Confidence by class",
    "A rule's confidence is how often its conclusion follows its premises in the model. SAL "
    "measures how far apart the three densities lie. The judge never sees a confidence.",
    confidences,
    height=3.2,
)
