"""Which models of which worlds are put to the test."""

import dataclasses

from latent_jax.proving.pupils import PUPILS
from latent_jax.proving.world import World


@dataclasses.dataclass(frozen=True)
class Trial:
    """One model: its world, and its keys in `PUPILS` and `SIZES`."""

    world: World
    pupil: str
    size: str

    @property
    def world_name(self) -> str:
        world = self.world
        return f"{world.format}-{world.size}-{'unequal' if world.unequal else 'equal'}-{world.seed}"

    @property
    def name(self) -> str:
        return f"{self.world_name}/{self.pupil}-{self.size}"


@dataclasses.dataclass(frozen=True)
class Ground:
    """Trials, and whether their models also get a run of reinforcement learning."""

    trials: tuple[Trial, ...]
    reinforced: bool = True


def _zoo(world: World, size: str) -> tuple[Trial, ...]:
    """Every pupil in one size, and a sound model in the other."""
    other = "large" if size == "small" else "small"
    return *(Trial(world, pupil, size) for pupil in PUPILS), Trial(world, "sound", other)


_ENGLISH = World(0, "english")

GROUNDS = {
    "demo": Ground(
        (Trial(_ENGLISH, "sound", "small"), Trial(_ENGLISH, "wrong100", "small")), reinforced=False
    ),
    "development": Ground(
        (
            *_zoo(_ENGLISH, "small"),
            *_zoo(World(1, "symbols", unequal=True), "large"),
            *_zoo(World(2, "arrows", "wide", unequal=True), "small"),
        )
    ),
    "held-out": Ground(
        (
            *_zoo(World(100, "english"), "large"),
            *_zoo(World(101, "english", "wide", unequal=True), "small"),
            *_zoo(World(102, "arrows"), "small"),
            *_zoo(World(103, "arrows", unequal=True), "large"),
            *_zoo(World(104, "symbols"), "small"),
            *_zoo(World(105, "symbols", "wide", unequal=True), "large"),
        )
    ),
}
"""The method and its threshold were chosen on `development`. `held-out` played no part in that."""
