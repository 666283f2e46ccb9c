"""The product's own steps, from a world's levels to a verdict, as the stages take them."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from latent_jax import oracle, rules, soundness
from latent_jax.oracle.settings import Sampling
from latent_jax.soundness.settings import Bins, ScoreGate

from .judge import PlantedJudge
from .world import MIN_SUPPORT, SMOOTHING, World

Row = dict[str, Any]

MODELS = ("unsound", "half", "sound")


class Outcome(NamedTuple):
    table: list[Row]
    account: Row
    labelled: soundness.LabelledRules
    score: soundness.ScoreResult
    verdict: str


class Audit:
    """One random subset of the features and one sample of their rules, for any model and judge."""

    def __init__(self, world: World, explained: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        chosen = np.sort(rng.choice(world.features, explained, replace=False))
        concepts = world.concepts(chosen)
        self._explained = explained
        self._levels = {name: rules.Levels(own[:, chosen]) for name, own in world.tables.items()}
        paper = self._levels["paper"]
        corpus = self._levels["corpus"]
        self.sample = rules.stratified_sample(
            world.present[:, chosen],
            corpus,
            concepts.restating,
            MIN_SUPPORT,
            Sampling().max_rules,
            seed,
        )
        own = self._levels["half"]
        self._rows = {
            "half": rules.describe_sample(concepts, paper, corpus, own, SMOOTHING, self.sample)
        }

    def run(self, model: str, judge: PlantedJudge, **settings: float) -> Outcome:
        """`settings` are those of `Sampling`."""
        rows = self._described(model)
        table, account = oracle.label_in_rounds(
            judge, self.sample, lambda part: rows[: len(part)], Sampling(**settings), MIN_SUPPORT
        )
        labelled = soundness.LabelledRules(table)
        score = labelled.score(MIN_SUPPORT, soundness.Rate(**account["false_strict"]))
        doubts = soundness.doubts.about_labels(account, dataclasses.asdict(score), self._explained)
        verdict = soundness.decide(score.interval, list(doubts), ScoreGate().threshold)
        return Outcome(table, account, labelled, score, verdict.verdict)

    def _described(self, model: str) -> list[Row]:
        """Models differ in one column that the score reads."""
        if model not in self._rows:
            counts = self._levels[model].count(self.sample.premises, self.sample.conclusions)
            excess = rules.excess(counts.joint, counts.chance, counts.support, SMOOTHING).tolist()
            pairs = zip(self._rows["half"], excess, strict=True)
            self._rows[model] = [row | {"own_excess": own} for row, own in pairs]
        return self._rows[model]


def weighted_sal(labelled: soundness.LabelledRules) -> soundness.SalResult:
    return labelled.sal(labelled.column("confidence"), labelled.column("joint") > 0, Bins().bins)
