"""The rules stage: an exact count of the rules among the verified features."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import latent_jax as lj
from latent_jax import files, rules, soundness
from latent_jax.pipeline.stage import stage
from latent_jax.pipeline.stages.features import features, verified
from latent_jax.pipeline.stages.levels import levels
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.report import soundness_findings
from latent_jax.report.results import Part
from latent_jax.rules.settings import RuleSettings

TOP_RULES = 100


@stage(
    "rules",
    version=1,
    inputs={"explained": features, "levels": levels, "settings": RuleSettings},
    publishes=(".json", ".npz", ".parquet"),
    part=Part.SOUNDNESS,
    findings=soundness_findings.rules,
    on_every_host=True,
)
def counting(output: Result, explained: Result, levels: Result, settings: RuleSettings) -> Summary:
    """Count the rules of one and two premises."""
    described = verified(explained)
    found = levels.arrays()["levels"]
    store = files.ArrayFolder(output.scratch)
    registry = rules.count_rules(found, settings.min_support, settings.smoothing, store=store)
    if not lj.hosts.leads():
        return {}
    top = [rule for premises in soundness.PREMISES for rule in registry.top(premises, TOP_RULES)]
    write_levels(output, found, described.numbers, explained.summary()["features"])
    files.write_table(output.file(".parquet"), list(map(described.row, top)))
    return {
        "features": found.shape[1],
        "documents": len(found),
        "density": np.count_nonzero(found) / max(found.size, 1),
        "num_rules": {premises: registry.num_rules(premises) for premises in soundness.PREMISES},
        "histogram": {
            premises: registry.histogram(premises).tolist() for premises in soundness.PREMISES
        },
    }


def write_levels(output: Result, found: np.ndarray, numbers: Sequence[int], total: int) -> None:
    """Column i is feature i, as everywhere else. A feature that takes no part has zeros."""
    wide = np.zeros((len(found), total), found.dtype)
    wide[:, list(numbers)] = found
    files.write_arrays(output.file(".npz"), levels=wide, features=np.arange(total))
