"""What a geometry analysis reads: the statistics and the token sample of one pass."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from latent_jax.crosscoder.settings import sampled_layers
from latent_jax.errors import UndefinedResult
from latent_jax.pipeline import residuals
from latent_jax.pipeline.stage import Source
from latent_jax.pipeline.stages.geometry import sample, statistics
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.settings import Seed

if TYPE_CHECKING:
    from jaxtyping import Float


SPREAD = 8
"""The costlier analyses look at this many layers."""


@dataclasses.dataclass(frozen=True)
class Undefined:
    """Stands in for a result, and says why there is none."""

    undefined: str


def attempt[T](function: Callable[..., T], *arguments: Any, **options: Any) -> T | Undefined:
    """The function's result, or why it has none. Faults, such as an overflow, are not caught."""
    try:
        return function(*arguments, **options)
    except UndefinedResult as error:
        return Undefined(str(error))


def defined[T](results: Sequence[T | Undefined | None]) -> list[T | None]:
    return [None if isinstance(result, Undefined) else result for result in results]


def without(result: Any, *names: str) -> Any:
    """A dataclass as a dict, less the fields that have an item for each token or dimension."""
    return {key: item for key, item in vars(result).items() if key not in names} if result else None


class Study:
    """One model on one corpus."""

    def __init__(self, profiles: Result, sampled: Result, seed: Seed) -> None:
        self._profiles = profiles
        self._sampled = sampled
        self.seed = seed.seed

    @functools.cached_property
    def summary(self) -> Summary:
        """As in `geometry.json`."""
        return self._profiles.summary()

    @functools.cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """As in `geometry.npz`."""
        return self._profiles.arrays()

    @functools.cached_property
    def sample(self) -> residuals.Activations:
        """The sampled tokens, with the `documents` and `positions` that they come from."""
        return residuals.Activations(self._sampled)

    @functools.cached_property
    def h(self) -> Float[np.ndarray, "layers n d"]:
        """The sampled tokens that are ordinary at every layer, at layers 0 to L."""
        return self.sample[:].swapaxes(0, 1)

    def at_spread[T](self, function: Callable[[int], T]) -> list[T | Undefined | None]:
        """An item for each layer: `function` of 8 of their numbers, and None at the others."""
        blocks = self.sample.shape[1] - 1
        spread = sampled_layers(blocks, SPREAD)
        return [attempt(function, n) if n in spread else None for n in range(blocks + 1)]


STUDY = Source(Study, {"profiles": statistics, "sampled": sample, "seed": Seed})
