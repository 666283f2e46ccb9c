"""The figures of a comparison. Each is given the summary, with only the runs that it can draw."""

from collections.abc import Callable, Iterator

import numpy as np

from latent_jax.report import collapse as collapse_report
from latent_jax.report.panels import BLUE, GREY, Axes, Figure, Panel, finish, plain_label, profile
from latent_jax.report.results import Summary
from latent_jax.soundness import PAPER_LAW, ScalingLaw
from latent_jax.soundness.predictor_names import PREDICTORS

_INTERVALS = {"score": "score_interval", "sal": "interval"}
_TITLES = {"score": "Score", "sal": "SAL"}
_MARKS = "Bars are 95% intervals, and crosses are shuffled controls."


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


def shuffled_sal(run: Summary) -> float | None:
    controls = run["sal"]["controls"]
    return controls and controls["shuffled"] and controls["shuffled"]["sal"]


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


def score_by_model(figure: Figure, summary: Summary) -> None:
    _by_model(figure, summary, "score", summary["score_threshold"])


def sal_by_model(figure: Figure, summary: Summary) -> None:
    _by_model(figure, summary, "sal", summary["threshold"])


def _by_model(figure: Figure, summary: Summary, key: str, threshold: float) -> None:
    axes = figure.subplots(1, 2, sharey=True)
    size, family = axes
    families = list(dict.fromkeys(run["family"] for run in summary["runs"]))
    for index, (run, label, colour) in enumerate(coloured(summary)):
        _point(size, run["model"]["parameters"] / 1e9, run, key, colour, label)
        offset = 0.5 * (index + 0.5) / len(summary["runs"]) - 0.25
        _point(family, families.index(run["family"]) + offset, run, key, colour)
    for ax in axes:
        ax.axhline(threshold, color=GREY, linestyle=":")
    size.set(xscale="log", xlabel="Parameters, in billions", ylabel=_TITLES[key])
    family.set_xticks(range(len(families)), list(map(plain_label, families)))
    family.set(xlabel="Family", xlim=(-0.5, len(families) - 0.5))
    finish(axes, "By size", "By family")


def sal_and_omega(figure: Figure, summary: Summary) -> None:
    ax = figure.subplots()
    for run, label, colour in coloured(summary):
        _point(ax, np.mean(run["geometry"]["omega_mean"][1:]), run, "sal", colour, label)
    ax.set(xlabel="Mean Ω of ordinary tokens, over the blocks", ylabel="SAL")
    finish(ax, "SAL against Ω")


def _point(
    ax: Axes, x: float, run: Summary, key: str, colour: str, label: str | None = None
) -> None:
    """A run's score or SAL, with its interval and its shuffled control."""
    own = run["sal"]
    ax.plot(x, own[key], "o", color=colour, label=label)
    ax.vlines(x, *own[_INTERVALS[key]], color=colour)
    shuffled = own["controls"]["shuffled"]
    if shuffled and shuffled[key] is not None:
        ax.plot(x, shuffled[key], "x", color=colour)


def baselines(figure: Figure, summary: Summary) -> None:
    """A row for each run, so that the score and each baseline can be read across."""
    runs = summary["runs"]
    values = [run["baselines"] | (run["sal"] if _ranked(run, summary) else {}) for run in runs]
    keys = [key for key in PREDICTORS if key != "sal" and any(_has(own, key) for own in values)]
    (axes,) = figure.subplots(1, len(keys), sharey=True, squeeze=False)
    for ax, key in zip(axes, keys, strict=True):
        for row, own in enumerate(values):
            if _has(own, key):
                ax.plot(own[key], row, "o", color=f"C{row}")
            if interval := own.get(f"{key}_interval"):
                ax.hlines(row, *interval, color=f"C{row}")
        ax.set(xlabel=_TITLES.get(key, PREDICTORS[key]))
    axes[0].set_yticks(range(len(runs)), [plain_label(run["name"]) for run in runs])
    axes[0].set(ylim=(len(runs) - 0.5, -0.5))


def _has(values: Summary, key: str) -> bool:
    return values.get(key) is not None


def predictors(figure: Figure, summary: Summary) -> None:
    shared = summary["predictors"]["shared"]
    titles = {
        "spearman": "Spearman's ρ",
        "held_out_r_squared": "R² on held-out models",
        "family_r_squared": "R² on held-out families",
    }
    axes = figure.subplots(1, len(titles), sharey=True)
    names = [PREDICTORS[key] for key in shared]
    colours = [BLUE if key in summary["predictors"]["best"] else GREY for key in shared]
    for ax, (key, title) in zip(axes, titles.items(), strict=True):
        values = np.array([skill[key] for skill in shared.values()], float)
        ax.barh(names, np.nan_to_num(values), color=colours)
        ax.axvline(0, color="black", linewidth=0.8)
        ax.set(title=title, xlim=(-1, 1), xlabel="Undefined" if np.isnan(values).all() else "")
    axes[0].invert_yaxis()


def law(figure: Figure, summary: Summary) -> None:
    ax = figure.subplots()
    fitted = ScalingLaw(**summary["law"])
    s = np.linspace(*fitted.fitted_range, 200)
    if fitted.predictor == "sal":
        ax.plot(s, PAPER_LAW.predict(s), ":", color=GREY, label="Published law")
    ax.plot(s, fitted.predict(s), color=BLUE, label="Refitted")
    ax.plot(*np.transpose(fitted.points), "ks", label="The table")
    interval = fitted.interval(s)
    if interval is not None:
        ax.fill_between(s, interval[0], interval[1], color=BLUE, alpha=0.15, linewidth=0)
    for run, label, colour in coloured(summary):
        if run["sal"] and run["sal"]["prediction"]:
            value = run["sal"][fitted.predictor]
            ax.plot(value, fitted.predict(value), "o", color=colour, label=f"{label}, predicted")
    ax.set(ylabel="Error rate after reinforcement learning", ylim=(0, 1.02))
    ax.set(xlabel=_TITLES[fitted.predictor])
    finish(ax, "The scaling law")


def _ranked(run: Summary, _: Summary) -> bool:
    return bool(run["sal"] and run["sal"]["rank"])


def ranked_with_sal(run: Summary, summary: Summary) -> bool:
    return _ranked(run, summary) and run["sal"]["sal"] is not None


def _panel(draw: Callable[[Figure, Summary], None], title: str, caption: str) -> Panel:
    return Panel(title, caption, draw, height=3.6)


PANELS: dict[Panel, Callable[[Summary, Summary], object]] = {
    _panel(profiles, "Depth profiles", "Over ordinary tokens."): lambda run, _: run["geometry"],
    _panel(collapse, "Finite-size scaling", "The best collapse of mean Ω onto one curve."): (
        lambda _, summary: "models" in (summary["collapse"] or {})
    ),
    _panel(score_by_model, "The score", f"{_MARKS} The dotted line is the gate."): _ranked,
    _panel(sal_by_model, "SAL", f"{_MARKS} The dotted line is the paper's gate."): ranked_with_sal,
    _panel(baselines, "The baselines", "Bars are 95% intervals. A lower loss is better."): (
        lambda run, summary: run["baselines"] and not summary["baseline_differences"]
    ),
    _panel(
        predictors,
        "Predictors of accuracy after reinforcement learning",
        "On the models that they share. The best on held-out models is blue. Bars stop at −1.",
    ): lambda _, summary: summary["predictors"] and summary["predictors"]["shared"],
    _panel(law, "The scaling law", "A band is the 95% prediction interval."): (
        lambda _, summary: summary["law"]["points"]
    ),
    _panel(
        emergence,
        "Features and the critical depth",
        "A feature emerges at the first sampled layer by which it has half of its strength. A "
        "dashed line is a significant step in mean Ω.",
    ): lambda run, _: onset_depth(run) is not None,
    _panel(sal_and_omega, "SAL and Ω", "The two papers' measures, for the ranked runs."): (
        lambda run, summary: ranked_with_sal(run, summary) and run["geometry"]
    ),
}
"""Each panel, and whether it draws a given run."""
