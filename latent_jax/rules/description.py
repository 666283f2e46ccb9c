"""Sampled rules as rows of a table: their texts, and their counts in each table of levels."""

from typing import Any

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
    }
    for name, levels in {"corpus": corpus, "own": own}.items():
        counts = levels.count(sample.premises, sample.conclusions)
        columns[f"{name}_support"] = counts.support
        columns[f"{name}_joint"] = counts.joint
        columns[f"{name}_excess"] = excess(counts.joint, counts.chance, counts.support, smoothing)
    values = zip(*(column.tolist() for column in columns.values()), strict=True)
    rules = zip(sample.premises.tolist(), sample.conclusions.tolist(), values, strict=True)
    return [
        concepts.row(sorted(set(premises)), conclusion) | dict(zip(columns, found, strict=True))
        for premises, conclusion, found in rules
    ]
