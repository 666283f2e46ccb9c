"""The outcome of `latent-jax validate` in plain words."""

from collections.abc import Iterator, Mapping

from latent_jax.report.results import Finding, Summary

_FIGURES = {
    "score": "The score",
    "sal": "The paper's SAL",
    "loss": "Loss",
    "pass_at_1": "pass@1",
    "pass_at_k": "pass@k",
}


def describe_trial(row: Summary) -> str:
    """One line for one model."""
    score = "undefined"
    if row["score"] is not None:
        score = "{:z.2f} ({:z.2f} to {:z.2f})".format(row["score"], *row["score_interval"])
    sal = "undefined" if row["sal"] is None else f"{row['sal']:.2f}"
    return (
        f"{row['name']}: {row['verdict']}. True soundness {row['soundness']:.2f}, score {score}, "
        f"SAL {sal}."
    )


def validation_findings(summary: Summary) -> Iterator[Finding]:
    ours = summary["verdicts"]["verdict"]
    papers = summary["verdicts"]["paper_verdict"]
    detail = (
        f"The paper's gate on SAL gives {_tally(papers['sound'])} for the sound ones, and "
        f"{_tally(papers['unsound'])} for the others."
    )
    if summary["margin"] and summary["margin"][0] < summary["margin"][1]:
        detail += " Any threshold from {:z.2f} to {:z.2f} tells their scores apart.".format(
            *summary["margin"]
        )
    yield Finding(
        f"Sound models: {_tally(ours['sound'])}. Untrained or wholly wrong ones: "
        f"{_tally(ours['unsound'])}.",
        detail,
    )
    ranks = summary["spearman"]
    if ranks["soundness"]["score"]:
        row = "{:<18}{:>18}{:>20}".format
        lines = [row("Spearman's ρ with", "true soundness", "accuracy after RL")]
        for key, name in _FIGURES.items():
            lines.append(row(name, *(_rho(with_truth[key]) for with_truth in ranks.values())))
        yield Finding(
            f"The score's ρ with true soundness is {ranks['soundness']['score']['rho']:.2f}.",
            "In brackets are the models for which each figure is defined. A lower loss is better.",
            tuple(lines),
        )


def _tally(verdicts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items())) or "none"


def _rho(found: Summary | None) -> str:
    return f"{found['rho']:.2f} ({found['models']})" if found else "undefined"
