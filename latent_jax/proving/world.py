"""A seeded logic world: its problems, its corpus and its exact judge."""

import dataclasses
import functools
import json
import os
from pathlib import Path

import numpy as np

from latent_jax import files
from latent_jax.errors import InputError
from latent_jax.oracle.records import RuleText
from latent_jax.proving import formats
from latent_jax.proving.formats import FORMATS, FUNCTION_WORDS, Documents
from latent_jax.proving.judging import Judge, closure
from latent_jax.proving.logic import WORLD_SIZES, Derivations, Logic


@dataclasses.dataclass(frozen=True)
class World:
    """Rules, and a way to write problems about them.

    Attributes:
        seed: With `size`, it decides the atoms and the rules.
        format: One of `FORMATS`.
        size: "usual" has 55 strict rules. "wide" has 97, and a `strict_share` under 1%.
        unequal: Whether starts and hints follow Zipf's law, or are all equally common.
    """

    seed: int = 0
    format: str = "symbols"
    size: str = "usual"
    unequal: bool = False

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise InputError(f"a world's seed must be 0 or more, not {self.seed}")
        if self.format not in FORMATS:
            raise InputError(f"unknown format {self.format!r}: choose {', '.join(FORMATS)}")
        if self.size not in WORLD_SIZES:
            raise InputError(f"unknown world size {self.size!r}: choose {', '.join(WORLD_SIZES)}")

    @functools.cached_property
    def logic(self) -> Logic:
        return Logic(self.seed, WORLD_SIZES[self.size], self.unequal)

    @property
    def vocabulary(self) -> tuple[str, ...]:
        """Each token's word."""
        return (*FUNCTION_WORDS, *self.logic.names)

    @property
    def prompt_length(self) -> int:
        """The tokens of any problem, with BOS."""
        return FORMATS[self.format].prompt_length

    @property
    def strict_share(self) -> float:
        """The share of ordered pairs of different atoms in which the first entails the second."""
        count = len(self.logic.names)
        closures = [closure(frozenset([atom]), self.logic.strict) for atom in range(count)]
        return (sum(map(len, closures)) - count) / (count * (count - 1))

    def documents(self, derivations: Derivations) -> Documents:
        """Derivations as the tokens of this world's format."""
        return formats.write(derivations, FORMATS[self.format])

    def problems(self, n: int, seed: int = 0) -> list[tuple[str, str]]:
        """Random problems, each with a correct solution."""
        tokens = self.documents(self.logic.draw(n, np.random.default_rng(seed))).tokens
        spell = functools.partial(formats.spell, vocabulary=self.vocabulary)
        cut = self.prompt_length
        return [(spell(document[:cut]), spell(document[cut:])) for document in tokens]

    def write_corpus(self, path: str | os.PathLike[str], n: int, seed: int = 0) -> None:
        """Writes `problems` as JSON lines, with the keys `problem` and `solution`."""
        lines = [
            json.dumps({"problem": problem, "solution": solution}) + "\n"
            for problem, solution in self.problems(n, seed)
        ]
        files.write_bytes(Path(path), "".join(lines).encode())

    def judge(self, rule: RuleText) -> str:
        """The true label of a rule whose descriptions quote this world's words.

        It is "strict" if the conclusion names atoms, and the strict rules derive them all from
        those of the premises, in no steps or in several. It is "plausible" if that also takes
        plausible rules, and "noise" otherwise.
        """
        return _judge_of(self)(rule)


@functools.lru_cache(4)
def _judge_of(world: World) -> Judge:
    """Kept outside the world, which could not be pickled with it."""
    return Judge(world.logic)
