"""The rules stage: an exact count of the rules among the verified features."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

import latent_jax as lj
from latent_jax import files, oracle, rules
from latent_jax.pipeline.stage import stage
from latent_jax.pipeline.stages.features import Verified, features
from latent_jax.pipeline.stages.levels import levels
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.report import soundness_findings
from latent_jax.report.results import Part
from latent_jax.settings import Settings

TOP_RULES = 100
PREMISES = (1, 2)


class RuleSettings(Settings):
    section = "rules"

    min_support: int = Field(30, ge=1)
    """In how many documents a rule's premises must hold for it to be counted."""
    smoothing: float = Field(1.0, ge=0, le=1e6)
    """Draws the confidence of rarely seen rules towards one half: the paper's β."""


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
    verified = Verified(explained)
    found = levels.arrays()["levels"]
    store = files.ArrayFolder(output.scratch)
    registry = rules.count_rules(found, settings.min_support, settings.smoothing, store=store)
    if not lj.hosts.leads():
        return {}
    top = [rule for premises in PREMISES for rule in registry.top(premises, TOP_RULES)]
    write_levels(output, found, verified.numbers, explained.summary()["features"])
    files.write_table(output.file(".parquet"), [rule_row(rule, verified) for rule in top])
    return {
        "features": found.shape[1],
        "documents": len(found),
        "density": np.count_nonzero(found) / max(found.size, 1),
        "num_rules": {premises: registry.num_rules(premises) for premises in PREMISES},
        "histogram": {premises: registry.histogram(premises).tolist() for premises in PREMISES},
    }


def write_levels(output: Result, found: np.ndarray, verified: Sequence[int], total: int) -> None:
    """Column i is feature i, as everywhere else. A feature that takes no part has zeros."""
    wide = np.zeros((len(found), total), found.dtype)
    wide[:, list(verified)] = found
    files.write_arrays(output.file(".npz"), levels=wide, features=np.arange(total))


def rule_text(rule: rules.Rule, verified: Verified) -> oracle.RuleText:
    """What a judge may see of a rule."""
    premises = tuple(verified.descriptions[column] for column in rule.premises)
    return oracle.RuleText(premises, verified.descriptions[rule.conclusion])


def rule_row(rule: rules.Rule, verified: Verified) -> dict[str, Any]:
    """A rule as tables hold it, with the crosscoder's own feature numbers."""
    text = rule_text(rule, verified)
    return rule._asdict() | {
        "premises": [verified.numbers[column] for column in rule.premises],
        "conclusion": verified.numbers[rule.conclusion],
        "premise_texts": list(text.premises),
        "conclusion_text": text.conclusion,
    }
