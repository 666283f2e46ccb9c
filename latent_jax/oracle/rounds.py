"""Labels for a sample of rules that grows in rounds, until it is precise enough."""

import dataclasses
import itertools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from latent_jax.oracle.asking import Oracle
from latent_jax.oracle.check import check_judge, known_rules
from latent_jax.oracle.function import FunctionOracle
from latent_jax.oracle.records import NOT_ASKED, Judgement, RuleText
from latent_jax.oracle.settings import Sampling
from latent_jax.rules import Sample
from latent_jax.soundness import LABELS, LabelledRules, Rate
from latent_jax.soundness.doubts import FEWEST_RULES

Row = dict[str, Any]
Asker = Oracle | FunctionOracle

_log = logging.getLogger(__name__)


def label_in_rounds(
    asker: Asker,
    sample: Sample,
    describe: Callable[[Sample], list[Row]],
    sampling: Sampling,
    min_support: int,
) -> tuple[list[Row], Row]:
    """The labelled rules, and an account of the judge's check and of the rounds.

    Each round doubles the part of the sample that is labelled. What ends the rounds never looks at
    the verdict.

    Args:
        describe: Gives each rule its texts and its counts.
    """
    size = min(sampling.rules, sampling.max_rules)
    rounds = []
    while True:
        table, check, budget_spent = _label(asker, describe(sample.first(size)))
        labelled = np.array([row["label"] is not None for row in table], bool)
        for row, weight in zip(table, sample.first(len(table)).weights(labelled), strict=True):
            row["weight"] = float(weight)
        rules = LabelledRules(table)
        false_strict = Rate() if check.get("exact") else rules.false_strict()
        so_far = rules.score(min_support, false_strict)
        counts = {label: int(np.sum(rules.labels == label)) for label in LABELS}
        width = so_far.sampling_width
        rounds.append({"sampled": len(table), "class_counts": counts, "width": width})
        narrow = width is not None and width < sampling.max_width
        enough = min(counts["strict"], counts["noise"]) >= sampling.min_class
        enough &= all(so_far.class_counts[own] >= fewest for own, fewest in FEWEST_RULES.items())
        reasons = {
            "registry": not len(sample),
            "budget": budget_spent,
            "judge": not check["competent"],
            "precision": narrow and enough,
            "max_rules": len(table) == sampling.max_rules,
        }
        stopped = next((reason for reason, holds in reasons.items() if holds), None)
        if stopped or len(table) == len(sample):
            break
        classes = ", ".join(f"{count:,} {label}" for label, count in counts.items())
        interval = "" if width is None else f", which leave the score a range of {width:.2f}"
        _log.info(f"After {len(table):,} rules: {classes}{interval}.")
        size = min(2 * size, sampling.max_rules)
    return table, {
        "check": check,
        "sampled": len(table),
        "missing": int(np.count_nonzero(~labelled)),
        "overturned": rules.overturned().value,
        "false_strict": false_strict._asdict(),
        "rounds": rounds,
        "stopped": stopped or "registry",
        "spent": asker.spent,
    }


def _label(asker: Asker, rows: Sequence[Row]) -> tuple[list[Row], Row, bool]:
    """The rows with their labels, the judge's check, and whether the budget cut them short."""
    known = [] if isinstance(asker, FunctionOracle) else list(known_rules())
    texts = [RuleText(tuple(row["premise_texts"]), row["conclusion_text"]) for row in rows]
    # Asked together, so that batch files need one trip and do not single out the check.
    answers = asker.label([*known, *texts])
    budget_spent = asker.budget_spent
    check: Row = {"competent": True, "exact": True}
    if known:
        check = dataclasses.asdict(check_judge(answers[: len(known)]))
    first = _asked(answers[len(known) :])
    final = list(first)
    if check["competent"]:
        strict = [index for index, answer in enumerate(first) if answer.label == "strict"]
        for index, second in zip(strict, asker.confirm([texts[i] for i in strict]), strict=True):
            if second.label != "strict":
                final[index] = second
    table = [
        row | {"first_label": before.label} | vars(after)
        for row, before, after in zip(rows, first, _asked(final), strict=False)
    ]
    return table, check, budget_spent or asker.budget_spent


def _asked(judgements: Sequence[Judgement]) -> list[Judgement]:
    """Past the first rule that was not asked, only rules with common wordings have labels."""
    return list(itertools.takewhile(lambda judgement: judgement != NOT_ASKED, judgements))
