"""The soundness paper's Figures 2 to 4 and Tables 1 and 2, with published values beside ours.

python experiments/soundness_figures.py --workdir=runs/soundness [--models MODEL ...]

Figures 3 and 4 show our SAL only for runs that the comparison ranks. predictors.csv sets the score
and SAL of those runs against the baselines, as predictors of the published accuracies.
"""

from typing import Any

import numpy as np
import published
from suite import Suite

from latent_jax.report import Results, comparison_figures, soundness_figures
from latent_jax.report.page import example_rules
from latent_jax.report.panels import GREY, finish
from latent_jax.soundness import PAPER_LAW, compare_predictors
from latent_jax.soundness.outcomes import Outcome, family_of, short_name
from latent_jax.soundness.predictor_names import PREDICTORS

THEIRS = {short_name(model): row for model, row in published.SOUNDNESS.items()}
WITH_SAL = {name: row for name, row in THEIRS.items() if row.sal}
MARK = {"marker": "D", "facecolor": "none", "edgecolor": "black", "label": "Published"}


def ranked(suite: Suite) -> dict[str, Any]:
    summary = suite.comparison
    runs = [run for run in summary["runs"] if comparison_figures.ranked_with_sal(run, summary)]
    return summary | {"runs": runs}


def densities(figure: Any, results: Results) -> None:
    soundness_figures.confidences(figure, results)
    if not results.summaries["judge"]["check"]["competent"]:
        figure.supxlabel("The judge failed its check: do not trust these classes.", color="red")


def scaling_law(figure: Any, suite: Suite) -> None:
    """No reinforcement learning is run here: a model without a published accuracy is a line."""
    accuracy, error = axes = figure.subplots(1, 2, sharex=True)
    s, theirs = np.transpose([(row.sal, row.accuracy) for row in WITH_SAL.values()])
    accuracy.scatter(s, theirs, **MARK)
    error.scatter(s, 1 - theirs, **MARK)
    grid = np.linspace(0, 0.3, 100)
    error.plot(grid, PAPER_LAW.predict(grid), ":", color=GREY, label="Published law")
    for run, label, colour in comparison_figures.coloured(ranked(suite)):
        value = run["sal"]["sal"]
        known = THEIRS.get(run["name"])
        if known:
            accuracy.plot(value, known.accuracy, "o", color=colour, label=f"{label}, our SAL")
            error.plot(value, 1 - known.accuracy, "o", color=colour)
        else:
            accuracy.axvline(value, color=colour, label=f"{label}, our SAL")
    for ax in axes:
        ax.set(xlabel="SAL", ylim=(0, 1))
    finish(axes, "Accuracy after reinforcement learning", "Error rate")


def size_and_family(figure: Any, suite: Suite) -> None:
    ours, theirs = figure.subfigures(2)
    if ranked(suite)["runs"]:
        ours.suptitle("Measured", fontweight="bold")
        comparison_figures.sal_by_model(ours, ranked(suite))
    else:
        ours.suptitle("No measured run is ranked: the comparison says why.", y=0.5)
    theirs.suptitle("Published", fontweight="bold")
    size, family = theirs.subplots(1, 2, sharey=True)
    values = [row.sal for row in WITH_SAL.values()]
    size.scatter([row.billions for row in WITH_SAL.values()], values, **MARK)
    family.scatter(list(map(family_of, WITH_SAL)), values, **MARK)
    size.set(xscale="log", xlabel="Parameters, in billions", ylabel="SAL", ylim=0)
    family.set(xlabel="Family", xmargin=0.5)


def table_1(suite: Suite) -> list[tuple]:
    rows: list[tuple] = []
    for name, results in suite.runs.items():
        trusted = results.summaries["judge"]["check"]["competent"]
        source = "measured, model-labelled" + (
            "" if trusted else " by a judge that failed its check"
        )
        for rule in example_rules(results, 1):
            texts = " AND ".join(rule["premise_texts"]), rule["conclusion_text"]
            rows.append((source, name, rule["label"], rule["confidence"], *texts))
    return rows + [
        ("published", "Qwen2.5-7B", *item) for item in published.RULE_CONFIDENCES.items()
    ]


def table_2(suite: Suite) -> list[tuple]:
    found = {name: results.summaries["features"] for name, results in suite.runs.items()}
    ours = [("measured", name, f["dead_rate"], f["explainable_rate"]) for name, f in found.items()]
    return ours + [
        ("published", name, r.dead_rate, r.explainable_rate) for name, r in THEIRS.items()
    ]


def predictors(suite: Suite) -> list[tuple]:
    ours = {name: {"before": row.before} for name, row in THEIRS.items()}
    theirs = {name: {"before": row.before} for name, row in THEIRS.items()}
    for name, row in WITH_SAL.items():
        theirs[name]["sal"] = row.sal
    for run in suite.comparison["runs"]:
        found = dict(run["sal"]) if run["sal"]["rank"] else {}
        if run["baselines"] and not suite.comparison["baseline_differences"]:
            found |= run["baselines"]
        if run["name"] in ours:
            ours[run["name"]] |= {k: found[k] for k in PREDICTORS if found.get(k) is not None}
    rows = []
    for source, values in {"measured": ours, "published": theirs}.items():
        outcomes = [Outcome(n, family_of(n), THEIRS[n].accuracy, own) for n, own in values.items()]
        compared = compare_predictors(outcomes)
        for models in "each", "shared":
            for key, skill in compared[models].items():
                rows.append((source, models, compared["fit"], PREDICTORS[key], *skill.values()))
    return rows


if __name__ == "__main__":
    suite = Suite(__doc__, "sal", "soundness_paper", list(published.SOUNDNESS))
    suite.rows("figure_2", densities)
    suite.figure("figure_3", scaling_law, 3.8)
    suite.figure("figure_4", size_and_family, 7)
    suite.table("table_1", ("source", "model", "label", "confidence", "if", "then"), table_1(suite))
    suite.table("table_2", ("source", "model", "dead_rate", "explainable_rate"), table_2(suite))
    skills = ("models", "spearman", "held_out_r_squared", "family_r_squared")
    suite.table("predictors", ("sal_from", "over", "fit", "predictor", *skills), predictors(suite))
    suite.finish()
