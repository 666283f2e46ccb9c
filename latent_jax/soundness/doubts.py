"""What keeps a measurement from a verdict, whatever the threshold. Each doubt is a sentence."""

from collections.abc import Iterator, Mapping
from typing import Any

Summary = Mapping[str, Any]

MAX_NORMALISED_MSE = 0.5
MAX_ACTIVE_SHARE = 0.25
MAX_MISSING_SHARE = 0.1
FEWEST_RULES = {"strict": 10, "noise": 30}
MIN_CONCLUSIONS_WRITTEN = 0.5
MAX_RELATIVE_LENGTH = 1.5
MAX_CONTROL_SCORE = 0.1
"""How far above chance a control may be shown to score."""


def about_crosscoder(training: Summary) -> Iterator[str]:
    held_out = training["held_out"]
    if held_out["normalised_mse"] > MAX_NORMALISED_MSE:
        yield (
            f"The crosscoder misses much of the residual stream: its normalised MSE is "
            f"{held_out['normalised_mse']:.2f}, and a verdict needs {MAX_NORMALISED_MSE} or less. "
            "Raise crosscoder.steps, or lower crosscoder.sparsity."
        )
    active = held_out["active_per_layer"] / training["settings"]["features"]
    if active > MAX_ACTIVE_SHARE:
        yield (
            f"The crosscoder's code is not sparse: {active:.0%} of its features are active at each "
            "layer of a token, so few stand for one thing. Raise crosscoder.sparsity, or set "
            "crosscoder.target_active."
        )


def about_labels(judged: Summary, scored: Summary, concepts: int) -> Iterator[str]:
    """`scored` has the fields of a `ScoreResult`."""
    if judged["stopped"] == "registry" and not judged["sampled"]:
        yield (
            f"There was no rule to judge: {concepts:,} descriptions hold where their features "
            "fire, and none in rules.min_support documents or more. That takes a better "
            "crosscoder or more documents, not another judge."
        )
        return
    if not judged["check"]["competent"]:
        yield "The judge failed its check on rules with known answers."
    if judged["missing"] > MAX_MISSING_SHARE * judged["sampled"]:
        yield (
            f"{judged['missing'] / judged['sampled']:.0%} of the sampled rules got no label, and "
            f"they may not be like the rest. A verdict allows {MAX_MISSING_SHARE:.0%}."
        )
    if scored["reason"]:
        yield scored["reason"]
        return
    for label, fewest in FEWEST_RULES.items():
        if (count := scored["class_counts"][label]) < fewest:
            yield f"The score needs {fewest} {label} rules, and has {count}."


def about_texts(written: Summary, score: float | None, conclusions: float | None) -> Iterator[str]:
    """A model that is slow to come to the point, or that goes on after it, is not thereby wrong.

    Args:
        conclusions: How often it writes strict rules' conclusions at all, relative to the corpus.
    """
    if score is None or conclusions is None:
        if written["without_solution"] > 0.5:
            yield (
                f"The score needs worked solutions, and {written['without_solution']:.0%} of the "
                "documents have no separate one within data.max_length, so they were cut in half."
            )
    elif conclusions < MIN_CONCLUSIONS_WRITTEN and written["cut_off"] > 0.5:
        yield (
            f"The model's texts hold {conclusions:.0%} as many conclusions as the corpus, right or "
            f"wrong, and {written['cut_off']:.0%} were cut off. To tell a slow model from an "
            f"unsound one, raise score.length_factor, and score.max_new_tokens from "
            f"{written['window']:,}."
        )
    elif min(conclusions, written["relative_length"]) > MAX_RELATIVE_LENGTH and score < 0.9:
        yield (
            f"The model's texts are {written['relative_length']:.1f} times as long as the corpus's "
            "solutions, and hold so many conclusions that the right ones stand out less from "
            "chance. Lower score.max_new_tokens or score.length_factor."
        )


def about_controls(interval: list[float] | None, controls: Summary) -> Iterator[str]:
    """A control that was measured in full, and has no score of its own, raises no doubt."""
    if interval is None:
        return
    if any(
        controls[name] and controls[name]["unfinished"] for name in ("untrained", "second_seed")
    ):
        yield "The judge's budget ran out before the controls were measured. Raise it."
    highest = controls["shuffled"]["highest_score"]
    if interval[0] > MAX_CONTROL_SCORE and highest >= interval[0]:
        yield f"Shuffled documents score as high, up to {highest:.2f}."
    twin = controls["untrained"]
    if twin and twin["score_interval"] and twin["score_interval"][0] > MAX_CONTROL_SCORE:
        yield (
            f"The untrained twin scores {twin['score']:.2f}, so here the score measures something "
            "other than what the model has learned."
        )
    other = controls["second_seed"]
    if other and other["score_interval"]:
        low, high = other["score_interval"]
        if low > interval[1] or high < interval[0]:
            yield (
                f"With a second seed of the crosscoder the score is {other['score']:.2f}, and the "
                "two intervals do not overlap."
            )
