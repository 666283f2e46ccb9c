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


def excess(figure: Figure, results: Results) -> None:
    means = results.summaries["sal"]["score_details"]["excess"]
    ax = figure.subplots()
    texts = {"corpus": ("The corpus's solutions", GREY), "own": ("The model's own text", BLUE)}
    for offset, (text, (name, colour)) in zip((-0.2, 0.2), texts.items(), strict=True):
        heights = [value or 0 for value in means[text].values()]
        ax.bar(np.arange(len(heights)) + offset, heights, 0.4, color=colour, label=name)
    ax.set_xticks(range(len(means["own"])), list(means["own"]))
    ax.set(xlabel="The judge's label", ylabel="Confidence above chance")
    ax.legend()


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
            density = len(counts) * np.array(counts) / (sum(counts) or 1)
            edges = np.linspace(0, 1, len(counts) + 1)
            colour = _CLASS_COLOURS[label]
            name = f"{label} ({result['class_counts'][label]})"
            ax.stairs(density, edges, color=colour, linewidth=2, label=name)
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
EXCESS = Panel(
    "Rules in the model's own text",
    "How much more often than by chance a rule's conclusion is written after its premises. The "
    "score is the gap from noise to strict rules in the model's text, over that in the corpus.",
    excess,
    source=lambda results: results if results.summaries["sal"].get("score") is not None else None,
    height=3.2,
)
CONFIDENCES = Panel(
    "Confidence by class",
    "The paper's confidence in a rule is how often its conclusion emerges at a later layer than "
    "its premises, in the corpus. SAL measures how far apart the three densities lie. The judge "
    "never sees a confidence.",
    confidences,
    height=3.2,
)
