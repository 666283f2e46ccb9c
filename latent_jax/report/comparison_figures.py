"""The figures of a comparison. Each is given the summary, with only the runs that it can draw."""

from collections.abc import Callable, Iterator

import numpy as np

from latent_jax.report import collapse as collapse_report
from latent_jax.report.panels import BLUE, GREY, Axes, Figure, Panel, finish, plain_label, profile
from latent_jax.report.results import Summary
from latent_jax.soundness import PAPER_LAW, ScalingLaw


def transition(run: Summary) -> float | None:
    """The depth of a significant step in mean Ω away from the ends, if the run has one."""
    depth = run["geometry"] and run["geometry"]["critical_depth"]
    tested = depth and (depth["interior"] or depth)
    return tested["gamma"] if tested and tested["significant"] else None


def onset_depth(run: Summary) -> float | None:
    """The median depth at which the run's features emerge."""
    if not (run["features"] and sum(run["features"]["onsets"])):
        return None
    layers = np.repeat(run["features"]["layers"], run["features"]["onsets"])
    return float(np.median(layers)) / run["model"]["blocks"]


def coloured(summary: Summary) -> Iterator[tuple[Summary, str, str]]:
    """Each run, with its label and its colour."""
    for index, run in enumerate(summary["runs"]):
        yield run, plain_label(run["name"]), f"C{index}"


def profiles(figure: Figure, summary: Summary) -> None:
    axes = figure.subplots(1, 3)
    for run, label, colour in coloured(summary):
        for ax, key in zip(axes, ("omega_mean", "omega_var", "effective_rank"), strict=True):
            profile(ax, run["geometry"][key], None, colour)
        axes[0].lines[-1].set_label(label)
    finish(axes, "Mean Ω", "Variance of Ω", "Effective rank")


def collapse(figure: Figure, summary: Summary) -> None:
    collapse_report.draw(figure, summary["collapse"])


def emergence(figure: Figure, summary: Summary) -> None:
    ax = figure.subplots()
    for run, label, colour in coloured(summary):
        layers = np.array(run["features"]["layers"])
        onsets = np.array(run["features"]["onsets"])
        ax.plot(layers / layers[-1], onsets / onsets.sum(), "o-", color=colour, label=label)
        gamma = transition(run)
        if gamma is not None:
            ax.axvline(gamma, color=colour, linestyle="--")
    ax.set(ylabel="Share of the live features", ylim=0)
    finish(ax, "Where features emerge")


def sal_by_model(figure: Figure, summary: Summary) -> None:
    axes = figure.subplots(1, 2, sharey=True)
    size, family = axes
    families = list(dict.fromkeys(run["family"] for run in summary["runs"]))
    for index, (run, label, colour) in enumerate(coloured(summary)):
        sal_point(size, run["model"]["parameters"] / 1e9, run, colour, label)
        offset = 0.5 * (index + 0.5) / len(summary["runs"]) - 0.25
        sal_point(family, families.index(run["family"]) + offset, run, colour)
    for ax in axes:
        ax.axhline(summary["threshold"], color=GREY, linestyle=":")
    size.set(xscale="log", xlabel="Parameters, in billions", ylabel="SAL", ylim=0)
    family.set_xticks(range(len(families)), list(map(plain_label, families)))
    family.set(xlabel="Family", xlim=(-0.5, len(families) - 0.5))
    finish(axes, "By size", "By family")


def sal_and_omega(figure: Figure, summary: Summary) -> None:
    ax = figure.subplots()
    for run, label, colour in coloured(summary):
        sal_point(ax, np.mean(run["geometry"]["omega_mean"][1:]), run, colour, label)
    ax.set(xlabel="Mean Ω of ordinary tokens, over the blocks", ylabel="SAL", ylim=0)
    finish(ax, "SAL against Ω")


def sal_point(ax: Axes, x: float, run: Summary, colour: str, label: str | None = None) -> None:
    value = run["sal"]["sal"]
    (low, high) = run["sal"]["interval"]
    ax.errorbar(x, value, [[value - low], [high - value]], fmt="o", color=colour, label=label)


def law(figure: Figure, summary: Summary) -> None:
    ax = figure.subplots()
    fitted = ScalingLaw(**summary["law"])
    known = [s for s, _ in fitted.points] + [run["sal"]["sal"] for run in summary["runs"]]
    s = np.linspace(1e-3, max(0.3, 1.1 * max(known)), 200)
    ax.plot(s, PAPER_LAW.predict(s), ":", color=GREY, label="Published law")
    if fitted.points:
        ax.plot(s, fitted.predict(s), color=BLUE, label="Refitted")
        ax.plot(*np.transpose(fitted.points), "ks", label="The table")
    interval = fitted.interval(s)
    if interval is not None:
        ax.fill_between(s, interval[0], interval[1], color=BLUE, alpha=0.15, linewidth=0)
    for run, label, colour in coloured(summary):
        value = run["sal"]["sal"]
        ax.plot(value, fitted.predict(value), "o", color=colour, label=f"{label}, predicted")
    ax.set(xlabel="SAL", ylabel="Error rate after reinforcement learning", ylim=(0, 1.02))
    finish(ax, "The scaling law")


def _ranked(run: Summary, _: Summary) -> bool:
    return bool(run["sal"] and run["sal"]["rank"])


def _panel(draw: Callable[[Figure, Summary], None], title: str, caption: str) -> Panel:
    return Panel(title, caption, draw, height=3.6)


PANELS: dict[Panel, Callable[[Summary, Summary], object]] = {
    _panel(profiles, "Depth profiles", "Over ordinary tokens."): lambda run, _: run["geometry"],
    _panel(collapse, "Finite-size scaling", "The best collapse of mean Ω onto one curve."): (
        lambda _, summary: "models" in (summary["collapse"] or {})
    ),
    _panel(sal_by_model, "SAL", "Bars are 95% intervals. The dotted line is the gate."): _ranked,
    _panel(law, "The scaling law", "A band is the 95% prediction interval."): _ranked,
    _panel(
        emergence,
        "Features and the critical depth",
        "A feature emerges at the first sampled layer by which it has half of its strength. A "
        "dashed line is a significant step in mean Ω.",
    ): lambda run, _: onset_depth(run) is not None,
    _panel(sal_and_omega, "SAL and Ω", "The two papers' measures, for the ranked runs."): (
        lambda run, summary: _ranked(run, summary) and run["geometry"]
    ),
}
"""Each panel, and whether it draws a given run."""
