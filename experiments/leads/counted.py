"""From the paper's SAL to the score, one departure at a time."""

import dataclasses

import numpy as np

from latent_jax import oracle, presence
from leads.population import Population, label
from leads.subject import Subject


def steps(subject: Subject) -> dict[str, float]:
    """Each figure twice: with the rules that restate a premise, and without them."""
    levels = subject.levels
    by_paper = label(subject.world, subject.concepts, levels["unverified"])
    verified = label(subject.world, subject.concepts, levels["corpus"])
    tables = levels | {"own_layers": subject.by_layer(subject.own)}
    figures = _figures(by_paper, verified, tables)
    without = _figures(by_paper.without_restatements(), verified.without_restatements(), tables)
    return figures | {f"{name}_informative": value for name, value in without.items()}


def _figures(
    by_paper: Population, verified: Population, tables: dict[str, np.ndarray]
) -> dict[str, float]:
    given_layers = verified.count(tables["levels"])
    own_layers = verified.count(tables["own_layers"])
    given = verified.count(tables["corpus"])
    own = verified.count(tables["own"])
    sal = verified.sal(given_layers)
    return {
        "released": by_paper.sal(by_paper.count(tables["unverified"])),
        "thresholds": sal,
        "less_shuffled": sal - verified.shuffled_sal(tables["levels"]),
        "given_layers": verified.gap(given_layers.excess),
        "given_positions": verified.gap(given.excess),
        "own_layers": verified.gap(own_layers.excess),
        "own_divergence": verified.sal(own),
        "own_confidence": verified.gap(own.confidence),
        "own_excess": verified.gap(own.excess),
        "ratio": verified.ratio(own, given),
    }


def from_prompts(subject: Subject) -> dict[str, float]:
    """The score, if a premise counts only in the prompt. A model cannot then choose its own."""
    in_prompt = subject.window + 1
    given, own = (
        np.hstack([levels * (levels == in_prompt), levels])
        for levels in (subject.levels["corpus"], subject.levels["own"])
    )
    concepts = len(subject.concepts.numbers)
    rules = label(subject.world, subject.concepts, given[:, :concepts]).without_restatements()
    rules = dataclasses.replace(rules, conclusions=rules.conclusions + concepts)
    return {"prompts": rules.ratio(rules.count(own), rules.count(given))}


def calibrated_on_corpus(subject: Subject) -> dict[str, float]:
    """The score, if the model's own text had no say in thresholds and descriptions."""
    config = subject.config
    explained, _ = oracle.describe_features(
        subject.stage("spans").table(), None, config.features.max_explained, config.seed
    )
    described = [row for row in explained if row["passed"]]
    calibrated = presence.calibrate(
        subject.crosscoder.select(np.array([row["feature"] for row in described])),
        described,
        [subject.given],
        None,
        span_tokens=config.features.span_tokens,
        precision=config.features.precision,
        seed=config.seed,
    )
    table = presence.verified(explained, calibrated, config.features.precision)
    concepts = presence.Concepts(table)
    given = subject.by_position(subject.given, concepts)
    own = subject.by_position(subject.own, concepts)
    rules = label(subject.world, concepts, given).without_restatements()
    return {"corpus_calibration": rules.ratio(rules.count(own), rules.count(given))}
