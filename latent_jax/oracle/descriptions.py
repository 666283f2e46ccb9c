"""From features' spans to graded descriptions."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from latent_jax.oracle.asking import Oracle
from latent_jax.oracle.lexical import explain_lexically
from latent_jax.oracle.records import Explanation, Span
from latent_jax.progress import progress_bar

Row = dict[str, Any]


def describe_features(
    rows: Sequence[Row], oracle: Oracle | None, most: int | None, seed: int
) -> tuple[list[Row], Row]:
    """The rows of a seeded subset of the live features, explained, and the counts of all.

    It returns only when no question is left to ask. So no rule is ever counted or paid for over a
    set of features that a larger budget would alter.

    Args:
        rows: Each feature's number, top `spans` and share of strength at each of its `layers`.
        oracle: Without one, the explanations are lexical.
    """
    order = np.random.default_rng(seed).permutation(len(rows)).tolist()
    live = [rows[feature] for feature in order if rows[feature]["spans"]]
    chosen = live[:most]
    explanations = _explain([row["spans"] for row in chosen], oracle)
    table = [
        {"feature": row["feature"], **dataclasses.asdict(found), "passed": found.passed, **row}
        for row, found in zip(chosen, explanations, strict=True)
    ]
    grades = collections.Counter(found.grade for found in explanations if found.grade)
    passed = sum(found.passed for found in explanations)
    dead = len(rows) - len(live)
    # A feature emerges at the first layer by which it has half of its strength.
    onsets = np.array([np.argmax(np.cumsum(row["layers"]) >= 0.5) for row in live], int)
    counts = {
        "features": len(rows),
        "dead": dead,
        "dead_rate": dead / len(rows),
        "explained": len(table),
        "unanswered": len(table) - grades.total(),
        "described": passed,
        "explainable_rate": passed / grades.total() if grades else None,
        "grades": grades,
        "onsets": np.bincount(onsets, minlength=len(rows[0]["layers"])).tolist(),
    }
    return sorted(table, key=lambda row: row["feature"]), counts


def _explain(features: list[list[Span]], oracle: Oracle | None) -> list[Explanation]:
    if oracle:
        explanations = oracle.explain(features)
        oracle.require_finished("features were being explained")
        return explanations
    explanations = []
    with progress_bar("Explaining", len(features), "feature") as bar:
        for spans in features:
            explanations.append(explain_lexically(spans))
            bar.update()
    return explanations
