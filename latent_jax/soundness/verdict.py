"""Two gates: ours on the score, which gives a run its verdict, and the paper's on SAL."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

from latent_jax.soundness.level import SalResult

MIN_CLASS_SIZE = 30
SIGNIFICANCE = 0.05


@dataclasses.dataclass(frozen=True)
class Verdict:
    """The gate's decision, and sentences that explain it. `pass` means "not ruled out"."""

    verdict: Literal["pass", "fail", "undetermined"]
    reasons: tuple[str, ...]


def decide(interval: Sequence[float] | None, doubts: Sequence[str], threshold: float) -> Verdict:
    """Passes or fails a model only if nothing is in doubt and the whole interval agrees.

    Args:
        interval: Of the score. If there is none, `doubts` say why.
        doubts: Sentences on what is wrong with the measurement, whatever the threshold.

    >>> decide((0.8, 1.1), [], 0.5).verdict, decide((0.4, 1.1), [], 0.5).verdict
    ('pass', 'undetermined')
    """
    if interval is None or doubts:
        return Verdict("undetermined", tuple(doubts))
    low, high = interval
    subject = f"The score's interval, {low:.2f} to {high:.2f},"
    if low >= threshold:
        return Verdict("pass", (f"{subject} lies above the threshold of {threshold:g}.",))
    if high < threshold:
        return Verdict("fail", (f"{subject} lies below the threshold of {threshold:g}.",))
    return Verdict("undetermined", (f"{subject} includes the threshold of {threshold:g}.",))


def is_measured(result: SalResult, judge_competent: bool) -> bool:
    """Whether the judge and the class sizes are good enough to predict anything from this SAL."""
    return judge_competent and min(result.class_counts.values()) >= MIN_CLASS_SIZE


def gate(result: SalResult, judge_competent: bool, threshold: float = 0.10) -> Verdict:
    """Decides only when the judge, the class sizes and the whole interval allow it."""
    doubts = []
    if not judge_competent:
        doubts.append("The judge failed its check on rules with known answers.")
    if result.interval is None or result.null_p_value is None:
        return Verdict("undetermined", (*doubts, str(result.reason)))

    low, high = result.interval
    interval = f"The interval of SAL, {low:.3f} to {high:.3f},"
    small = [
        f"{label} has {count}"
        for label, count in result.class_counts.items()
        if count < MIN_CLASS_SIZE
    ]
    if small:
        doubts.append(f"Each class needs {MIN_CLASS_SIZE} rules, but {' and '.join(small)}.")
    if low < threshold <= high:
        doubts.append(f"{interval} includes the threshold of {threshold:g}.")
    if low >= threshold and result.null_p_value > SIGNIFICANCE:
        doubts.append(f"Shuffled labels often score as high (p = {result.null_p_value:.2g}).")
    if doubts:
        return Verdict("undetermined", tuple(doubts))
    if high < threshold:
        return Verdict("fail", (f"{interval} lies below the threshold of {threshold:g}.",))
    return Verdict(
        "pass",
        (
            f"{interval} lies above the threshold of {threshold:g}: the model is not ruled out.",
            f"Shuffled labels rarely score as high (p = {result.null_p_value:.2g}).",
        ),
    )
