"""The judge stage: labels for a sample of rules that grows in rounds."""

import dataclasses
import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import Field

from latent_jax import files, oracle, rules, soundness
from latent_jax.pipeline.inputs.judge import FunctionJudge, Judge, labeller
from latent_jax.pipeline.stage import Need, stage
from latent_jax.pipeline.stages.counting import (
    PREMISES,
    RuleSettings,
    counting,
    rule_row,
    rule_text,
)
from latent_jax.pipeline.stages.features import FeatureSettings, Verified, features
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.report import soundness_findings
from latent_jax.report.results import Part, without_folders
from latent_jax.settings import Seed, Settings

Row = dict[str, Any]
_log = logging.getLogger(__name__)


class Sampling(Settings):
    section = "judge"

    rules: int = Field(300, ge=2, le=10**7)
    """How many rules are labelled in the first round. Each later round doubles the sample."""
    max_rules: int = Field(20_000, ge=2, le=10**7)
    """The largest sample."""
    min_class: int = Field(30, ge=0, le=10**7)
    """Sampling goes on until strict, plausible and noise each have this many rules."""
    max_width: float = Field(0.05, ge=0)
    """Sampling also goes on until SAL's interval is narrower than this."""


class Bins(Settings):
    section = "sal"

    bins: int = Field(20, ge=2, le=1000)
    """How many equal bins the histograms of confidence have."""


def _needs(judge: Judge | FunctionJudge, sampling: Sampling) -> Iterator[Need | str]:
    if isinstance(judge, Judge):
        yield from judge.needs
        first = judge.forecast(rules=min(sampling.rules, sampling.max_rules))
        most = judge.forecast(rules=sampling.max_rules)
        more = "" if first == most else f", or {most} if sampling goes on to judge.max_rules"
        name = judge.settings.model
        yield f"A verdict takes about {first} of {name}{more}. Thinking and retries add to that."


def _prepare(judge: Judge | FunctionJudge, explaining: FeatureSettings) -> None:
    """Says, before explanations are paid for, if the judge's labels will not count."""
    judge.connect()
    if isinstance(judge, Judge) and explaining.explainer == "oracle" and not judge.settings.batch:
        check = oracle.check_judge(judge.asker.label(oracle.known_rules()))
        if not (check.competent or judge.asker.budget_spent):
            _log.warning(
                f"{judge.asker.name} fails the judge's check, at {check.balanced_accuracy:.2f}, "
                "so the verdict will be undetermined. Stop now to choose another."
            )


@stage(
    "judge",
    version=1,
    inputs={
        "counted": counting,
        "counting": RuleSettings,
        "explained": features,
        "explaining": FeatureSettings,
        "judge": labeller,
        "sampling": Sampling,
        "bins": Bins,
        "seed": Seed,
    },
    publishes=(".json", ".parquet"),
    part=Part.SOUNDNESS,
    findings=soundness_findings.judge,
    annotations={"agreement": soundness_findings.agreement},
    provisional=lambda summary: summary["stopped"] == "budget",  # The budget may have grown.
    needs=_needs,
    prepare=_prepare,
)
def judging(
    output: Result,
    counted: Result,
    counting: RuleSettings,
    explained: Result,
    judge: Judge | FunctionJudge,
    sampling: Sampling,
    bins: Bins,
    seed: Seed,
) -> Summary:
    """Check the judge, and have it label a sample of rules.

    Each round doubles the same seeded sample, which is equal and uniform over both kinds of rule.
    What ends the rounds never looks at the verdict.
    """
    asker = judge.asker
    verified = Verified(explained)
    levels = counted.arrays()["levels"][:, verified.numbers]
    registry = rules.Registry(levels, counting.min_support, counting.smoothing)
    known = [] if judge.exact else list(oracle.known_rules())
    most = sampling.max_rules // len(PREMISES)
    each = min(sampling.rules // len(PREMISES), most)
    rounds = []
    while True:
        sample = _alternate([registry.sample(n, each, seed.seed) for n in PREMISES])
        # Asked together, so that batch files need one trip and do not single out the check.
        judgements = asker.label([*known, *(rule_text(rule, verified) for rule in sample)])
        check: Summary = {"competent": True, "exact": True}
        if known:
            check = dataclasses.asdict(oracle.check_judge(judgements[: len(known)]))
        # Past the first rule that was not asked, only rules with common wordings have labels.
        asked = itertools.takewhile(lambda j: j != oracle.NOT_ASKED, judgements[len(known) :])
        table = [
            rule_row(rule, verified) | dataclasses.asdict(judgement)
            for rule, judgement in zip(sample, asked, strict=False)
        ]
        so_far = measure(pool(table), bins.bins, permutations=1)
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

    files.write_table(output.file(".parquet"), table)
    return {
        "name": without_folders(asker.name),
        "check": check,
        "sampled": len(table),
        "missing": sum(row["label"] is None for row in table),
        "rounds": rounds,
        "stopped": stopped,
        "spent": asker.spent,
    }


def pool(table: Sequence[Row]) -> list[Row]:
    """The rules that SAL is measured on: equal numbers of each kind, all with a label."""
    return _alternate([of_kind(table, premises) for premises in PREMISES])


def of_kind(table: Sequence[Row], premises: int) -> list[Row]:
    return [row for row in table if row["label"] and len(row["premises"]) == premises]


def measure(rows: Sequence[Row], bins: int, **options: int) -> "soundness.SalResult":
    confidences = [row["confidence"] for row in rows]
    labels = [row["label"] for row in rows]
    kinds = [len(row["premises"]) for row in rows]
    return soundness.sal(confidences, labels, bins, kinds, **options)


def _alternate(kinds: Sequence[Sequence[Any]]) -> list[Any]:
    return [rule for one_of_each in zip(*kinds, strict=False) for rule in one_of_each]
