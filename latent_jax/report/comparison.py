"""The findings and the page of a comparison."""

from collections.abc import Iterator

from latent_jax.report import collapse as collapse_report
from latent_jax.report import rendering, soundness_findings
from latent_jax.report.comparison_figures import PANELS, onset_depth, transition
from latent_jax.report.results import Finding, Summary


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
        yield soundness_findings.describe_law(summary["law"])
    if summary["unfitted"]:
        detail = f"Only ranked runs count, and {summary['unfitted']}."
        yield Finding("The law was not refitted on your table.", detail)


def _ranking(summary: Summary, scored: list[Summary]) -> Finding:
    if summary["differences"]:
        return Finding(
            "The runs are not ranked, because their SAL values are not comparable.",
            f"They differ in {'; '.join(summary['differences'])}.",
        )
    ranked = [run for run in _in_order(scored) if run["sal"]["rank"]]
    lines = tuple(
        "{rank}. {name}: SAL {sal:.3f} ({interval[0]:.3f} to {interval[1]:.3f}), {verdict}; "
        "{active_per_layer:.1f} active features a layer".format(
            **run["sal"], **run["sparsity"], name=run["name"]
        )
        for run in ranked
    )
    detail = (
        f"Runs whose intervals overlap are tied. {soundness_findings.describe_threshold(summary)}"
    )
    unranked = [run for run in scored if not run["sal"]["rank"]]
    if controls := [run["name"] for run in unranked if run["model"]["random_weights"]]:
        detail += f" Controls with random weights have no rank: {', '.join(controls)}."
    if others := [run["name"] for run in unranked if not run["model"]["random_weights"]]:
        detail += f" Left out, for a weak judge or too small a class: {', '.join(others)}."
    return Finding(f"{len(ranked)} of {len(scored)} runs are ranked by SAL.", detail, lines)


def _in_order(runs: list[Summary]) -> list[Summary]:
    """The ranked runs first. The rest keep their order, which then implies no ranking."""

    def place(run: Summary) -> tuple[float, float]:
        own = run["sal"]
        return (own["rank"], -own["sal"]) if own and own["rank"] else (len(runs) + 1, 0)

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
        describe_prediction=soundness_findings.describe_prediction,
    )
    return {panel.file: image for panel, image in images} | {"report.html": page}
