"""The findings and the page of a comparison."""

from collections.abc import Iterator

from latent_jax.report import collapse as collapse_report
from latent_jax.report import law_findings, rendering
from latent_jax.report.comparison_figures import PANELS, onset_depth, shuffled_sal, transition
from latent_jax.report.results import Finding, Summary
from latent_jax.soundness.predictor_names import PREDICTORS


def comparison_findings(summary: Summary) -> Iterator[Finding]:
    runs = summary["runs"]
    collapse = summary["collapse"]
    if profiled := [run for run in runs if run["geometry"]]:
        depths = {run["name"]: transition(run) for run in profiled}
        steps = [
            f"{name} at γ = {gamma:.2f}." for name, gamma in depths.items() if gamma is not None
        ]
        yield Finding(
            f"Mean Ω has a significant step in {len(steps)} of {len(profiled)} runs.",
            " ".join([*steps, "Steps near the ends of a model do not count."]),
        )
    if collapse and "undefined" in collapse:
        yield Finding("There is no finite-size collapse.", f"The reason: {collapse['undefined']}.")
    elif collapse:
        yield collapse_report.finding(collapse)
    if scored := [run for run in runs if run["sal"]]:
        yield _ranking(summary, scored)
    if measured := [run for run in runs if run["baselines"]]:
        yield _baselines(summary, measured)
    if summary["predictors"]:
        yield law_findings.describe_predictors(summary["predictors"])
    if summary["law"]["points"]:
        yield law_findings.describe_law(summary["law"])
    if summary["unfitted"]:
        detail = f"Only ranked runs count, and {summary['unfitted']}."
        yield Finding("The law was not refitted on your table.", detail)


def _ranking(summary: Summary, scored: list[Summary]) -> Finding:
    unranked: dict[str, list[str]] = {}
    for run in scored:
        if why := _why_unranked(run):
            unranked.setdefault(why, []).append(run["name"])
    sentences = [f"{why}: {', '.join(names)}." for why, names in unranked.items()]
    if summary["differences"]:
        return Finding(
            "The runs are not ranked, because their scores are not comparable.",
            " ".join([f"They differ in {'; '.join(summary['differences'])}.", *sentences]),
        )
    ranked = [run for run in _in_order(scored) if run["sal"]["rank"]]
    sentences = ["Runs whose intervals overlap are tied.", _threshold(summary), *sentences]
    return Finding(
        f"{len(ranked)} of {len(scored)} runs are ranked by score.",
        " ".join(sentences),
        tuple(map(_standing, ranked)),
    )


def _why_unranked(run: Summary) -> str | None:
    if run["sal"]["older_method"]:
        return "By an older method, with a SAL but no score, rank or verdict"
    if run["model"]["random_weights"]:
        return "Controls with random weights have no rank"
    if run["sal"]["doubts"] or run["sal"]["score_interval"] is None:
        return "Left out, because the measurement is in doubt"
    return None


def _standing(run: Summary) -> str:
    own = run["sal"]
    low, high = own["score_interval"]
    parts = [f"score {own['score']:.2f} ({low:.2f} to {high:.2f}), {own['verdict']}"]
    if own["sal"] is not None:
        control = shuffled_sal(run)
        beside = "" if control is None else f" (shuffled: {control:.3f})"
        parts.append(f"SAL {own['sal']:.3f}{beside}")
    parts.append(f"{run['sparsity']['active_per_layer']:.1f} active features a layer")
    return f"{own['rank']}. {run['name']}: {'; '.join(parts)}"


def _threshold(summary: Summary) -> str:
    text = f"A pass needs a score of {summary['score_threshold']:.3g}."
    law = summary["law"]
    if not law["points"]:
        return text
    limit = summary["score_threshold" if law["predictor"] == "score" else "threshold"]
    accuracy = summary["accuracy_at_threshold"]
    outcome = "can predict no accuracy" if accuracy is None else f"predicts {accuracy:.0%} accuracy"
    return f"{text} Where {PREDICTORS[law['predictor']]} is {limit:.3g}, your table {outcome}."


def _baselines(summary: Summary, runs: list[Summary]) -> Finding:
    if summary["baseline_differences"]:
        return Finding(
            "The baselines are not comparable.",
            f"They differ in {'; '.join(summary['baseline_differences'])}.",
        )
    lines = []
    for run in _in_order(runs):
        own = run["baselines"]
        line = f"{run['name']}: loss {own['loss']:.3f}"
        if own["bits_per_byte"] is not None:
            line += f" ({own['bits_per_byte']:.3f} bits a byte)"
        if own["problems"]:
            line += f", pass@1 {own['pass_at_1']:.1%}"
        if own["problems"] and own["k"] > 1:
            line += f", pass@{own['k']} {own['pass_at_k']:.1%}"
        lines.append(line)
    detail = "Loss is in nats a token, so compare models with other tokenizers by bits a byte."
    return Finding(
        f"{len(runs)} of {len(summary['runs'])} runs have baselines.", detail, tuple(lines)
    )


def _in_order(runs: list[Summary]) -> list[Summary]:
    """The ranked runs first. The rest keep their order, which then implies no ranking."""

    def place(run: Summary) -> tuple[float, float]:
        own = run["sal"]
        return (own["rank"], -own["score"]) if own and own["rank"] else (len(runs) + 1, 0)

    return sorted(runs, key=place)


def render_comparison(summary: Summary) -> dict[str, bytes]:
    """The page and its figures, by their paths."""
    images = []
    for panel, wanted in PANELS.items():
        runs = [run for run in summary["runs"] if wanted(run, summary)]
        if runs:
            images.append(
                (panel, rendering.png(panel.draw, summary | {"runs": runs}, panel.height))
            )
    page = rendering.html(
        "comparison.html",
        runs=_in_order(summary["runs"]),
        findings=list(comparison_findings(summary)),
        figures=images,
        transition=transition,
        onset_depth=onset_depth,
        describe_prediction=law_findings.describe_prediction,
        shuffled_sal=shuffled_sal,
    )
    return {panel.file: image for panel, image in images} | {"report.html": page}
