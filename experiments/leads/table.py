"""Each candidate against the truth, as a Markdown table."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Shaped
from scipy import stats

from latent_jax.proving.outcome import SOUND, UNSOUND

Row = dict[str, Any]

PUPILS = ("sound", "noisy50", "wrong50", "wrong100", "untrained")


class Candidate(NamedTuple):
    """A figure's key, its definition, and the passes through the model that it needs.

    G reads the given text, W writes the model's own, and O reads that.
    """

    key: str
    text: str
    passes: str


CANDIDATES = (
    Candidate("truth", "True soundness", ""),
    Candidate("released", "Given text, T alone, by layer: JSD (the paper's SAL)", "G"),
    Candidate("thresholds", "The same, with a threshold for each feature", "G W O"),
    Candidate("audit_sal", "The same, on the audit's sample (its `sal`)", "G W O"),
    Candidate("less_shuffled", "The same, less its shuffled value", "G W O"),
    Candidate("given_layers", "Given text, by layer: gap of excess", "G W O"),
    Candidate("given_positions", "Given text, by position: gap of excess", "G W O"),
    Candidate("own_layers", "Own text, by layer: gap of excess", "G W O"),
    Candidate("own_divergence", "Own text, by position: JSD", "G W O"),
    Candidate("own_confidence", "Own text, by position: gap of confidence", "G W O"),
    Candidate("own_excess", "Own text, by position: gap of excess", "G W O"),
    Candidate("ratio", "The same, over the corpus's gap", "G W O"),
    Candidate("ratio_informative", "The same, without restatements", "G W O"),
    Candidate("audit_score", "**The score: only pairs that need both premises**", "G W O"),
    Candidate("corpus_calibration", "The ratio, calibrated on the corpus alone", "G W O"),
    Candidate("prompts", "Without restatements, with premises from the prompt alone", "G W O"),
    Candidate("words", "Without restatements, with words in place of features", "W"),
    Candidate("predictive", "Predictive features: gap of excess", "G W O"),
    Candidate("predictive_new", "The same, for words that cannot be copied", "G W O"),
    Candidate("ablation", "Remove the premise's features: gap of the fall", "G W O P"),
    Candidate("overshoot", "The same, four times over", "G W O P"),
    Candidate("swap", "Swap the premise's word: gap of the fall", "P"),
    Candidate("pass_at_1", "pass@1", "W"),
)
_LEGEND = """
The margin is the lowest sound model's figure, less the highest untrained or wholly wrong one's. If
it is above 0, one threshold separates them in all worlds. The last columns leave out the rules that
restate a premise. Passes: G reads the given text, W writes the model's own, O reads that, and P
reads a few documents twice for each premise. On given text, W and O serve only the thresholds."""


def lines(rows: Sequence[Row]) -> Iterator[str]:
    """`rows` have each model's `pupil` and its figures. One that is undefined is None."""
    pupils = np.array([row["pupil"] for row in rows])
    truth = _column(rows, "truth")
    header = [
        "Candidate",
        *PUPILS,
        "ρ",
        "Defined",
        "Margin",
        "Passes",
        "ρ without",
        "Margin without",
    ]
    yield _line(header)
    yield _line(["---"] * len(header))
    for key, text, passes in CANDIDATES:
        values = _column(rows, key)
        defined = ~np.isnan(values)
        means = [_mean(values[defined & (pupils == pupil)]) for pupil in PUPILS]
        cells = [text, *means, _rho(values, truth), f"{defined.sum()}", _margin(values, pupils)]
        without = _column(rows, f"{key}_informative")
        yield _line([*cells, passes, _rho(without, truth), _margin(without, pupils)])
    yield _LEGEND


def _column(rows: Sequence[Row], key: str) -> Float[np.ndarray, " models"]:
    return np.array([row.get(key) for row in rows], float)


def _mean(values: Float[np.ndarray, " n"]) -> str:
    return f"{values.mean():.2f}" if len(values) else ""


def _rho(values: Float[np.ndarray, " models"], truth: Float[np.ndarray, " models"]) -> str:
    defined = ~np.isnan(values)
    if defined.sum() < 3:
        return ""
    return f"{stats.spearmanr(values[defined], truth[defined]).statistic:.2f}"


def _margin(values: Float[np.ndarray, " models"], pupils: Shaped[np.ndarray, " models"]) -> str:
    sound = values[np.isin(pupils, SOUND) & ~np.isnan(values)]
    unsound = values[np.isin(pupils, UNSOUND) & ~np.isnan(values)]
    return f"{sound.min() - unsound.max():+.2f}" if len(sound) and len(unsound) else ""


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
