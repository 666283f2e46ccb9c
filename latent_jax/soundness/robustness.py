"""How far SAL moves when one setting changes, and the labelled rules stay the same."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Int

from latent_jax.rules import Registry
from latent_jax.rules.settings import RuleSettings
from latent_jax.soundness.pooling import Row, measure, pool

OTHER_BINS = (5, 10, 20, 50)
OTHER_SMOOTHING = (0.0, 1.0, 5.0)

Levels = Int[np.ndarray, "documents features"]


def sensitivity(
    rows: list[Row],
    features: Sequence[int],
    levels: Levels,
    other_levels: Iterable[tuple[float, Levels]],
    counting: RuleSettings,
    bins: int,
    seed: int,
) -> Iterator[Row]:
    """A line for each other number of bins, smoothing and threshold.

    Args:
        features: The feature that each column of the levels stands for.
        other_levels: Other thresholds, each with the levels that it gives.
    """
    column = {feature: index for index, feature in enumerate(features)}

    def recount(own: Levels, smoothing: float) -> list[Row]:
        """At another threshold, some rules are no longer in the registry."""
        registry = Registry(own, counting.min_support, smoothing)
        kept = []
        for row in rows:
            rule = [column[feature] for feature in row["premises"]], column[row["conclusion"]]
            support, joint = registry.counts(*rule)
            if support >= counting.min_support and joint:
                kept.append(row | {"confidence": registry.confidence(*rule)})
        return pool(kept)

    def line(setting: str, value: float, own: list[Row], bins: int) -> Row:
        result = measure(own, bins, seed=seed)
        found = {"sal": result.value, "interval": result.interval, "p": result.null_p_value}
        return {"setting": setting, "value": value, "rules": len(own), **found}

    for other in OTHER_BINS:
        yield line("sal.bins", other, rows, other)
    for smoothing in OTHER_SMOOTHING:
        yield line("rules.smoothing", smoothing, recount(levels, smoothing), bins)
    for threshold, own in other_levels:
        yield line("rules.threshold", threshold, recount(own, counting.smoothing), bins)
