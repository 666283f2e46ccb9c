"""The judge stage: labels for a sample of rules that grows in rounds."""

import functools
import logging
from collections.abc import Iterator

from latent_jax import files, oracle, rules
from latent_jax.oracle.settings import FeatureSettings, Sampling
from latent_jax.pipeline.inputs.judge import FunctionJudge, Judge, labeller
from latent_jax.pipeline.stage import Need, stage
from latent_jax.pipeline.stages.counting import counting
from latent_jax.pipeline.stages.features import concepts_of, features
from latent_jax.pipeline.stages.levels import levels
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.report import soundness_findings
from latent_jax.report.results import Part, without_folders
from latent_jax.rules.settings import RuleSettings
from latent_jax.settings import Seed

_log = logging.getLogger(__name__)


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
    version=2,
    inputs={
        "counted": counting,
        "counting": RuleSettings,
        "explained": features,
        "levels": levels,
        "explaining": FeatureSettings,
        "judge": labeller,
        "sampling": Sampling,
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
    counting: RuleSettings,
    explained: Result,
    levels: Result,
    judge: Judge | FunctionJudge,
    sampling: Sampling,
    seed: Seed,
) -> Summary:
    """Check the judge, and have it label a sample of rules."""
    arrays = levels.arrays()
    paper, corpus, own = (rules.Levels(arrays[name]) for name in ("levels", "corpus", "own"))
    concepts = concepts_of(explained)
    sample = rules.stratified_sample(
        arrays["present"],
        corpus,
        concepts.restating,
        counting.min_support,
        sampling.max_rules,
        seed.seed,
    )
    describe = functools.partial(
        rules.describe_sample, concepts, paper, corpus, own, counting.smoothing
    )
    asker = judge.asker
    table, account = oracle.label_in_rounds(asker, sample, describe, sampling, counting.min_support)
    files.write_table(output.file(".parquet"), table)
    return {"name": without_folders(asker.name), **account}
