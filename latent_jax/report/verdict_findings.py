"""The verdict in plain words: the score, its controls, and the paper's SAL."""

from collections.abc import Iterator

from latent_jax import soundness
from latent_jax.report.law_findings import describe_law, describe_prediction
from latent_jax.report.results import Finding, Summary

_VERDICTS = {
    "pass": "Verdict: pass. The model's own text follows the rules that were judged strict.",
    "fail": "Verdict: fail. The model's own text follows strict rules too seldom.",
    "undetermined": "Verdict: undetermined. This run cannot say whether the model is sound.",
}
_CONTROLS = {
    "shuffled": "shuffled documents",
    "untrained": "an untrained twin",
    "second_seed": "a second seed of the crosscoder",
}
BASIS = (
    "The default threshold was calibrated on tiny models in worlds of known logic, and has no "
    "other basis."
)


def findings(summary: Summary) -> Iterator[Finding]:
    if "score" not in summary:
        yield Finding(
            f"The verdict was {summary['verdict']}, and is withdrawn.",
            "It rested on SAL alone, which does not tell a sound model from an untrained one. "
            f"{_describe_sal(summary)}",
        )
        return
    yield Finding(_VERDICTS[summary["verdict"]], " ".join([*summary["reasons"], BASIS]))
    if summary["score"] is not None:
        yield _score(summary)
    headline = "undefined" if summary["sal"] is None else f"{summary['sal']:.3f}"
    yield Finding(
        f"The paper's SAL is {headline}. The verdict does not rest on it.",
        f"{_describe_sal(summary)} {_describe_controls(summary, 'sal', 3)}".strip(),
    )
    if summary["law"]["points"]:
        law = describe_law(summary["law"])
        headline = summary["no_prediction"] or (
            "The scaling law predicts an accuracy after reinforcement learning of "
            f"{describe_prediction(summary['prediction'])}."
        )
        yield Finding(headline, f"{law.headline} {law.detail}")


def _score(summary: Summary) -> Finding:
    low, high = summary["score_interval"]
    excess = summary["score_details"]["excess"]
    counts = summary["score_details"]["class_counts"]
    return Finding(
        f"The score is {summary['score']:.2f}, with a 95% interval of {low:.2f} to {high:.2f}.",
        "At 1, the model follows strict rules as well as the corpus's solutions do, and at 0 no "
        f"better than chance. For {counts['strict']:,} strict rules, the chance of the conclusion "
        f"changes by {100 * excess['own']['strict']:+z.1f} points after the premises in its own "
        f"text, and by {100 * excess['corpus']['strict']:+z.1f} in the corpus. "
        + _describe_controls(summary, "score", 2),
    )


def _describe_sal(summary: Summary) -> str:
    if summary["sal"] is None:
        return summary["reason"]
    low, high = summary["interval"]
    counts = ", ".join(f"{count:,} {label}" for label, count in summary["class_counts"].items())
    few = min(summary["class_counts"].values()) < soundness.MIN_CLASS_SIZE
    caveat = " With so small a class it is unreliable, and tends to be too high." if few else ""
    return (
        f"From {counts} rules, SAL is {summary['sal']:.3f}, with an interval of {low:.3f} to "
        f"{high:.3f}.{caveat}"
    )


def _describe_controls(summary: Summary, figure: str, digits: int) -> str:
    found = []
    for name, words in _CONTROLS.items():
        control = summary["controls"][name]
        if control and control[figure] is not None:
            found.append(f"{control[figure]:z.{digits}f} with {words}")
        elif control and summary[figure] is not None:
            found.append(f"undefined with {words}")
    return f"Controls: {'; '.join(found)}." if found else ""
