"""What the trials show together: verdicts against the truth, and which figure tracks it best."""

import collections
from collections.abc import Sequence
from typing import Any

from scipy import stats

Row = dict[str, Any]

SOUND = ("sound",)
UNSOUND = ("untrained", "wrong100")
FIGURES = ("score", "sal", "loss", "pass_at_1", "pass_at_k")
_FEWEST_TO_RANK = 4


def summarise(rows: Sequence[Row]) -> Row:
    """`rows` have each trial's `pupil`, its truth, its verdicts and its `FIGURES`."""
    sound = [row for row in rows if row["pupil"] in SOUND]
    unsound = [row for row in rows if row["pupil"] in UNSOUND]
    return {
        "models": len(rows),
        "verdicts": {
            gate: {
                "sound": collections.Counter(row[gate] for row in sound),
                "unsound": collections.Counter(row[gate] for row in unsound),
            }
            for gate in ("verdict", "paper_verdict")
        },
        "margin": _margin(sound, unsound),
        "spearman": {
            truth: {figure: _spearman(rows, figure, truth) for figure in FIGURES}
            for truth in ("soundness", "accuracy_after")
        },
    }


def _margin(sound: Sequence[Row], unsound: Sequence[Row]) -> list[float] | None:
    """From the highest end of an unsound model's interval to the lowest of a sound one's."""
    highs = [row["score_interval"][1] for row in unsound if row["score_interval"]]
    lows = [row["score_interval"][0] for row in sound if row["score_interval"]]
    return [max(highs), min(lows)] if highs and lows else None


def _spearman(rows: Sequence[Row], figure: str, truth: str) -> Row | None:
    """Over the models for which both are defined."""
    pairs = [(row[figure], row[truth]) for row in rows if None not in (row[figure], row[truth])]
    columns = list(zip(*pairs, strict=True))
    if len(pairs) < _FEWEST_TO_RANK or any(len(set(column)) == 1 for column in columns):
        return None
    return {"rho": float(stats.spearmanr(*columns).statistic), "models": len(pairs)}
