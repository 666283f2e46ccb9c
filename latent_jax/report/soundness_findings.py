"""The results of the soundness stages in plain words."""

import collections
from collections.abc import Iterator

from latent_jax import soundness
from latent_jax.report.law_findings import describe_law, describe_prediction
from latent_jax.report.results import Finding, Summary

_VERDICTS = {
    "pass": "Verdict: pass. SAL does not rule this model out for reinforcement learning.",
    "fail": "Verdict: fail. SAL is below the threshold for reinforcement learning.",
    "undetermined": "Verdict: undetermined. This run cannot say whether the model repays "
    "reinforcement learning.",
}
_STOPS = {
    "precision": "Sampling stopped when the classes were large and the interval narrow enough.",
    "max_rules": "Sampling stopped at judge.max_rules; a larger one extends the sample.",
    "budget": "Sampling stopped when the budget was spent; a larger one extends the sample.",
    "registry": "Sampling stopped when one kind of rule ran out.",
    "judge": "Sampling stopped after its first round.",
}
_CUT_OFF = "If replies were cut off, a larger judge.max_tokens asks for them again."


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
        "Only these features take part in rules.",
        f"The dead rate is {summary['dead_rate']:.1%}, over all {summary['features']:,} features.",
    ]
    if summary["explainable_rate"] is not None:
        sentences.append(
            f"The explainable rate is {summary['explainable_rate']:.1%}, over the live ones that "
            "were graded."
        )
    if summary["unanswered"]:
        sentences.append(f"Features with no usable reply: {summary['unanswered']:,}. {_CUT_OFF}")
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
        detail += f" {_CUT_OFF}"
    if check["competent"]:
        yield Finding("The judge passes its check.", detail)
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


def sal(summary: Summary) -> Iterator[Finding]:
    sentences = list(summary["reasons"])
    if summary["sal"] is not None:
        low, high = summary["interval"]
        counts = ", ".join(f"{count} {label}" for label, count in summary["class_counts"].items())
        sentences.append(
            f"With this judge's labels ({counts}), SAL is {summary['sal']:.3f}, with a 95% "
            f"interval of {low:.3f} to {high:.3f}. The plug-in value is {summary['plug_in']:.3f}, "
            f"against {summary['null_mean']:.3f} under shuffled labels "
            f"(p = {summary['null_p_value']:.2g})."
        )
        if min(summary["class_counts"].values()) < soundness.MIN_CLASS_SIZE:
            sentences.append(
                "With so small a class, neither the value nor its interval is reliable."
            )
    sentences.append(describe_threshold(summary))
    yield Finding(_VERDICTS[summary["verdict"]], " ".join(sentences))
    if summary["prediction"]:
        law = describe_law(summary["law"])
        yield Finding(
            f"The scaling law predicts an accuracy after reinforcement learning of "
            f"{describe_prediction(summary['prediction'])}.",
            f"{law.headline} {law.detail} The prediction takes SAL as exact.",
        )


def agreement(summary: Summary) -> Iterator[Finding]:
    kappa = "Cohen's κ is undefined, because every label is the same."
    if summary["kappa"] is not None:
        low, high = summary["interval"]
        kappa = (
            f"Cohen's κ is {summary['kappa']:.2f}, with a 95% interval of {low:.2f} to {high:.2f}."
        )
    yield Finding(
        f"{summary['sheet']} agrees with the judge on {summary['agreement']:.0%} of "
        f"{summary['rules']:,} rules.",
        f"{kappa} Rules left blank: {summary['blank']:,}.",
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
