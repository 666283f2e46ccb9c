"""The error of the score and of SAL from a given number of exact labels, stratified or uniform.

Rules are looked up in the census, which allows the many repeats that rare, heavy rules call for.
"""

import numpy as np
from jaxtyping import Float, Int

from latent_jax import rules, soundness
from latent_jax.oracle.records import RuleText
from latent_jax.soundness.table import BORNE_OUT

from .audit import MODELS
from .census import BINS, Census
from .judge import PlantedJudge
from .world import MIN_SUPPORT, STRICT

_RESERVOIR = 100_000


class Estimator:
    def __init__(self, census: Census) -> None:
        self._census = census
        self._world = census.world
        self._excess = {name: census.count(name).excess() for name in ("corpus", *MODELS)}
        paper = census.count("paper")
        self._confidence = np.where(paper.joint > 0, paper.confidence(), np.nan)
        self._sets = np.zeros((self._world.features, self._world.features), int)
        self._sets[tuple(census.premises.T)] = np.arange(len(census.premises))

    def reservoir(self, seed: int) -> rules.Sample:
        """A long sample, from which `redrawn` makes many short ones."""
        world = self._world
        restating = world.concepts(np.arange(world.features)).restating
        corpus = rules.Levels(world.tables["corpus"])
        return rules.stratified_sample(
            world.present, corpus, restating, MIN_SUPPORT, _RESERVOIR, seed
        )

    def errors(
        self,
        premises: Int[np.ndarray, "n 2"],
        conclusions: Int[np.ndarray, " n"],
        weights: Float[np.ndarray, " n"],
        sample: rules.Sample | None = None,
    ) -> list[float]:
        """Of each model's score, and then of SAL. One that is undefined is NaN.

        Without the stratified `sample`, the score pools all rules, which suits a uniform one best.
        """
        cells = self._sets[tuple(premises.T)], conclusions
        labels = np.array(soundness.LABELS)[self._census.classes[cells]]
        features = np.column_stack([premises, conclusions])
        kinds = (premises[:, 0] != premises[:, 1]).astype(int)

        def balanced(kept: np.ndarray) -> Float[np.ndarray, " kept"]:
            return weights[kept] / np.bincount(kinds[kept], weights[kept])[kinds[kept]]

        kept = ~self._world.restates[premises, conclusions[:, None]].any(axis=1)
        if sample is None:
            truth = self._census.pooled_score
            shared = features[kept], labels[kept], balanced(kept)
        else:
            truth = self._census.score
            kept &= (kinds == 0) | sample.needs_both
            kept &= (labels != "strict") | (sample.screen > BORNE_OUT)
            counted = np.where((kinds == 0) | (labels == "strict"), labels, "")
            shared = features[kept], counted[kept], weights[kept]
        excess = {name: table[cells][kept] for name, table in self._excess.items()}
        values = [
            soundness.score(soundness.ScoredRules(*shared, excess[model], excess["corpus"])).value
            for model in MODELS
        ]
        confidences = self._confidence[cells]
        kept = ~np.isnan(confidences)
        sal = soundness.sal(confidences[kept], labels[kept], BINS, weights=balanced(kept))
        truths = [*map(truth, MODELS), self._census.sal]
        return (np.array([*values, sal.value], float) - truths).tolist()

    def tokens(
        self, premises: Int[np.ndarray, "n 2"], conclusions: Int[np.ndarray, " n"], confirm: bool
    ) -> int:
        texts = self._world.texts
        asked = [
            RuleText(tuple(texts[premise] for premise in sorted(set(own))), texts[conclusion])
            for own, conclusion in zip(premises.tolist(), conclusions.tolist(), strict=True)
        ]
        judge = PlantedJudge(self._world)
        judge.label(asked)
        judge.confirm(rule for rule in asked if confirm and judge.truth(rule) == STRICT)
        return judge.tokens()


def redrawn(sample: rules.Sample, rng: np.random.Generator) -> rules.Sample:
    """The same order of strata, with the rules of each shuffled."""
    order = np.empty(len(sample), int)
    for stratum in range(len(sample.sizes)):
        places = np.flatnonzero(sample.strata == stratum)
        order[places] = rng.permutation(places)
    return sample.take(order)
