"""The results of the soundness stages in plain words."""

import collections
from collections.abc import Iterator

from latent_jax.report.results import Finding, Summary

_STOPS = {
    "precision": "Sampling stopped when the classes were large and the interval narrow enough.",
    "max_rules": "Sampling stopped at judge.max_rules; a larger one extends the sample.",
    "budget": "Sampling stopped when the budget was spent; a larger one extends the sample.",
    "registry": "Sampling stopped when the rules ran out.",
    "judge": "Sampling stopped after its first round.",
}
_CUT_OFF = "If replies were cut off, a larger {}.max_tokens asks for them again."


def traces(summary: Summary) -> Iterator[Finding]:
    ended = collections.Counter[str](summary["ended"])
    yield Finding(
        f"The model wrote {summary['written']:,} solutions, for the crosscoder to learn from.",
        f"Of these, {ended['length']:,} reached the length cap and {ended['loop']:,} were cut "
        f"where they began to repeat. Problems left without one: {ended['empty']:,}.",
    )


def crosscoder(summary: Summary) -> Iterator[Finding]:
    held_out = summary["held_out"]
    loss = summary["language_loss"]
    yield Finding(
        f"The crosscoder reaches a held-out normalised MSE of {held_out['normalised_mse']:.3f}.",
        f"It has {summary['settings']['features']:,} features over {len(summary['layers'])} "
        f"layers. On {held_out['tokens']:,} held-out tokens, {held_out['active_per_layer']:.1f} "
        f"are active at each layer of a token, and {held_out['dead_rate']:.1%} are dead. With its "
        "reconstruction spliced in at one layer, the "
        f"model's loss of {loss['clean']:.2f} nats a token becomes {min(loss['spliced']):.2f} to "
        f"{max(loss['spliced']):.2f}.",
    )


def features(summary: Summary) -> Iterator[Finding]:
    sentences = [
        f"{summary['explainer']} described each from its top 15 spans, and graded it maybe or "
        "better on the top 30. These descriptions and grades are model-labelled."
        if summary["explainer"]
        else "Each is an exact pattern that ends over 40% of the feature's top spans.",
    ]
    if summary.get("median_precision") is not None:
        among = ", among the tokens at which it fires at all," if summary["explainer"] else ""
        sentences.append(
            "A feature counts as present only above its own threshold. On fresh spans of every "
            f"strength, the median precision is then {summary['median_precision']:.2f}, or "
            f"{summary['median_precision_before_selection']:.2f} with those that fell short. The "
            f"median recall{among} is {summary['median_recall']:.2f}. Rules are made of "
            f"{summary['descriptions']:,} distinct descriptions."
        )
    sentences.append(
        f"The dead rate is {summary['dead_rate']:.1%}, over all {summary['features']:,} features."
    )
    if summary["explainable_rate"] is not None:
        sentences.append(
            f"The paper's explainable rate, on top spans alone, is "
            f"{summary['explainable_rate']:.1%} of the live ones that were graded."
        )
    if summary["unanswered"]:
        sentences.append(f"Features with no usable reply: {summary['unanswered']:,}.")
        sentences.append(_CUT_OFF.format("explainer"))
    yield Finding(
        f"{summary['passed']:,} of {summary['explained']:,} features have a verified explanation.",
        " ".join(sentences),
    )


def rules(summary: Summary) -> Iterator[Finding]:
    counts = summary["num_rules"]
    support = summary["settings"]["min_support"]
    yield Finding(
        f"There are {counts['1']:,} rules with one premise and {counts['2']:,} with two.",
        f"These are all the rules whose premises hold in {support} or more of the "
        f"{summary['documents']:,} documents, and whose conclusion follows at least once.",
    )


def judge(summary: Summary) -> Iterator[Finding]:
    check = summary["check"]
    if summary["stopped"] == "registry" and not summary["sampled"]:
        yield Finding("There was no rule to judge.", "The verdict gives the cause.")
        return
    if check.get("exact"):
        yield Finding(
            "A Python function judged the rules. It is taken to be exact, and had no check.",
            f"It labelled {summary['sampled']:,} sampled rules. {_STOPS[summary['stopped']]}",
        )
        return
    detail = (
        f"{summary['name']} has a balanced accuracy of {check['balanced_accuracy']:.2f} on "
        f"{check['rules']} rules with known, model-labelled answers. Chance is 0.33, and a "
        f"competent judge needs 0.60. It labelled {summary['sampled'] - summary['missing']:,} of "
        f"{summary['sampled']:,} sampled rules. {_STOPS[summary['stopped']]}"
    )
    if summary["missing"]:
        detail += " " + _CUT_OFF.format("judge")
    if check["competent"]:
        yield Finding("The judge passes its check.", detail)
        if "false_strict" in summary:  # An older method did not measure it.
            yield _false_strict(summary)
        return
    if check["missing"] and summary["stopped"] == "budget":
        yield Finding("The budget was spent before the judge finished its check.", detail)
        return
    yield Finding(
        "The judge fails its check, so its labels cannot be trusted.",
        f"{detail} To use a stronger one, add one of these to the same command; nothing is "
        "trained again. The first runs here. The second sends feature descriptions to an "
        "OpenAI-compatible server, with the key from LATENT_JAX_API_KEY.",
        flags=(
            "--config.judge.url=None --config.judge.model=Qwen/Qwen2.5-7B-Instruct",
            "--config.judge.url=http://localhost:8000/v1 --config.judge.model=NAME",
        ),
    )


def _false_strict(summary: Summary) -> Finding:
    rate = summary["false_strict"]
    return Finding(
        f"The judge calls about {rate['value']:.2%} of other rules strict, and at most "
        f"{rate['most']:.1%}.",
        "That is measured on rules that the corpus gives no support, and the score's interval "
        "allows for it. Each strict label had to pass a second question, which overturned those "
        f"of another {summary['overturned']:.2%} of the other rules.",
    )


def agreement(summary: Summary) -> Iterator[Finding]:
    kappa = "Cohen's κ is undefined, because every label is the same."
    if summary["kappa"] is not None:
        low, high = summary["interval"]
        kappa = (
            f"Cohen's κ is {summary['kappa']:.2f}, with a 95% interval of {low:.2f} to {high:.2f}."
        )
    by_class = []
    for label, row in summary["confusion"].items():
        judged = sum(own[label] for own in summary["confusion"].values())
        by_class.append(f"{row[label]:,} of {judged:,} {label}")
    yield Finding(
        f"{summary['sheet']} agrees with the judge on {summary['agreement']:.0%} of "
        f"{summary['rules']:,} rules.",
        f"Of the judge's labels, it confirms {', '.join(by_class)}. {kappa} Rules left blank: "
        f"{summary['blank']:,}.",
    )


def describe_threshold(summary: Summary) -> str:
    threshold = f"threshold of {summary['threshold']:.3g}"
    if summary["law"]["points"]:
        accuracy = summary["accuracy_at_threshold"]
        return f"At the {threshold}, your table predicts an accuracy of {accuracy:.0%}."
    return (
        f"The {threshold} is uncalibrated: the soundness paper found its 0.10 and its law under "
        "settings that it does not give."
    )
