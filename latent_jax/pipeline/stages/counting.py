"""The rules stage: an exact count of the rules among the verified descriptions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import latent_jax as lj
from latent_jax import files, rules
from latent_jax.pipeline.stage import stage
from latent_jax.pipeline.stages.features import concepts_of, features
from latent_jax.pipeline.stages.levels import levels
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.report import soundness_findings
from latent_jax.report.results import Part
from latent_jax.rules.settings import PREMISES, RuleSettings

TOP_RULES = 100


@stage(
    "rules",
    version=2,
    inputs={"explained": features, "levels": levels, "settings": RuleSettings},
    publishes=(".json", ".npz", ".parquet"),
    part=Part.SOUNDNESS,
    findings=soundness_findings.rules,
    on_every_host=True,
)
def counting(output: Result, explained: Result, levels: Result, settings: RuleSettings) -> Summary:
    """Count the rules of one and two premises."""
    concepts = concepts_of(explained)
    found = levels.arrays()["levels"]
    store = files.ArrayFolder(output.scratch)
    registry = rules.count_rules(found, settings.min_support, settings.smoothing, store=store)
    if not lj.hosts.leads():
        return {}
    top = [rule for premises in PREMISES for rule in registry.top(premises, TOP_RULES)]
    write_levels(output, found, concepts.numbers, explained.summary()["features"])
    table = [rule._asdict() | concepts.row(rule.premises, rule.conclusion) for rule in top]
    files.write_table(output.file(".parquet"), table)
    return {
        "features": found.shape[1],
        "documents": len(found),
        "density": np.count_nonzero(found) / max(found.size, 1),
        "num_rules": {premises: registry.num_rules(premises) for premises in PREMISES},
        "histogram": {premises: registry.histogram(premises).tolist() for premises in PREMISES},
    }


def write_levels(output: Result, found: np.ndarray, numbers: Sequence[int], total: int) -> None:
    """Column i is feature i, as everywhere else. One that names no description has zeros."""
    wide = np.zeros((len(found), total), found.dtype)
    wide[:, list(numbers)] = found
    files.write_arrays(output.file(".npz"), levels=wide, features=np.arange(total))
