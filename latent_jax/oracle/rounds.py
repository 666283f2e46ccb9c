"""Labels for a sample of rules that grows in rounds, until it is precise enough."""

import dataclasses
import itertools
import logging

from latent_jax.oracle.asking import Oracle
from latent_jax.oracle.check import check_judge, known_rules
from latent_jax.oracle.descriptions import Row, Verified
from latent_jax.oracle.function import FunctionOracle
from latent_jax.oracle.records import NOT_ASKED
from latent_jax.oracle.settings import Sampling
from latent_jax.rules import Registry
from latent_jax.soundness.pooling import PREMISES, alternate, measure, pool

_log = logging.getLogger(__name__)


def label_in_rounds(
    asker: Oracle | FunctionOracle,
    registry: Registry,
    verified: Verified,
    sampling: Sampling,
    bins: int,
    seed: int,
) -> tuple[list[Row], Row]:
    """The labelled rules, and an account of the judge's check and of the rounds.

    Each round doubles the same seeded sample, which is equal and uniform over both kinds of rule.
    What ends the rounds never looks at the verdict.
    """
    known = [] if isinstance(asker, FunctionOracle) else list(known_rules())
    most = sampling.max_rules // len(PREMISES)
    each = min(sampling.rules // len(PREMISES), most)
    rounds = []
    while True:
        sample = alternate([registry.sample(n, each, seed) for n in PREMISES])
        # Asked together, so that batch files need one trip and do not single out the check.
        judgements = asker.label([*known, *(verified.text(rule) for rule in sample)])
        check: Row = {"competent": True, "exact": True}
        if known:
            check = dataclasses.asdict(check_judge(judgements[: len(known)]))
        # Past the first rule that was not asked, only rules with common wordings have labels.
        asked = itertools.takewhile(lambda j: j != NOT_ASKED, judgements[len(known) :])
        table = [
            verified.row(rule) | dataclasses.asdict(judgement)
            for rule, judgement in zip(sample, asked, strict=False)
        ]
        so_far = measure(pool(table), bins, permutations=1)
        counts = so_far.class_counts
        width = so_far.interval[1] - so_far.interval[0] if so_far.interval else None
        rounds.append({"sampled": len(table), "class_counts": counts, "width": width})
        narrow = width is not None and width < sampling.max_width
        reasons = {
            "budget": asker.budget_spent,
            "judge": not check["competent"],
            "precision": narrow and min(counts.values()) >= sampling.min_class,
            "registry": len(sample) < each * len(PREMISES),
            "max_rules": each == most,
        }
        stopped = next((reason for reason, holds in reasons.items() if holds), None)
        if stopped:
            break
        classes = ", ".join(f"{count:,} {label}" for label, count in counts.items())
        interval = "" if width is None else f", and an interval {width:.3f} wide"
        _log.info(f"After {len(table):,} rules: {classes}{interval}.")
        each = min(2 * each, most)
    return table, {
        "check": check,
        "sampled": len(table),
        "missing": sum(row["label"] is None for row in table),
        "rounds": rounds,
        "stopped": stopped,
        "spent": asker.spent,
    }
