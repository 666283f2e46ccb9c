"""Sampled rules as rows of a table: their texts, and their counts in each table of levels."""

from typing import Any

import numpy as np

from latent_jax.presence import Concepts
from latent_jax.rules.confidence import confidence
from latent_jax.rules.inputs import as_fraction
from latent_jax.rules.order import Levels, excess
from latent_jax.rules.strata import Sample


def describe_sample(
    concepts: Concepts, paper: Levels, corpus: Levels, own: Levels, smoothing: float, sample: Sample
) -> list[dict[str, Any]]:
    """`support`, `joint` and `confidence` are the paper's. The other counts are by position."""
    counts = paper.count(sample.premises, sample.conclusions)
    columns = {
        "support": counts.support,
        "joint": counts.joint,
        "confidence": confidence(counts.support, counts.joint, as_fraction(smoothing)),
        "screen": sample.screen,
        "needs_both": sample.needs_both,
    }
    for name, levels in {"corpus": corpus, "own": own}.items():
        counts = levels.count(sample.premises, sample.conclusions)
        columns[f"{name}_support"] = counts.support
        columns[f"{name}_joint"] = counts.joint
        columns[f"{name}_excess"] = excess(counts.joint, counts.chance, counts.support, smoothing)
    frequencies = np.count_nonzero(corpus.by_feature, axis=1)
    pairs = zip(sample.premises.tolist(), sample.conclusions.tolist(), strict=True)
    rows = []
    for index, (premises, conclusion) in enumerate(pairs):
        distinct = sorted(set(premises))
        row = concepts.row(distinct, conclusion)
        row["premise_supports"] = frequencies[distinct].tolist()
        row["restates"] = bool(concepts.restating(distinct)[conclusion])
        rows.append(row | {name: column[index].item() for name, column in columns.items()})
    return rows
